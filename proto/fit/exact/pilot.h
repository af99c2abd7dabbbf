/* An accumulator's own rough fit. Standard errors and intervals need residuals while the rows
 * stream by, and the fleet's model will not do: it depends on the timing of gossip and on the
 * penalty. The pilot depends on nothing but the origin's earlier rows. */
#pragma once

#include "proto/fit/exact/sums.h"

typedef struct {
    uint64_t rows; /* in the summary when it was fitted; 0 before the first fit */
    double time_s;
    /* target_count x width. It heads one allocation with `squared_errors`. */
    double *coefficients;
    double *squared_errors; /* for each target, over the rows since the fit */
} Pilot;

Pilot pilot_new(size_t width, size_t target_count);
/* How many more rows it may serve after `rows` rows, at `time_s`. At 0 it needs a new fit. */
uint64_t pilot_rows_left(const Pilot *pilot, size_t width, HalfLife half_life, uint64_t rows,
                         double time_s);
void pilot_fit(Pilot *pilot, const Summary *summary, double time_s);
