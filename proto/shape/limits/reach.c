#include "proto/shape/limits/limits.h"

#include "proto/base/memory.h"
#include "proto/fit/domain.h"
#include "proto/fit/exact/triangle.h"
#include "proto/shape/tune/tune.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>

enum { TAIL_ROWS = 4 };

static const double MARGIN_OF_SPAN = 0.05;
/* The share of the rows that lie beyond the edge. In a large set it is smaller, since a few hundred
 * rows are enough to back up a fit where they lie. */
static const double OUTER_SHARE = 0.01;
static const double MOST_OUTER_ROWS = 300;
static const double LEAST_OUTER_SHARE = 0.001;

/* A new row passes a small sample's extreme every so often, and in a long tail by far. So the reach
 * goes on by as much as the last few rows lie apart. */
static void measure_input(double *values, size_t count, ColumnSpec *input) {
    LAPACKE_dlasrt_work('I', (int)count, values);
    size_t tail = size_min(TAIL_ROWS, count - 1);
    double low = values[0];
    double high = values[count - 1];
    double margin = MARGIN_OF_SPAN * (high - low);
    input->reach[0] = fmin(ceil(10 * (low - (values[tail] - low) - margin)) - 1, -1) / 10;
    input->reach[1] =
        fmax(floor(10 * (high + (high - values[count - 1 - tail]) + margin)) + 1, 1) / 10;
}

static void measure_inputs(const RowBlock *rows, ModelSpec *spec) {
    double *values = mem_alloc(rows->count, sizeof(double));
    double *scaled = mem_alloc(rows->count, sizeof(double));
    for (size_t j = 0; j < spec->input_count; j++) {
        ModelSpec alone = {.inputs = &spec->inputs[j], .input_count = 1};
        if (spec->inputs[j].level_count == 0) {
            cblas_dcopy((int)rows->count, rows->inputs + j, (int)rows->input_count, values, 1);
            RowBlock column = {.count = rows->count, .input_count = 1, .inputs = values};
            features_scale_inputs(&alone, &column, scaled);
            measure_input(scaled, rows->count, &spec->inputs[j]);
        }
    }
    free(values);
    free(scaled);
}

/* The design's leading columns, `stride` numbers for each row. Linear terms need no other feature.
 */
static double *leading_columns(const FeatureMap *map, const RowBlock *rows, size_t stride) {
    const ModelSpec *spec = features_spec(map);
    double *leading = mem_alloc(rows->count * stride, sizeof(double));
    double *features = mem_alloc(features_width(map), sizeof(double));
    for (size_t i = 0; i < rows->count; i++) {
        RowBlock row = block_view(rows, i, 1);
        if (features_linear_count(map)) {
            features_scale_inputs(spec, &row, features + spec->intercept);
            cblas_dscal((int)stride, spec->features.linear_gain, features, 1);
        } else {
            features_map(map, &row, features);
        }
        cblas_dcopy((int)stride, features, 1, leading + i * stride, 1);
    }
    free(features);
    return leading;
}

static double measure_edge(const FeatureMap *map, const Sample *sample) {
    const RowBlock *rows = &sample->rows;
    Domain *shape = domain_empty(map);
    size_t count = rows->count;
    size_t stride = shape->first + shape->joint;
    double *leading = leading_columns(map, rows, stride);
    for (size_t j = shape->first; j < stride; j++) {
        double sum = 0;
        for (size_t i = 0; i < count; i++) {
            sum += leading[i * stride + j];
        }
        for (size_t i = 0; i < count; i++) {
            leading[i * stride + j] -= sum / (double)count;
        }
    }
    double *comoments = mem_alloc(triangle_size(shape->count), sizeof(double));
    triangle_add_products(comoments, shape->joint, 1, leading + shape->first, count, stride);
    Domain *domain = domain_new(map, shape->means, comoments, (double)count, 1);
    double *distances = mem_alloc(count, sizeof(double));
    for (size_t i = 0; domain && i < count; i++) {
        distances[i] = domain_distance(domain, leading + i * stride);
    }
    LAPACKE_dlasrt_work('I', (int)count, distances);
    double outer =
        fmax(fmin(OUTER_SHARE, MOST_OUTER_ROWS / (double)sample->total_rows), LEAST_OUTER_SHARE);
    double edge = sqrt(fmax(distances[(size_t)((1 - outer) * (double)count)], 1));
    free(distances);
    free(domain);
    free(comoments);
    free(leading);
    free(shape);
    return edge;
}

void limits_measure_reach(const Sample *sample, const FeatureMap *map, ModelSpec *spec) {
    measure_inputs(&sample->rows, spec);
    spec->edge = tune_round(measure_edge(map, sample));
}
