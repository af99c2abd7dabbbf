/* Between a column's own units and the numbers that the model sees. */
#pragma once

#include "proto/features/spec.h"

#include <math.h>

static inline double column_transformed(const ColumnSpec *column, double value) {
    switch (column->transform) {
    case TRANSFORM_LOG:
        return log(value + column->shift);
    case TRANSFORM_SIN:
        return sin(2 * M_PI * value / column_period(column));
    case TRANSFORM_COS:
        return cos(2 * M_PI * value / column_period(column));
    default:
        return value;
    }
}

/* `value` less `from`; for an angle, the shorter way round. */
static inline double column_difference(const ColumnSpec *column, double value, double from) {
    return column_period(column) > 0 ? remainder(value - from, column_period(column))
                                     : value - from;
}

/* The same angle within its circle. Another column's value stays. */
static inline double column_on_circle(const ColumnSpec *column, double value) {
    double period = column_period(column);
    return period > 0 ? value - period * floor((value - column->circle[0]) / period) : value;
}

static inline double column_scaled(const ColumnSpec *column, double value) {
    return (column_transformed(column, value) - column->center) / column->scale;
}

/* Of an angle, this gives one whose sine or cosine comes nearest. */
static inline double column_unscaled(const ColumnSpec *column, double scaled) {
    double value = column->center + column->scale * scaled;
    if (column_period(column) > 0) {
        double radians =
            (column->transform == TRANSFORM_SIN ? asin : acos)(fmin(fmax(value, -1), 1));
        return column_on_circle(column, radians * column_period(column) / (2 * M_PI));
    }
    return column->transform == TRANSFORM_LOG ? exp(value) - column->shift : value;
}

static inline double column_lowest_prediction(const ColumnSpec *target) {
    return fmax(target->min, target->floor);
}

/* In the target's units and range. NaN for a model that has blown up. */
static inline double column_prediction(const ColumnSpec *target, double scaled) {
    double value =
        fmin(fmax(column_unscaled(target, scaled), column_lowest_prediction(target)), target->max);
    return isfinite(scaled) && isfinite(value) ? value : NAN;
}

/* An angle is shown under the name of its sine, so its cosine is not. */
static inline bool column_is_shown(const ColumnSpec *target) {
    return target->transform != TRANSFORM_COS;
}
