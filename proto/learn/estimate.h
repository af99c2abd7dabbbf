/* What learning yields under either method, and predictions from it. */
#pragma once

#include "proto/learn/features.h"

typedef struct {
    size_t width;
    size_t target_count;
    uint64_t rows;
    double *coefficients;    /* target_count x width, on scaled targets */
    double *lambda;          /* one for each target */
    double *standard_errors; /* shaped as `coefficients`; NULL under consensus */
    char warning[256];       /* too few rows, ill-conditioning; empty when there is none */
} Estimate;

/* All zero. */
Estimate *estimate_new(size_t width, size_t target_count);
Estimate *estimate_copy(const Estimate *estimate);
void estimate_free(Estimate *estimate);

/* Each array is rows x target_count, in original units. */
typedef struct {
    double *values;
    double *lower; /* NULL without a level */
    double *upper;
} Predictions;

/* A row with a NaN input predicts NaN. `level` is 0 for no intervals; asking an estimate that
 * cannot give them is an error. */
bool estimate_predict(const Estimate *estimate, const FeatureMap *map, const RowBlock *rows,
                      double level, Predictions *out, Error *error);
void predictions_free(Predictions *predictions);
