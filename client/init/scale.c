/* Centres, scales and valid ranges, rounded so that a person can read them. */
#include "client/init/plan.h"

#include <math.h>
#include <stdlib.h>

/* A failing 16-bit sensor reads 65535. These are the nearest round numbers on either side. */
static const double BELOW_FAILURE = 65000;
static const double ABOVE_FAILURE = 66000;

enum { RANGE_SPANS = 10, CLEAR_SPANS = 3 };

/* To the decimal place of the `digits`th digit of `unit`. */
static double round_beside(double value, double unit, int digits) {
    int kept = (int)(floor(log10(fabs(value) + unit * 1e-9)) - floor(log10(unit))) + digits;
    char text[NUMBER_TEXT_SIZE];
    snprintf(text, sizeof text, "%.*g", kept < 17 ? kept : 17, value);
    return kept < 1 ? 0 : strtod(text, NULL);
}

/* A refused reading is lost, so the range is generous: ten times the span seen on either side, and
 * more where the span is small beside the values. It stops short of 65535 when the readings keep
 * well clear of that. */
static void set_range(ColumnSpec *column, const Moments *seen) {
    double span = seen->high - seen->low;
    double reach = fmax(RANGE_SPANS * span, 2 * fmax(fabs(seen->low), fabs(seen->high)));
    if (span > 0) {
        column->min = round_beside(seen->low - reach, reach, 2);
        column->max = round_beside(seen->high + reach, reach, 2);
    }
    if (seen->high + CLEAR_SPANS * span < BELOW_FAILURE) {
        column->max = fmin(column->max, BELOW_FAILURE);
    } else if (seen->low - CLEAR_SPANS * span > ABOVE_FAILURE && seen->high < 2 * ABOVE_FAILURE) {
        column->min = fmax(column->min, ABOVE_FAILURE); /* air pressure in pascals */
    }
}

static bool scale_column(ColumnSpec *column, const Moments *seen, uint64_t rows, bool intercept,
                         Error *error) {
    if (column->level_count) {
        return true;
    }
    double deviation = sqrt(seen->squares / (double)rows);
    double scale = intercept ? deviation : hypot(deviation, seen->mean);
    if (!isfinite(scale * seen->mean)) {
        return error_set(error, ERROR_INVALID,
                         "%s holds %g, which is too large to learn from; if that means a missing "
                         "reading, declare it with --missing",
                         column->name, seen->high > -seen->low ? seen->high : seen->low);
    }
    column->scale = scale > 1e-150 ? round_beside(scale, scale, 3) : 1;
    column->center = intercept ? round_beside(seen->mean, column->scale, 3) : 0;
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
        ok = scale_column(column, &sample->moments[i], sample->total_rows, spec->intercept, error);
    }
    return ok;
}
