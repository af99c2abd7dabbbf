#include "proto/fit/held_out.h"

#include "proto/fit/exact/triangle.h"

#include <cblas.h>
#include <math.h>

/* A held-out error is itself unsure, since a few bad stretches make most of it. So many rows give
 * it one degree of freedom. */
static const double ROWS_PER_DEGREE = 30;

double held_out_degrees(const ModelSpec *spec, const Estimate *estimate) {
    return spec->held_out.rows ? fmax((double)estimate->rows / ROWS_PER_DEGREE, 2) : INFINITY;
}

void held_out_widen(const ModelSpec *spec, const double *variances, Estimate *estimate) {
    double own = 0;
    for (size_t t = 0; t < spec->target_count; t++) {
        own += variances[t] * pow(spec->targets[t].scale, 2) / (double)spec->target_count;
    }
    double excess = pow(spec->held_out.rmse, 2) / own - 1;
    if (!estimate->spreads || !(excess > 0 && isfinite(excess))) {
        return;
    }
    double share = fmin((double)spec->held_out.rows / (double)estimate->rows, 1);
    double factor = 1 + excess * share;
    double degrees = fmax((double)spec->held_out.rows / ROWS_PER_DEGREE, 4) / (share * share);
    for (size_t t = 0; t < spec->target_count; t++) {
        Spread *spread = &estimate->spreads[t];
        spread->degrees_of_freedom = fmin(spread->degrees_of_freedom, degrees);
        cblas_dscal((int)spread->knot_count, sqrt(factor), spread->deviations, 1);
        if (spread->covariance) {
            cblas_dscal((int)triangle_size(estimate->width), factor, spread->covariance, 1);
        }
    }
}
