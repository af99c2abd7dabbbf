/* Readings that are no measurements: far-off values and codes that the target does not follow. */
#pragma once

#include "proto/shape/plan.h"

/* What is shut out at one end of a column. */
typedef struct {
    uint64_t cells;
    double furthest;
    double nearest_kept;
    double bound;      /* between the two kinds; infinite if nothing is shut out */
    size_t code_count; /* if they are sentinels: how many different ones */
} ShutOut;

typedef struct {
    ShutOut ends[2]; /* low, and high */
} Glitches;

/* For each of the plan's profiles, for free(); NULL on an error. It reads the rows again if any
 * column is suspect, and warns of what it finds. */
Glitches *plan_find_glitches(Plan *plan, Error *error);
