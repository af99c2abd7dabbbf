/* Numbers that a logger writes for "no reading". */
#pragma once

#include "proto/shape/plan.h"

enum { SENTINELS_AT_AN_END = 3 };

/* How many of a column's outermost values look like codes: at its low end, and at its high end. */
typedef struct {
    size_t counts[2];
} Sentinels;

Sentinels sentinels_find(const Profile *column);
/* Whether so many devices write that value as a code that it needs no other proof. */
bool sentinel_is_well_known(double value);

/* Adds to the model's `missing` the well-known codes that no column has among its readings, and
 * says so. True if there were any: the profiles are then out of date. */
bool plan_finds_sentinels(Plan *plan);
