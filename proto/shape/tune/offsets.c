#include "proto/shape/tune/offsets.h"

#include "proto/base/memory.h"
#include "proto/base/names.h"
#include "proto/features/scaling.h"
#include "proto/fit/classes/newton.h"
#include "proto/fit/newey_west.h"

#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>

/* With fewer, a device's mean error is mostly chance. */
enum { MIN_ROWS_PER_DEVICE = 10 };
/* Of the squared error. It is twice what chance gives with the fewest rows. */
static const double LARGE_SHARE = 0.2;
enum { PLAIN_COUNT = 64, PLAIN_ROWS = 4000 };

/* Writes each row's device, and returns how many there are. */
static size_t number_devices(const Sample *sample, size_t *devices) {
    NameIndex names = {0};
    for (size_t i = 0; i < sample->rows.count; i++) {
        char name[sizeof(SeriesName) + 24];
        snprintf(name, sizeof name, "%zu/%s", sample->origins[i].stream,
                 block_series(&sample->rows, i));
        devices[i] = names_add(&names, slice_of(name));
    }
    size_t count = names.count;
    names_free(&names);
    return count;
}

/* Scaled, rows x targets. NULL if there is no fit. */
static double *residuals_new(const Sample *sample, const ModelSpec *spec) {
    const RowBlock *rows = &sample->rows;
    ModelSpec plain = *spec; /* borrows the columns */
    size_t dimension = spec_dimension(spec);
    plain.features = feature_spec_default(FEATURES_FOURIER, dimension, PLAIN_COUNT, 1);
    Error ignored;
    FeatureMap *map = features_new(&plain, &ignored);
    Learning ridge = {.penalty = {PENALTY_RIDGE, LAMBDA_FIXED, 1, 0}};
    Sample few = sample_thin(sample, PLAIN_ROWS);
    Estimate *estimate = map ? newey_west_fit(map, &ridge, &few.rows, 1, &ignored) : NULL;
    double *residuals = NULL;
    if (estimate) {
        size_t size = rows->count * rows->target_count;
        double *levels = newton_levels(map, rows, estimate->coefficients);
        residuals = mem_alloc(size, sizeof(double));
        features_scale_targets(map, rows, residuals);
        cblas_daxpy((int)size, -1, levels, 1, residuals, 1);
        free(levels);
    }
    sample_free(&few);
    estimate_release(estimate);
    features_release(map);
    return residuals;
}

/* `targets` and `residuals` start at this column's, and step over the others. */
static double level_target(const ColumnSpec *column, const RowBlock *rows, double *targets,
                           const double *residuals, const size_t *devices, size_t device_count) {
    struct {
        double sum;
        double rows;
    } *own = mem_alloc(device_count, sizeof *own);
    size_t stride = rows->target_count;
    double squares = 0;
    for (size_t i = 0; i < rows->count; i++) {
        own[devices[i]].sum += residuals[i * stride];
        own[devices[i]].rows++;
        squares += residuals[i * stride] * residuals[i * stride];
    }
    double between = 0;
    for (size_t k = 0; k < device_count; k++) {
        between += own[k].sum * own[k].sum / own[k].rows;
    }
    bool dominate = between > squares * LARGE_SHARE;
    for (size_t i = 0; dominate && i < rows->count; i++) {
        double offset = own[devices[i]].sum / own[devices[i]].rows;
        targets[i * stride] =
            column_unscaled(column, column_scaled(column, targets[i * stride]) - offset);
    }
    free(own);
    return dominate ? between / (double)rows->count * column->scale * column->scale : 0;
}

double offsets_remove(Sample *sample, const ModelSpec *spec) {
    RowBlock *rows = &sample->rows;
    size_t *devices = mem_alloc(rows->count, sizeof *devices);
    size_t count = number_devices(sample, devices);
    bool can_tell =
        !spec_class_count(spec) && count > 1 && rows->count >= MIN_ROWS_PER_DEVICE * count;
    double *residuals = can_tell ? residuals_new(sample, spec) : NULL;
    double squares = 0;
    for (size_t t = 0; residuals && t < rows->target_count; t++) {
        squares +=
            level_target(&spec->targets[t], rows, rows->targets + t, residuals + t, devices, count);
    }
    free(residuals);
    free(devices);
    return squares / (double)rows->target_count;
}
