#include "proto/model/recent/ridge.h"

#include "proto/base/memory.h"

#include <lapacke.h>
#include <math.h>

static const double MEMORY_ROWS = 1024;
/* In units of the noise: each weight has a prior deviation of a half. */
static const double PENALTY = 4;
/* By chance, the terms explain this many times the noise in one fit of a hundred. */
static const double CHANCE = 15;
/* Of a diagonal entry: enough to outweigh the rounding of terms that repeat each other. */
static const double JITTER = 1e-4;

double small_ridge_apply(const SmallRidge *ridge, const double *terms) {
    double sum = 0;
    for (size_t i = 0; i < RIDGE_TERMS; i++) {
        sum += ridge->weights[i] * terms[i];
    }
    return sum;
}

void small_ridge_add(SmallRidge *ridge, const double *terms, double wanted, double weight) {
    const double kept = 1 - 1 / MEMORY_ROWS;
    float *entry = ridge->gram;
    for (size_t i = 0; i < RIDGE_TERMS; i++) {
        for (size_t j = 0; j <= i; j++, entry++) {
            *entry = (float)(kept * *entry + weight * terms[i] * terms[j]);
        }
        ridge->cross[i] = (float)(kept * ridge->cross[i] + weight * terms[i] * wanted);
    }
    double left = wanted - small_ridge_apply(ridge, terms);
    ridge->squares = (float)(kept * ridge->squares + weight * left * left);
    ridge->rows = (float)(kept * ridge->rows + 1);
}

/* The weights shrink as in James and Stein's rule, by the share that chance could explain. */
void small_ridge_solve(SmallRidge *ridge) {
    double noise = ridge->squares / ridge->rows;
    double gram[COUNT_OF(ridge->gram)];
    double weights[RIDGE_TERMS];
    for (size_t i = 0, at = 0; i < RIDGE_TERMS; i++) {
        for (size_t j = 0; j <= i; j++, at++) {
            gram[at] = ridge->gram[at];
        }
        gram[at - 1] += JITTER * gram[at - 1] + PENALTY * noise;
        weights[i] = ridge->cross[i];
    }
    bool is_solved =
        LAPACKE_dppsv_work(LAPACK_COL_MAJOR, 'U', RIDGE_TERMS, 1, gram, weights, RIDGE_TERMS) == 0;
    double explained = 0;
    for (size_t i = 0; i < RIDGE_TERMS; i++) {
        explained += weights[i] * ridge->cross[i];
    }
    bool is_clear = is_solved && explained > CHANCE * noise;
    for (size_t i = 0; i < RIDGE_TERMS; i++) {
        ridge->weights[i] = is_clear ? (float)(weights[i] * (1 - CHANCE * noise / explained)) : 0;
    }
}

void small_ridge_rescale(SmallRidge *ridge, double factor) {
    float square = (float)(factor * factor);
    for (size_t i = 0; i < COUNT_OF(ridge->gram); i++) {
        ridge->gram[i] *= square;
    }
    for (size_t i = 0; i < RIDGE_TERMS; i++) {
        ridge->cross[i] *= square;
    }
    ridge->squares *= square;
}
