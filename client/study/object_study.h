/* Steland's results on moving objects, on the accumulators and solvers that agents run. */
#pragma once

#include "proto/base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { NETWORK_ONE_LAYER, NETWORK_DEEP, NETWORK_KINDS };
enum { ESTIMATOR_LEAST_SQUARES, ESTIMATOR_RIDGE, ESTIMATOR_LASSO, ESTIMATOR_KINDS };
enum { SETTING_STATIONARY, SETTING_NON_STATIONARY, SETTING_SHARED_FACTORS, SETTING_KINDS };
enum { INTERVAL_CLASSICAL, INTERVAL_FIT, INTERVAL_STREAMING, INTERVAL_KINDS };
enum { SAMPLE_SIZES = 4, SPARSE_STUDY_INPUTS = 30, COVERAGE_ROWS = 10000 };

/* Averages over seeds, at each sample size, under dependent and non-stationary noise. */
typedef struct {
    double rows[SAMPLE_SIZES];
    double prediction_error[NETWORK_KINDS][ESTIMATOR_KINDS][SAMPLE_SIZES]; /* mean square */
    /* The lasso on a linear truth in which most inputs have no part. */
    double found[SAMPLE_SIZES];    /* the share of true inputs that it keeps */
    double spurious[SAMPLE_SIZES]; /* how many others it keeps */
    double coefficient_error[SAMPLE_SIZES];
    double least_squares_error[SAMPLE_SIZES]; /* the same distance, without a penalty */
} Consistency;

/* Of 95% intervals for the coefficients of a linear truth. */
typedef struct {
    double covered[INTERVAL_KINDS];
    double intercept_covered; /* by the intervals of `fit` */
    double median_gap;        /* of |streaming standard error / fit's - 1| */
} Coverage;

/* Each uses the seeds [seed, seed + runs). */
bool study_consistency(uint64_t seed, uint64_t runs, Consistency *result, Error *error);
bool study_coverage(size_t setting, uint64_t seed, uint64_t runs, Coverage *result, Error *error);
