/* Mixing weights: n x n matrices, row-major. */
#pragma once

#include "proto/base/error.h"

#include <stddef.h>

typedef struct {
    double lambda_2;
    double lambda_min;
    double spectral_gap; /* 1 - max(lambda_2, -lambda_min) */
} Spectrum;

/* `linked` is a symmetric n x n adjacency matrix. */
void weights_metropolis(const bool *linked, size_t n, double *weights);
/* Checks that the weights are symmetric, non-negative and stochastic, with a positive diagonal and
 * a connected graph. The error names the property and the entry, by `ids`. */
bool weights_validate(const double *weights, size_t n, const char *const *ids, Error *error);
Spectrum weights_spectrum(const double *weights, size_t n);
/* (1 + lambda_min) / 2c: the step at which the mean error contracts fastest in lockstep. */
double weights_optimal_step(Spectrum spectrum, size_t batch);
