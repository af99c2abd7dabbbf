/* Far from the learned rows, curved features say nothing that the rows back up. Under `model.fade`,
 * a prediction there moves over to the linear fit:
 *
 *     level = linear + (full - linear) / max(1, distance)^2
 *
 * where `distance` is that of domain.h, over its `fade_from`. */
#pragma once

#include "proto/fit/estimate.h"

/* Whether the model asks for fading, and has both linear terms and others. */
bool fade_applies(const FeatureMap *map);

/* Sets the estimate's `linear`, if fading applies and it has a domain. `center` holds the means of
 * the columns after the intercept, or zeros without one. `gram` holds the sums of products about
 * them: a row for each linear term, over all of those columns. */
void fade_fit_linear(Estimate *estimate, const FeatureMap *map, const double *center,
                     const double *gram);

typedef struct {
    double level;
    double linear; /* the same, for an estimate without `linear` */
    bool is_far;   /* fading has begun */
} Faded;

/* Of a row with that domain_distance(). */
Faded fade_levels(const Estimate *estimate, const double *features, size_t target, double distance);
/* The same, for a caller that has the `full` level already. */
Faded fade_full(const Estimate *estimate, const double *features, size_t target, double distance,
                double full);
/* Keeps the level of a far row within the target's `fade_range`. */
double fade_limit(const ColumnSpec *target, double level);
