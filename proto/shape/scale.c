/* Centres, scales and valid ranges, rounded so that a person can read them. */
#include "proto/shape/plan.h"

#include "proto/features/scaling.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A failing 16-bit sensor reads 65535. These are the nearest round numbers on either side. */
static const double BELOW_FAILURE = 65000;
static const double ABOVE_FAILURE = 66000;

enum { RANGE_SPANS = 10, CLEAR_SPANS = 3 };

double plan_round_beside(double value, double unit, int digits) {
    int kept = (int)(floor(log10(fabs(value) + unit * 1e-9)) - floor(log10(unit))) + digits;
    char text[NUMBER_TEXT_SIZE];
    snprintf(text, sizeof text, "%.*g", kept < 17 ? kept : 17, value);
    return kept < 1 ? 0 : strtod(text, NULL);
}

/* A refused reading is lost, so the range is generous: ten times the span seen on either side, and
 * more where the span is small beside the values. It stops short of 65535 when the readings keep
 * well clear of that. A bound that was set against far-off values stays. */
static void set_range(ColumnSpec *column, const Moments *seen) {
    double span = seen->high - seen->low;
    double reach = fmax(RANGE_SPANS * span, 2 * fmax(fabs(seen->low), fabs(seen->high)));
    if (span > 0) {
        column->min =
            isfinite(column->min) ? column->min : plan_round_beside(seen->low - reach, reach, 2);
        column->max =
            isfinite(column->max) ? column->max : plan_round_beside(seen->high + reach, reach, 2);
    }
    if (seen->high + CLEAR_SPANS * span < BELOW_FAILURE) {
        column->max = fmin(column->max, BELOW_FAILURE);
    } else if (seen->low - CLEAR_SPANS * span > ABOVE_FAILURE && seen->high < 2 * ABOVE_FAILURE) {
        column->min = fmax(column->min, ABOVE_FAILURE); /* air pressure in pascals */
    }
}

/* The moments of all rows are of the readings as they came, so these come from the sample. */
static void measure_transformed(const ColumnSpec *column, const RowBlock *rows, size_t index,
                                double *mean, double *deviation) {
    bool is_input = index < rows->input_count;
    const double *values =
        is_input ? rows->inputs + index : rows->targets + (index - rows->input_count);
    size_t stride = is_input ? rows->input_count : rows->target_count;
    double squares = 0;
    *mean = 0;
    for (size_t i = 0; i < rows->count; i++) {
        double step = column_transformed(column, values[i * stride]) - *mean;
        *mean += step / (double)(i + 1);
        squares += step * step * (double)i / (double)(i + 1);
    }
    *deviation = sqrt(squares / (double)rows->count);
}

static bool scale_column(ColumnSpec *column, const Sample *sample, size_t index, bool intercept,
                         Error *error) {
    if (column->level_count) {
        return true;
    }
    const Moments *seen = &sample->moments[index];
    double mean = seen->mean;
    double deviation = sqrt(seen->squares / (double)sample->total_rows);
    if (column->transform != TRANSFORM_NONE) {
        measure_transformed(column, &sample->rows, index, &mean, &deviation);
    }
    double scale = intercept ? deviation : hypot(deviation, mean);
    if (!isfinite(scale * mean)) {
        return error_set(error, ERROR_INVALID,
                         "%s holds %g, which is too large to learn from; if that means a missing "
                         "reading, declare it with --missing",
                         column->name, seen->high > -seen->low ? seen->high : seen->low);
    }
    column->scale = scale > 1e-150 ? plan_round_beside(scale, scale, 3) : 1;
    column->center = intercept ? plan_round_beside(mean, column->scale, 3) : 0;
    if (column->derive == DERIVE_NONE) {
        set_range(column, seen);
    }
    return true;
}

bool plan_scale(ModelSpec *spec, const Sample *sample, Error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < spec->input_count + spec->target_count; i++) {
        ColumnSpec *column =
            i < spec->input_count ? &spec->inputs[i] : &spec->targets[i - spec->input_count];
        ok = scale_column(column, sample, i, spec->intercept, error);
    }
    return ok;
}
