/* A line goes on rising for ever, and many targets do not: a turbine stops at its rated power. */
#include "proto/shape/limits/limits.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"

#include <cblas.h>
#include <stdlib.h>

/* The rows that the linear fit puts furthest out are compared with three times as many next to
 * them. */
enum { OUTER_ONE_IN = 100, LEAST_OUTER_ROWS = 8, ROWS_PER_OUTER_ROW = 4 };

/* The target still rises there if it does so at this share of the line's pace. */
static const double RISING_SHARE = 0.5;

typedef struct {
    double line;
    double target;
} Point;

static int compare_lines(const void *a, const void *b) {
    double left = ((const Point *)a)->line;
    double right = ((const Point *)b)->line;
    return (left > right) - (left < right);
}

static bool is_rising(const Point *points, size_t count, bool is_high) {
    size_t outer = size_max(count / OUTER_ONE_IN, LEAST_OUTER_ROWS);
    if (count < 2 * outer * ROWS_PER_OUTER_ROW) {
        return true;
    }
    Point rise = {0};
    for (size_t i = 0; i < outer * ROWS_PER_OUTER_ROW; i++) {
        const Point *point = &points[is_high ? count - 1 - i : i];
        double weight = (i < outer ? ROWS_PER_OUTER_ROW - 1 : -1) * (is_high ? 1 : -1);
        rise.line += weight * point->line;
        rise.target += weight * point->target;
    }
    return rise.target >= RISING_SHARE * rise.line;
}

/* Rounded inwards, so that neither is a reading. */
static void set_range(const Point *points, size_t count, ColumnSpec *target) {
    double low = INFINITY;
    double high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        low = fmin(low, column_unscaled(target, points[i].target));
        high = fmax(high, column_unscaled(target, points[i].target));
    }
    double steps = pow(10, 2 - floor(log10(high - low) + 0.5));
    if (isnormal(steps)) {
        target->fade_range[0] = is_rising(points, count, false) ? -INFINITY : ceil(low * steps) / steps;
        target->fade_range[1] = is_rising(points, count, true) ? INFINITY : floor(high * steps) / steps;
    }
}

void limits_measure_fade_range(const RowBlock *rows, const Estimate *estimate, ModelSpec *spec) {
    size_t dimension = spec_dimension(spec);
    Point *points = mem_alloc(rows->count, sizeof *points);
    double *scaled = mem_alloc(dimension, sizeof(double));
    for (size_t t = 0; t < spec->target_count; t++) {
        ColumnSpec *target = &spec->targets[t];
        if (target->level_count || column_period(target) > 0) {
            continue;
        }
        const double *slopes = estimate->linear + t * estimate_linear_width(estimate) + spec->intercept;
        for (size_t i = 0; i < rows->count; i++) {
            RowBlock row = block_view(rows, i, 1);
            features_scale_inputs(spec, &row, scaled);
            points[i] = (Point){spec->features.linear_gain * cblas_ddot((int)dimension, scaled, 1, slopes, 1),
                                column_scaled(target, row.targets[t])};
        }
        qsort(points, rows->count, sizeof *points, compare_lines);
        set_range(points, rows->count, target);
    }
    free(scaled);
    free(points);
}
