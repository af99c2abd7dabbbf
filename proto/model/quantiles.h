/* The shape of a target's errors, as a table of their quantiles in deviations. Intervals at any
 * level are read from it, and it can follow a stream of errors. */
#pragma once

#include "proto/features/spec.h"

/* The share of errors below each quantile. */
extern const double QUANTILE_SHARES[SPEC_QUANTILES];

/* The target's held-out quantiles, or else those of a normal law. */
void quantiles_of_target(const ColumnSpec *target, float *quantiles);
/* Writes how far an interval reaches below and above its prediction, where that of a normal law
 * would reach `score` deviations each way. It holds the prediction, and is never of width zero. */
void quantiles_reach(const float *quantiles, double score, double reach[2]);
/* Moves each quantile by its own miss or hit, so that in the long run its share of errors lies
 * below it, whatever their law (Gibbs and Candes, 2021). */
void quantiles_follow(float *quantiles, double error);
