/* The hot path in single precision, which takes about half the time. Features and products of a
 * block of rows are floats, and the blocks are added up as doubles. */
#pragma once

#include "proto/fit/exact/segment.h"

/* A fit that has to come closer than this needs doubles. */
#define SINGLE_MIN_TOLERANCE 1e-3

/* Whether the penalty outweighs the rounding, and the map has enough columns to gain by it. */
bool single_is_sound(const FeatureMap *map, double lambda);
/* Whether rounding then moves predictions by far less than the method's tolerance. */
bool single_suits(const FeatureMap *map, const Learning *learning);
/* Whether these rows are enough to gain by it, and near enough to their scales. */
bool single_can_take(const FeatureMap *map, const RowBlock *rows);
/* As segment_learn(), for a plan with no half-life, weights or scores. With levels, it takes no
 * pilot or scorer, and leaves the unweighted sums empty. */
Segment single_learn(const SegmentPlan *plan, const RowBlock *rows, const Estimate *scorer,
                     double *squared_errors);
