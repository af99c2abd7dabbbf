/* Where a tuned model holds, and how well: measured on one party's sample. */
#pragma once

#include "proto/fit/settings.h"
#include "proto/model/model.h"
#include "proto/shape/tune/sample.h"

/* Writes the inputs' `reach`, `edge`, all about fading, and all `held_out`. `tuned_rmse` is what
 * tuning found on held-out rows, or 0. */
bool limits_measure(const Sample *sample, HoldOut hold_out, double tuned_rmse,
                    const Learning *learning, ModelSpec *spec, Error *error);

/* Its parts. They change no key of the fingerprint. */

/* The inputs' `reach`, and `edge`. `map` is that of `spec`. */
void limits_measure_reach(const Sample *sample, const FeatureMap *map, ModelSpec *spec);
/* `fade_edge` and each target's `fade_range`, by a model of the rows that has its linear fit. */
void limits_measure_fading(const RowBlock *rows, const Model *model, ModelSpec *spec);
/* Lets fading start later where the linear fit is far the worse, by those held-out errors. */
void limits_postpone_fading(double rmse, double linear_rmse, ModelSpec *spec);
