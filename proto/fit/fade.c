/* The linear fit follows from the full one. A ridge fit satisfies, in the rows of the linear terms,
 *     (G_ll + lambda I) theta_l + G_ln theta_n = b_l
 * so the ridge fit of the linear terms alone is theta_l + (G_ll + lambda I)^-1 G_ln theta_n. That
 * needs no sums of the targets, and so it serves a learner that knows G only roughly. */
#include "proto/fit/fade.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/fit/exact/problem.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Of a diagonal entry: enough to outweigh the rounding in terms that depend on each other. */
static const double JITTER = 1e-12;

bool fade_applies(const FeatureMap *map) {
    FeatureColumns columns = features_columns(map);
    return features_spec(map)->fade && features_linear_count(map) && columns.dense + columns.sparse;
}

static bool factor_linear(const double *gram, size_t linear, size_t columns, double lambda,
                          double *factor) {
    for (size_t i = 0; i < linear; i++) {
        double *row = factor + i * linear;
        memcpy(row, gram + i * columns, linear * sizeof *row);
        row[i] += JITTER * (row[i] + 1) + lambda;
    }
    return LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', (int)linear, factor, (int)linear) == 0;
}

void fade_fit_linear(Estimate *estimate, const FeatureMap *map, const double *center,
                     const double *gram) {
    if (!estimate->domain || !fade_applies(map)) {
        return;
    }
    size_t first = features_spec(map)->intercept;
    size_t linear = features_linear_count(map);
    size_t columns = estimate->width - first;
    int n = (int)linear;
    double *fits = mem_alloc(estimate->target_count * (first + linear), sizeof(double));
    double *factor = mem_alloc(linear * linear, sizeof(double));
    bool ok = true;
    for (size_t t = 0; ok && t < estimate->target_count; t++) {
        const double *full = estimate->coefficients + t * estimate->width + first;
        double *slopes = fits + t * (first + linear) + first;
        if (t == 0 || estimate->lambda[t] != estimate->lambda[t - 1]) {
            ok = factor_linear(gram, linear, columns, estimate->lambda[t], factor);
        }
        cblas_dgemv(CblasRowMajor, CblasNoTrans, n, (int)(columns - linear), 1, gram + linear,
                    (int)columns, full + linear, 1, 0, slopes, 1);
        LAPACKE_dpotrs_work(LAPACK_COL_MAJOR, 'L', n, 1, factor, n, slopes, n);
        cblas_daxpy(n, 1, full, 1, slopes, 1);
        if (first) {
            slopes[-1] = full[-1] + cblas_ddot((int)columns, center, 1, full, 1) -
                         cblas_ddot(n, center, 1, slopes, 1);
        }
    }
    free(factor);
    if (ok && all_finite(fits, estimate->target_count * (first + linear))) {
        estimate->linear = fits;
    } else {
        free(fits);
    }
}

Faded fade_levels(const Estimate *estimate, const double *features, size_t target,
                  double distance) {
    size_t width = estimate->width;
    double full = cblas_ddot((int)width, features, 1, estimate->coefficients + target * width, 1);
    return fade_full(estimate, features, target, distance, full);
}

Faded fade_full(const Estimate *estimate, const double *features, size_t target, double distance,
                double full) {
    if (!estimate->linear) {
        return (Faded){full, full, false};
    }
    size_t width = estimate_linear_width(estimate);
    double linear = cblas_ddot((int)width, features, 1, estimate->linear + target * width, 1);
    double far = distance / estimate->domain->fade_from;
    return (Faded){far <= 1 ? full : linear + (full - linear) / (far * far), linear, far > 1};
}

/* A bound that has no logarithm is none. */
double fade_limit(const ColumnSpec *target, double level) {
    double low =
        isfinite(target->fade_range[0]) ? column_scaled(target, target->fade_range[0]) : NAN;
    double high =
        isfinite(target->fade_range[1]) ? column_scaled(target, target->fade_range[1]) : NAN;
    return level < low ? low : level > high ? high : level;
}
