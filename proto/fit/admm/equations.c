#include "proto/fit/admm/equations.h"

#include "proto/base/memory.h"
#include "proto/fit/fade.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>

/* Of a diagonal entry of the made-up rows. It keeps their matrix positive definite to rounding,
 * however small the penalty. */
static const double JITTER = 1e-11;

VectorShape vector_shape(const FeatureMap *map) {
    const ModelSpec *spec = features_spec(map);
    VectorShape shape = {
        .width = features_width(map),
        .linear_width = fade_applies(map) ? spec->intercept + features_linear_count(map) : 0,
        .outputs = spec_output_count(spec),
        .intercept = spec->intercept,
    };
    shape.size = shape.outputs * (shape.width + shape.linear_width);
    return shape;
}

/* The coefficients in the part of a vector that starts at `at`: one fit of one output. */
static size_t part_width(const VectorShape *shape, size_t at) {
    return at < shape->outputs * shape->width ? shape->width : shape->linear_width;
}

/* The prediction at the rows' mean. */
static double mean_level(const VectorShape *shape, const Summary *sums, const double *part,
                         int slopes) {
    return (shape->intercept ? *part : 0) +
           cblas_ddot(slopes, sums->means, 1, part + shape->intercept, 1);
}

/* part += scale times the rows' mean */
static void add_mean(const VectorShape *shape, const Summary *sums, double scale, double *part,
                     int slopes) {
    *part += shape->intercept ? scale : 0;
    cblas_daxpy(slopes, scale, sums->means, 1, part + shape->intercept, 1);
}

void equations_multiply(const VectorShape *shape, Weighted rows, const double *vector,
                        double *sum) {
    size_t first = shape->intercept;
    for (size_t at = 0; rows.sums && at < shape->size; at += part_width(shape, at)) {
        int slopes = (int)(part_width(shape, at) - first);
        cblas_dspmv(CblasRowMajor, CblasLower, slopes, rows.factor, rows.sums->gram,
                    vector + at + first, 1, 1, sum + at + first, 1);
        double level = mean_level(shape, rows.sums, vector + at, slopes);
        add_mean(shape, rows.sums, weighted_rows(rows) * level, sum + at, slopes);
    }
}

void equations_add_cross(const VectorShape *shape, Weighted rows, double *sum) {
    const Summary *sums = rows.sums;
    for (size_t at = 0, part = 0; sums && at < shape->size; at += part_width(shape, at), part++) {
        size_t output = part % shape->outputs;
        int slopes = (int)(part_width(shape, at) - shape->intercept);
        cblas_daxpy(slopes, rows.factor, sums->cross + output * sums->columns, 1,
                    sum + at + shape->intercept, 1);
        add_mean(shape, sums, weighted_rows(rows) * sums->means[sums->columns + output], sum + at,
                 slopes);
    }
}

void equations_add_penalty(const VectorShape *shape, double penalty, const double *vector,
                           double *sum) {
    size_t first = shape->intercept;
    for (size_t at = 0; at < shape->size; at += part_width(shape, at)) {
        cblas_daxpy((int)(part_width(shape, at) - first), penalty, vector + at + first, 1,
                    sum + at + first, 1);
    }
}

double equations_squared_error(const VectorShape *shape, Weighted rows, const double *theta,
                               size_t output) {
    const Summary *sums = rows.sums;
    if (!sums) {
        return 0;
    }
    int count = (int)sums->columns;
    const double *part = theta + output * shape->width;
    const double *slopes = part + shape->intercept;
    double *pull = mem_copy(sums->cross + output * sums->columns, sums->columns, sizeof *pull);
    cblas_dspmv(CblasRowMajor, CblasLower, count, 1, sums->gram, slopes, 1, -2, pull, 1);
    double centred = sums->squares[output] + cblas_ddot(count, slopes, 1, pull, 1);
    double miss = sums->means[sums->columns + output] - mean_level(shape, sums, part, count);
    free(pull);
    return rows.factor * (fmax(centred, 0) + sums->weight * miss * miss);
}

/* Onto the lower half of a square. */
static void add_matrix(const VectorShape *shape, Weighted rows, double *square) {
    size_t first = shape->intercept;
    double weight = weighted_rows(rows);
    for (size_t i = 0; weight > 0 && i < rows.sums->columns; i++) {
        double *row = square + (first + i) * shape->width;
        cblas_daxpy((int)i + 1, rows.factor, rows.sums->gram + triangle_size(i), 1, row + first, 1);
        add_mean(shape, rows.sums, weight * rows.sums->means[i], row, (int)i + 1);
    }
    *square += first ? weight : 0;
}

/* LAPACK is fast only on squares. */
bool equations_factor(const VectorShape *shape, const MatrixTerms *terms, double *factor) {
    size_t width = shape->width;
    double *square = mem_alloc(width * width, sizeof *square);
    add_matrix(shape, terms->made_up, square);
    for (size_t i = 0; i < width; i++) {
        double *diagonal = square + i * width + i;
        *diagonal += JITTER * *diagonal + (i >= shape->intercept ? terms->penalty : 0);
    }
    add_matrix(shape, terms->own, square);
    bool ok = LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'U', (int)width, square, (int)width) == 0;
    triangle_pack(square, width, factor);
    free(square);
    return ok;
}

double equations_inverse_trace(const VectorShape *shape, const double *factor) {
    size_t width = shape->width;
    double *inverse = mem_resize(NULL, width * width, sizeof *inverse);
    triangle_unpack(factor, width, inverse);
    LAPACKE_dtrtri_work(LAPACK_COL_MAJOR, 'U', 'N', (int)width, inverse, (int)width);
    double trace = 0;
    for (size_t i = 0; i < width; i++) {
        const double *row = inverse + i * width + shape->intercept;
        trace += cblas_ddot((int)(i + 1 - shape->intercept), row, 1, row, 1);
    }
    free(inverse);
    return trace;
}

void equations_apply(const VectorShape *shape, FactorUse use, const double *factor,
                     double *vector) {
    bool is_transposed = use == TIMES_L_TRANSPOSED || use == OVER_L_TRANSPOSED;
    for (size_t at = 0; at < shape->size; at += part_width(shape, at)) {
        (use >= OVER_L ? cblas_dtpsv : cblas_dtpmv)(
            CblasRowMajor, CblasLower, is_transposed ? CblasTrans : CblasNoTrans, CblasNonUnit,
            (int)part_width(shape, at), factor, vector + at, 1);
    }
}
