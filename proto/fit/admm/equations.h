/* Summaries as normal equations over all columns, the intercept included: a summary is centred on
 * its own means, which no other agent shares. G and b are its matrix and its right side.
 *
 * A vector holds each output's coefficients in turn. If the model fades to a linear fit, those of
 * that fit follow: its matrices, and so their Cholesky factors, are the corners of the full ones.
 * Factors are triangles, as in triangle.h. */
#pragma once

#include "proto/fit/exact/sums.h"

typedef struct {
    size_t width;
    size_t linear_width; /* of the linear fit, or 0 */
    size_t outputs;
    size_t intercept;
    size_t size; /* of a vector */
} VectorShape;

/* Sums, or NULL, and what each of their rows is multiplied by. */
typedef struct {
    const Summary *sums;
    double factor;
} Weighted;

/* The sum of both G, and the penalty on the slopes. */
typedef struct {
    Weighted own;
    Weighted made_up;
    double penalty;
} MatrixTerms;

VectorShape vector_shape(const FeatureMap *map);

static inline double weighted_rows(Weighted rows) {
    return rows.sums ? rows.factor * rows.sums->weight : 0;
}

/* sum += G vector */
void equations_multiply(const VectorShape *shape, Weighted rows, const double *vector, double *sum);
/* sum += b */
void equations_add_cross(const VectorShape *shape, Weighted rows, double *sum);
/* sum += penalty times the vector's slopes */
void equations_add_penalty(const VectorShape *shape, double penalty, const double *vector,
                           double *sum);
/* y'y - 2 b'theta + theta'G theta, for one output. */
double equations_squared_error(const VectorShape *shape, Weighted rows, const double *theta,
                               size_t output);

/* Writes L, such that L L' is the matrix. False if that is singular to rounding. */
bool equations_factor(const VectorShape *shape, const MatrixTerms *terms, double *factor);
/* The trace of the matrix's inverse, over the slopes. */
double equations_inverse_trace(const VectorShape *shape, const double *factor);

typedef enum { TIMES_L, TIMES_L_TRANSPOSED, OVER_L, OVER_L_TRANSPOSED } FactorUse;

void equations_apply(const VectorShape *shape, FactorUse use, const double *factor, double *vector);
