/* A ridge fit of a few terms that forgets. Its weights are shares: none is negative, and they add
 * up to at most 1, so it never goes beyond its terms. They are exactly zero unless the terms
 * explain clearly more than chance would. */
#pragma once

enum { RIDGE_TERMS = 6, RIDGE_MEMORY_ROWS = 1024 };

/* Starts as {0}. */
typedef struct {
    float gram[RIDGE_TERMS * (RIDGE_TERMS + 1) / 2];
    float cross[RIDGE_TERMS];
    float squares; /* of the errors that were left */
    float rows;
    float weights[RIDGE_TERMS];
} SmallRidge;

double small_ridge_apply(const SmallRidge *ridge, const double *terms);
/* A row in which the terms should have come to `wanted`. */
void small_ridge_add(SmallRidge *ridge, const double *terms, double wanted, double weight);
/* Renews the weights. */
void small_ridge_solve(SmallRidge *ridge);
/* For terms and targets that are multiplied by `factor` from now on. */
void small_ridge_rescale(SmallRidge *ridge, double factor);
