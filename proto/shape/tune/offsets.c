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
/* Of the squared error. It is more than chance gives with the fewest rows. */
static const double LARGE_SHARE = 0.2;
/* A device that hardly follows the plain model must not have its noise blown up. */
static const double LEAST_GAIN = 0.5;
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

/* A line through one device's errors, against the plain model's levels. */
typedef struct {
    double rows;
    double level; /* these two are means */
    double error;
    double squares; /* these two are about them */
    double products;
} Bias;

static void bias_add(Bias *bias, double level, double error) {
    double step = level - bias->level;
    bias->level += step / ++bias->rows;
    bias->error += (error - bias->error) / bias->rows;
    bias->squares += step * (level - bias->level);
    bias->products += step * (error - bias->error);
}

/* A gain shows only over many rows and a range of levels. */
static double bias_slope(const Bias *bias) {
    return bias->products / (bias->squares + MIN_ROWS_PER_DEVICE);
}

static double bias_at(const Bias *bias, double level) {
    return bias->error + (level - bias->level) * bias_slope(bias);
}

/* `targets` and `residuals` start at this column's, and step over the others. */
static double level_target(const ColumnSpec *column, const RowBlock *rows, double *targets,
                           const double *residuals, const size_t *devices, size_t device_count) {
    Bias *biases = mem_alloc(device_count, sizeof *biases);
    double *levels = mem_alloc(rows->count, sizeof *levels);
    size_t stride = rows->target_count;
    double squares = 0;
    for (size_t i = 0; i < rows->count; i++) {
        levels[i] = column_scaled(column, targets[i * stride]) - residuals[i * stride];
        bias_add(&biases[devices[i]], levels[i], residuals[i * stride]);
        squares += residuals[i * stride] * residuals[i * stride];
    }
    double between = 0;
    for (size_t i = 0; i < rows->count; i++) {
        between += pow(bias_at(&biases[devices[i]], levels[i]), 2);
    }
    bool dominate = between > squares * LARGE_SHARE;
    for (size_t i = 0; dominate && i < rows->count; i++) {
        const Bias *bias = &biases[devices[i]];
        double rest = residuals[i * stride] - bias_at(bias, levels[i]);
        targets[i * stride] =
            column_unscaled(column, levels[i] + rest / fmax(1 + bias_slope(bias), LEAST_GAIN));
    }
    free(levels);
    free(biases);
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
