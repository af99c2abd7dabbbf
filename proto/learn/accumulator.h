/* Builds one origin's summary from its stream of rows. The result depends on nothing but the
 * calls made, so replaying a log gives the same summary bit for bit. */
#pragma once

#include "proto/learn/summary.h"

typedef struct Accumulator Accumulator;

/* `map` must outlive it. */
Accumulator *accumulator_new(const FeatureMap *map, const Learning *learning);
void accumulator_free(Accumulator *accumulator);

/* Learns rows that arrived at `time_s`. If `scorer` is given, each target's sum of squared errors
 * under it, in scaled units, is added to `squared_errors`; it has no effect on the summary. */
void accumulator_add(Accumulator *accumulator, const RowBlock *rows, double time_s,
                     const Estimate *scorer, double *squared_errors);
/* A new summary of all rows so far, for the caller to free. */
Summary *accumulator_summary(const Accumulator *accumulator);

void accumulator_encode(const Accumulator *accumulator, Buffer *out);
Accumulator *accumulator_decode(Slice bytes, const FeatureMap *map, const Learning *learning,
                                Error *error);
