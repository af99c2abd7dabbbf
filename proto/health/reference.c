#include "proto/health/reference.h"

#include "proto/base/memory.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

enum {
    MAX_TERMS = 48,        /* unless the inputs alone are more */
    MAX_SERIES_TERMS = 24, /* an agent may have thousands of series */
    FIRST_BENDS = 3,       /* of each input, before any product */
    BENDS = 15,
    /* Past this many rows, one in STRIDE teaches enough. */
    SETTLED_ROWS = 2048,
    STRIDE = 3,
};

/* Only the linear terms reach beyond this many scales. */
static const double BEND_REACH = 3;
/* The sums span at most about this many rows, so that they follow slow drift. */
static const double MEMORY_ROWS = 16384;
/* Errors come in runs, so this many rows say about as much as one independent row. */
static const double RUN_ROWS = 16;
/* The least ridge penalty, in rows: of an input's own variance, or of one scale for a bend. */
static const double MIN_PENALTY = 0.1;

ReferenceShape reference_shape(const ModelSpec *spec) {
    size_t budget = spec_has_series(spec) ? MAX_SERIES_TERMS : MAX_TERMS;
    size_t linear = size_min(spec_dimension(spec), REFERENCE_MAX_TERMS * budget / MAX_TERMS - 1);
    size_t wanted = 1 + linear * (1 + BENDS) + linear * (linear - 1) / 2;
    return (ReferenceShape){linear, size_max(1 + linear, size_min(wanted, budget)),
                            spec_class_count(spec) ? 0 : spec->target_count};
}

static size_t sum_count(const ReferenceShape *shape) {
    return shape->terms * shape->targets + shape->terms * (shape->terms + 1) / 2;
}

size_t reference_bytes(const ReferenceShape *shape) {
    return sizeof(Reference) + (shape->terms * shape->targets + sum_count(shape)) * sizeof(double);
}

void reference_terms(const ReferenceShape *shape, const ModelSpec *spec, const double *scaled,
                     double *terms) {
    static const double KNOTS[BENDS] = {0,  1,    -1,    0.5,  -0.5,  1.5,  -1.5, 2,
                                        -2, 0.25, -0.25, 0.75, -0.75, 1.25, -1.25};
    double *linear = terms + 1;
    terms[0] = 1;
    memset(linear, 0, shape->linear * sizeof(double));
    for (size_t i = 0, at = 0; i < spec->input_count; i++) {
        size_t levels = spec->inputs[i].level_count;
        if (levels == 0) {
            linear[at < shape->linear ? at : at % shape->linear] += scaled[i];
        } else if (scaled[i] >= 0 && scaled[i] < (double)levels) {
            linear[(at + (size_t)scaled[i]) % shape->linear] += 1;
        }
        at += size_max(levels, 1);
    }
    double near[REFERENCE_MAX_TERMS];
    for (size_t i = 0; i < shape->linear; i++) {
        near[i] = linear[i] > BEND_REACH    ? BEND_REACH
                  : linear[i] < -BEND_REACH ? -BEND_REACH
                                            : linear[i];
    }
    size_t count = 1 + shape->linear;
    for (size_t bend = 0; bend < BENDS && count < shape->terms; bend++) {
        for (size_t i = 1; bend == FIRST_BENDS && i < shape->linear; i++) {
            for (size_t j = 0; j < i && count < shape->terms; j++) {
                terms[count++] = near[i] * near[j];
            }
        }
        for (size_t i = 0; i < shape->linear && count < shape->terms; i++) {
            terms[count++] = fabs(near[i] - KNOTS[bend]);
        }
    }
}

double reference_predict(const Reference *reference, const ReferenceShape *shape,
                         const double *terms, size_t target) {
    return cblas_ddot((int)shape->terms, terms, 1, reference->numbers + target * shape->terms, 1);
}

/* A term that was 0 in every fitted row has a coefficient of exactly 0. */
static bool has_fitted(const Reference *reference, const ReferenceShape *shape, size_t first,
                       size_t count) {
    bool has_any = false;
    for (size_t at = first; at < first + count; at++) {
        has_any |= reference->numbers[1 + at % shape->linear] != 0;
    }
    return has_any;
}

/* A level that the model lacks has no term, so it is known only where it has been the only one. */
bool reference_knows_levels(const Reference *reference, const ReferenceShape *shape,
                            const ModelSpec *spec, const double *scaled) {
    for (size_t i = 0, at = 0; i < spec->input_count; i++) {
        size_t levels = spec->inputs[i].level_count;
        if (levels == 0) {
            at++;
            continue;
        }
        bool is_listed = scaled[i] >= 0 && scaled[i] < (double)levels;
        if (is_listed ? !has_fitted(reference, shape, at + (size_t)scaled[i], 1)
                      : has_fitted(reference, shape, at, levels)) {
            return false;
        }
        at += levels;
    }
    return true;
}

double reference_leverage(const Reference *reference, const ReferenceShape *shape,
                          const double *terms) {
    const double *gram = reference->numbers + 2 * shape->terms * shape->targets;
    const double *column = gram + 1;
    double share = 1 / gram[0];
    double sum = 0;
    for (size_t j = 1; j <= shape->linear; column += ++j) {
        double mean = column[0] * share;
        double squares = column[j] - column[0] * mean;
        sum += (terms[j] - mean) * (terms[j] - mean) / (squares > 1e-6 ? squares : 1e-6);
    }
    return RUN_ROWS / 2 * sum;
}

void reference_add(Reference *reference, const ReferenceShape *shape, const double *terms,
                   const double *targets) {
    bool is_settled = ++reference->rows > SETTLED_ROWS;
    /* Steps of the golden ratio fall in with no cycle of the rows. */
    double turns = reference->rows * 0.6180339887498949;
    if (is_settled && (turns - floor(turns)) * STRIDE >= 1) {
        return;
    }
    double weight = is_settled ? STRIDE : 1;
    int count = (int)shape->terms;
    double *sums = reference->numbers + shape->terms * shape->targets;
    for (size_t t = 0; t < shape->targets; t++, sums += count) {
        cblas_daxpy(count, weight * targets[t], terms, 1, sums, 1);
    }
    cblas_dspr(CblasColMajor, CblasUpper, count, weight, terms, 1, sums);
}

/* The less the inputs explain, the less they are trusted. Or else one that merely drifted along
 * with the target would later drift away, and look like a fault. */
static void add_penalty(const ReferenceShape *shape, double noise, double *gram) {
    double rows =
        fmin(RUN_ROWS * (double)shape->linear * noise / fmax(1 - noise, 1e-3), 3 * gram[0]);
    for (size_t j = 1; j < shape->terms; j++) {
        double *column = gram + j * (j + 1) / 2;
        double variance = fmax(column[j] - column[0] * column[0] / gram[0], 0) / gram[0];
        column[j] += 1e-10 * column[j] + 1e-12 + rows * variance +
                     MIN_PENALTY * (j > shape->linear ? 1 : variance);
    }
}

void reference_fit(Reference *reference, const ReferenceShape *shape, double noise) {
    double new_rows = reference->rows - reference->fitted_rows;
    if (new_rows < 1 || new_rows < fmin(reference->fitted_rows, SETTLED_ROWS) / 8) {
        return;
    }
    int count = (int)shape->terms;
    double *sums = reference->numbers + shape->terms * shape->targets;
    double gram[REFERENCE_MAX_TERMS * (REFERENCE_MAX_TERMS + 1) / 2];
    memcpy(gram, sums + shape->terms * shape->targets,
           shape->terms * (shape->terms + 1) / 2 * sizeof(double));
    add_penalty(shape, noise, gram);
    if (LAPACKE_dpptrf_work(LAPACK_COL_MAJOR, 'U', count, gram) == 0) {
        memcpy(reference->numbers, sums, shape->terms * shape->targets * sizeof(double));
        LAPACKE_dpptrs_work(LAPACK_COL_MAJOR, 'U', count, (int)shape->targets, gram,
                            reference->numbers, count);
        reference->fitted_rows = reference->rows;
    }
    cblas_dscal((int)sum_count(shape), exp(-new_rows / MEMORY_ROWS), sums, 1);
}
