/* Columns of degrees or radians, such as a wind's direction. */
#pragma once

#include "proto/shape/plan.h"

/* If a column of numbers from `low` to `high` is an angle, each input and target that reads it
 * becomes a sine and a cosine. Returns whether any did. */
bool plan_make_angle(Plan *plan, const Profile *column, double low, double high);
