/* Builds one origin's summary from its stream of rows. The result depends on nothing but the
 * calls made, so replaying a log gives the same summary bit for bit. For classes those calls bring
 * in the rest of the fleet, so a replay gives a summary of the same rows, but with other numbers.
 */
#pragma once

#include "proto/base/give_way.h"
#include "proto/fit/classes/open_rows.h"
#include "proto/fit/summary.h"

typedef struct Accumulator Accumulator;

/* `map` must outlive it. */
Accumulator *accumulator_new(const FeatureMap *map, const Learning *learning);
void accumulator_free(Accumulator *accumulator);
/* Lets it work in single precision, if that suits `learning`. */
void accumulator_allow_rounding(Accumulator *accumulator, const Learning *learning);
/* For all its later work. It is borrowed, and may be NULL. */
void accumulator_set_give_way(Accumulator *accumulator, const GiveWay *give_way);

/* Learns rows that arrived at `time_s`. If `squared_errors` is given, it gains each target's sum of
 * squared errors in scaled units: under `scorer`, or else under a rough fit of the earlier rows,
 * once there is one. Returns how many rows were scored. Scoring has no effect on the summary.
 * For classes it gains the sum of the log losses. */
size_t accumulator_add(Accumulator *accumulator, const RowBlock *rows, double time_s,
                       const Estimate *scorer, double *squared_errors);
uint64_t accumulator_rows(const Accumulator *accumulator);
/* A new summary of all rows so far, for the caller to free. */
Summary *accumulator_summary(const Accumulator *accumulator);

/* These matter only where the loss is not quadratic: see open_rows.h. */

/* Takes the sums of the rest of the fleet. */
void accumulator_set_others(Accumulator *accumulator, Summary *others);
/* Call it before accumulator_summary(). */
void accumulator_settle(Accumulator *accumulator);
/* Whether the fleet's model has moved so far that a new summary would be clearly better. */
bool accumulator_is_stale(const Accumulator *accumulator, const Estimate *estimate);

/* NULL under a quadratic loss. */
OpenRows *accumulator_open_rows(Accumulator *accumulator);

/* accumulator_add() in three steps, so that several calls can run at once. The summary is the same
 * bit for bit. */
typedef struct AccumulatorPart AccumulatorPart;

/* Plans the call for `count` rows, which follow `rows_ahead` rows in parts not merged yet. NULL
 * when these rows cannot be split off, which gets rarer as rows grow: merge the parts in flight,
 * then call accumulator_add(). */
AccumulatorPart *accumulator_plan(const Accumulator *accumulator, uint64_t rows_ahead, size_t count,
                                  double time_s);
/* The heavy step. It does not touch the accumulator, so any thread may run it at any time. */
size_t accumulator_part_run(AccumulatorPart *part, const RowBlock *rows, const Estimate *scorer,
                            double *squared_errors);
/* The cheap step, in the order of planning. Frees the part. */
void accumulator_merge(Accumulator *accumulator, AccumulatorPart *part);
/* Drops a part that will not be merged. */
void accumulator_part_free(AccumulatorPart *part);

void accumulator_encode(const Accumulator *accumulator, Buffer *out);
/* hac_lags may have changed since: the summary stays as it is until the next row, from which the
 * long-run covariance starts afresh. */
Accumulator *accumulator_decode(Slice bytes, const FeatureMap *map, const Learning *learning,
                                Error *error);
