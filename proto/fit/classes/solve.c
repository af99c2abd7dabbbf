/* From a summary of linearised rows to an estimate: a ridge fit, with no standard errors. */
#include "proto/base/memory.h"
#include "proto/fit/exact/problem.h"
#include "proto/fit/fade.h"
#include "proto/fit/loss.h"

#include <inttypes.h>
#include <lapacke.h>
#include <stdio.h>
#include <stdlib.h>

/* Of a diagonal entry: enough to outweigh the rounding in columns that depend on each other. */
static const double JITTER = 1e-12;

static bool fit_ridge(const Problem *problem, double lambda, Estimate *estimate) {
    size_t n = problem->columns;
    double *matrix = mem_copy(problem->gram, n * n, sizeof(double));
    double *slopes = mem_copy(problem->cross, problem->target_count * n, sizeof(double));
    for (size_t j = 0; j < n; j++) {
        matrix[j * n + j] += JITTER * matrix[j * n + j] + lambda;
    }
    bool ok = LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'L', (int)n, (int)problem->target_count, matrix,
                                 (int)n, slopes, (int)n) == 0;
    for (size_t t = 0; t < problem->target_count; t++) {
        estimate->lambda[t] = lambda;
        problem_coefficients(problem, t, slopes + t * n,
                             estimate->coefficients + t * estimate->width);
    }
    free(slopes);
    free(matrix);
    return ok && all_finite(estimate->coefficients, estimate->target_count * estimate->width);
}

Estimate *logistic_solve(const Summary *summary, const FeatureMap *map, const Learning *learning,
                         Error *error) {
    Estimate *estimate = estimate_new(summary->width, summary->target_count);
    estimate->rows = summary->rows;
    if (!(summary->weight > 0)) {
        snprintf(estimate->warning, sizeof estimate->warning,
                 "too few rows: none has been learned");
        return estimate;
    }
    if (summary->oversized_rows) {
        snprintf(estimate->warning, sizeof estimate->warning,
                 "left out %" PRIu64 " rows with a scaled value beyond %.0e",
                 summary->oversized_rows, SUMS_MAX_VALUE);
    }
    Problem problem = problem_new(summary);
    bool ok = fit_ridge(&problem, learning->penalty.lambda, estimate);
    double edge = features_spec(map)->edge;
    if (ok && edge > 0 && summary->unweighted->weight > 0) {
        const Summary *rows = summary->unweighted;
        estimate->domain = domain_new(map, rows->means, rows->gram, rows->weight, edge);
        fade_fit_linear(estimate, map, problem.center, problem.gram);
    }
    problem_free(&problem);
    if (!ok) {
        error_format(error, ERROR_INVALID,
                     "the fit overflows: give the columns a center and a scale that suit them");
        estimate_release(estimate);
        return NULL;
    }
    return estimate;
}
