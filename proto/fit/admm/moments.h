/* Where a set of rows lies: the means and covariances of its scaled inputs, with a column for each
 * level. Agents add these up over the fleet, and take their metric and their domain from the sum.
 * Moments never change, and their references are counted atomically. */
#pragma once

#include "proto/base/wire.h"
#include "proto/fit/domain.h"

enum { MOMENTS_MAX_JOINT = 192 };

typedef struct {
    _Atomic size_t references;
    uint32_t tag; /* a hash of the rest, and never 0 */
    uint64_t rows;
    double weight;
    double time_s; /* at which the rows had that weight */
    size_t count;
    size_t joint; /* so many columns have covariances; the rest count as independent */
    double *means;
    double *variances;
    double *covariances; /* a triangle over the joint columns */
} InputMoments;

/* Moments, or NULL, and the share of their rows that is meant. */
typedef struct {
    const InputMoments *moments;
    double share;
} MomentsPart;

/* The rows are not none. Of many, it looks at a few hundred. */
InputMoments *moments_of_rows(const ModelSpec *spec, const RowBlock *rows, double time_s);
/* Of rows whose scaled inputs are independent, with a mean of 0 and a deviation of 1, and whose
 * levels are equally common. */
InputMoments *moments_standard(const ModelSpec *spec, uint64_t rows, double time_s);
/* From sums over the linear terms: their means, and a triangle of products about those. */
InputMoments *moments_of_sums(const FeatureMap *map, const double *means, const double *comoments,
                              uint64_t rows, double weight, double time_s);
/* Of all the parts' rows, under a half-life or 0. NULL if they have no weight. */
InputMoments *moments_mix(const MomentsPart *parts, size_t count, double half_life_s);
/* As another sample of as many rows would have them. Exact moments would give a row away that
 * alone sets some column. */
InputMoments *moments_blur(const InputMoments *moments, uint64_t secret);
/* These three take NULL too, whose tag is 0. */
InputMoments *moments_retain(const InputMoments *moments);
void moments_release(const InputMoments *moments);
uint32_t moments_tag(const InputMoments *moments);

/* Whether a tenth of the weight has come or gone since `old`. Either may be NULL. */
bool moments_have_turned(const InputMoments *old, const InputMoments *moments);
/* Whether rows drawn from the one would make a clearly worse metric for the other. */
bool moments_differ(const InputMoments *a, const InputMoments *b);
/* For free(): a triangle F over the joint columns, such that F F' is their covariance. */
double *moments_factor(const InputMoments *moments);
/* The map has linear terms. NULL if they overflow. */
Domain *moments_domain(const InputMoments *moments, const FeatureMap *map);

size_t moments_encoded_bytes(const ModelSpec *spec);
/* Takes NULL too. */
void moments_encode(const InputMoments *moments, Buffer *out);
/* NULL for none. Numbers that no rows can give fail the reader. */
InputMoments *moments_decode(WireReader *reader, const ModelSpec *spec);
