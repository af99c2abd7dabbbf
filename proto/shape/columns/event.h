/* A target such as PM2.5>150. It is drafted as the amount that it reads, and then made a class. */
#pragma once

#include "proto/shape/plan.h"

/* Once the inputs are profiled. If the target is an event, and no column's name, `event` gets its
 * name and threshold, and the plan its column as the target. `event` starts as {0}. Free it also
 * after an error. */
bool plan_find_event(Plan *plan, ColumnSpec *event, Error *error);
/* Once the columns are repaired. */
void plan_make_event(Plan *plan, const ColumnSpec *event);
