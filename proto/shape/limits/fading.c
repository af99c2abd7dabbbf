/* Where fading may start, and how far it may go. A line goes on rising for ever, and many targets
 * do not: a turbine stops at its rated power. */
#include "proto/shape/limits/limits.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/fit/classes/logistic.h"
#include "proto/fit/fade.h"
#include "proto/shape/tune/tune.h"

#include <cblas.h>
#include <stdlib.h>

/* The rows that the linear fit puts furthest out are compared with three times as many next to
 * them. */
enum { OUTER_ONE_IN = 100, LEAST_OUTER_ROWS = 8, ROWS_PER_OUTER_ROW = 4 };

/* The target still rises there if it does so at this share of the line's pace. */
static const double RISING_SHARE = 0.5;
/* Fading spoils a row if it adds this many deviations of the noise to its error, and this share of
 * the target's own. */
static const double SPOILT_DEVIATIONS = 3;
static const double SPOILT_SCALES = 0.5;
/* The fit has learned its far rows, so it may suit one or two of them by chance. */
enum { LEAST_SPOILT_ROWS = 3 };
/* So that rounding leaves the furthest spoilt row inside. */
static const double EDGE_MARGIN = 1.05;
/* Where a row begins to be doubted. */
static const double LATEST_EDGES = 1.5;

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
        target->fade_range[0] =
            is_rising(points, count, false) ? -INFINITY : ceil(low * steps) / steps;
        target->fade_range[1] =
            is_rising(points, count, true) ? INFINITY : floor(high * steps) / steps;
    }
}

static void measure_ranges(const RowBlock *rows, const Estimate *estimate, ModelSpec *spec) {
    size_t dimension = spec_dimension(spec);
    Point *points = mem_alloc(rows->count, sizeof *points);
    double *scaled = mem_alloc(dimension, sizeof(double));
    for (size_t t = 0; t < spec->target_count; t++) {
        ColumnSpec *target = &spec->targets[t];
        if (target->level_count || column_period(target) > 0) {
            continue;
        }
        const double *slopes =
            estimate->linear + t * estimate_linear_width(estimate) + spec->intercept;
        for (size_t i = 0; i < rows->count; i++) {
            RowBlock row = block_view(rows, i, 1);
            features_scale_inputs(spec, &row, scaled);
            points[i] = (Point){spec->features.linear_gain *
                                    cblas_ddot((int)dimension, scaled, 1, slopes, 1),
                                column_scaled(target, row.targets[t])};
        }
        qsort(points, rows->count, sizeof *points, compare_lines);
        set_range(points, rows->count, target);
    }
    free(scaled);
    free(points);
}

static bool is_spoilt(const Model *model, const RowBlock *row, const double *features,
                      double distance) {
    const Estimate *estimate = model->estimate;
    double full[SPEC_MAX_TARGETS];
    double faded[SPEC_MAX_TARGETS];
    for (size_t t = 0; t < estimate->target_count; t++) {
        full[t] = fade_levels(estimate, features, t, 0).level;
        faded[t] = fade_levels(estimate, features, t, distance).level;
    }
    if (spec_class_count(model->spec)) { /* its class loses over half of its probability */
        return logistic_loss(faded, estimate->target_count, row->targets[0]) -
                   logistic_loss(full, estimate->target_count, row->targets[0]) >
               M_LN2;
    }
    bool spoilt = false;
    for (size_t t = 0; estimate->spreads && t < estimate->target_count; t++) {
        double value = column_scaled(&model->spec->targets[t], row->targets[t]);
        spoilt |=
            fabs(value - faded[t]) - fabs(value - full[t]) >
            fmax(SPOILT_DEVIATIONS * spread_noise(&estimate->spreads[t], full[t]), SPOILT_SCALES);
    }
    return spoilt;
}

typedef struct {
    double distance;
    bool is_spoilt;
} FarRow;

/* Whether fading spoils most of the rows that lie about as far out as this one. */
static bool is_typical(const FarRow *far, size_t count, const FarRow *row) {
    size_t alike = 0;
    size_t spoilt = 0;
    for (size_t i = 0; i < count; i++) {
        if (far[i].distance > row->distance / 2 && far[i].distance <= row->distance) {
            alike++;
            spoilt += far[i].is_spoilt;
        }
    }
    return row->is_spoilt && spoilt >= LEAST_SPOILT_ROWS && 2 * spoilt >= alike;
}

/* A distance has no direction, so a few far rows do not show that there are rows all around. Fading
 * therefore starts beyond the rows that it would mostly spoil, and no later. */
static double measure_fade_edge(const RowBlock *rows, const Model *model) {
    const ModelSpec *spec = model->spec;
    double *features = mem_alloc(model->estimate->width, sizeof(double));
    FarRow *far = mem_alloc(rows->count, sizeof *far);
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++) {
        RowBlock row = block_view(rows, i, 1);
        double *linear = features + spec->intercept;
        features_scale_inputs(spec, &row, linear);
        cblas_dscal((int)spec_dimension(spec), spec->features.linear_gain, linear, 1);
        double distance = domain_distance(model->estimate->domain, features);
        if (distance > 1) {
            features_map(model->features, &row, features);
            far[count++] = (FarRow){distance, is_spoilt(model, &row, features, distance)};
        }
    }
    double furthest = 1;
    for (const FarRow *row = far; row < far + count; row++) {
        furthest =
            row->distance > furthest && is_typical(far, count, row) ? row->distance : furthest;
    }
    free(far);
    free(features);
    return furthest > 1 ? tune_round(EDGE_MARGIN * spec->edge * sqrt(furthest)) : 0;
}

void limits_measure_fading(const RowBlock *rows, const Model *model, ModelSpec *spec) {
    measure_ranges(rows, model->estimate, spec);
    spec->fade_edge = measure_fade_edge(rows, model);
}

/* A row is often far by one input that has drifted, such as the date, while the curves along the
 * others still hold. Fading gives up what they explain, to be rid of an error that grows from the
 * noise as the fourth power of the distance. It pays from where the two are equal, and a row that
 * is doubted fades in any case. */
void limits_postpone_fading(double rmse, double linear_rmse, ModelSpec *spec) {
    double edges = pow(pow(linear_rmse / rmse, 2) - 1, 0.25);
    if (spec->fade && !spec_class_count(spec) && edges > 1) {
        spec->fade_edge = fmax(spec->fade_edge, tune_round(spec->edge * fmin(edges, LATEST_EDGES)));
    }
}
