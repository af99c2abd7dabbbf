/* A small fit of one sensor's own rows, which says what its targets should read. It shares nothing
 * with the fleet's model, so a verdict depends on no other sensor's rows, and on no gossip. */
#pragma once

#include "proto/features/spec.h"

enum { REFERENCE_MAX_TERMS = 64 };

/* The terms are 1, the inputs, bends of each, and products of pairs, as far as they fit. */
typedef struct {
    size_t linear; /* inputs beyond this many share terms */
    size_t terms;
    size_t targets; /* 0 for a class, whose errors are not judged */
} ReferenceShape;

/* Starts as reference_bytes() zeros. */
typedef struct {
    double rows;
    double fitted_rows; /* 0 before the first fit */
    double numbers[];   /* the coefficients, the sums with each target, and the Gram matrix */
} Reference;

ReferenceShape reference_shape(const ModelSpec *spec);
size_t reference_bytes(const ReferenceShape *shape);

/* `scaled` holds the inputs in their scales, and a category as its index. */
void reference_terms(const ReferenceShape *shape, const ModelSpec *spec, const double *scaled,
                     double *terms);
/* Targets are in their scales too. */
double reference_predict(const Reference *reference, const ReferenceShape *shape,
                         const double *terms, size_t target);
/* How much the prediction may be off for want of rows near these inputs, as a share of the variance
 * of the errors. There must be a fit. */
double reference_leverage(const Reference *reference, const ReferenceShape *shape,
                          const double *terms);
/* Predictions change only with the next fit. */
void reference_add(Reference *reference, const ReferenceShape *shape, const double *terms,
                   const double *targets);
/* Does nothing until enough rows are new. `noise` is the share of the targets' variance that
 * earlier fits left unexplained. */
void reference_fit(Reference *reference, const ReferenceShape *shape, double noise);
/* Whether the fit has had rows of each of this row's levels. */
bool reference_knows_levels(const Reference *reference, const ReferenceShape *shape,
                            const ModelSpec *spec, const double *scaled);
