/* Where the learned rows lie, from their means and covariances: in the design's linear columns, or
 * else in its first dense ones. Its size and its cost do not grow with the model's width. */
#pragma once

#include "proto/features/features.h"

enum { DOMAIN_MAX_JOINT = 64 };

/* One allocation, for free(). */
typedef struct {
    size_t first; /* of the design's columns */
    size_t count;
    size_t joint;     /* so many of them are also judged together */
    double fade_from; /* the domain_distance() at which fading starts; at least 1 */
    double *means;
    double *deviations;
    /* A triangle over the joint columns. It takes a row's offset from the means to a vector whose
     * length is 1 at the edge of the rows, which is the Mahalanobis distance `model.edge`. */
    double *whitening;
} Domain;

/* All zero, in the shape that the map needs. */
Domain *domain_empty(const FeatureMap *map);
/* `means` and `comoments` start at the first column after the intercept. The second is a triangle
 * of sums about the means, over rows of that weight. NULL if they overflow. */
Domain *domain_new(const FeatureMap *map, const double *means, const double *comoments,
                   double weight, double edge);
/* Takes NULL too. */
Domain *domain_copy(const Domain *domain);

/* The squared length of a row's whitened offset: above 1 beyond the edge. */
double domain_distance(const Domain *domain, const double *features);
/* The inverse: writes the joint columns of the row whose whitened offset is `white`. */
void domain_unwhiten(const Domain *domain, const double *white, double *columns);
