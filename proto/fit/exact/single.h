/* The hot path in single precision, which takes about half the time. Features and products of a
 * block of rows are floats, and the blocks are added up as doubles. */
#pragma once

#include "proto/fit/exact/segment.h"

/* Whether rounding then moves predictions by far less than the method's tolerance. */
bool single_suits(const FeatureMap *map, const Learning *learning);
/* Whether these rows are enough to gain by it, and near enough to their scales. */
bool single_can_take(const FeatureMap *map, const RowBlock *rows);
/* As segment_learn(), for a plan with no half-life, levels, weights or scores. */
Segment single_learn(const SegmentPlan *plan, const RowBlock *rows, const Estimate *scorer,
                     double *squared_errors);
