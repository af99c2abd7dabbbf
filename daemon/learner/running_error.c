#include "daemon/learner/running_error.h"

#include <math.h>

static const double RECENT_HALF_LIFE_ROWS = 250;
static const double PAST_HALF_LIFE_ROWS = 10000;
static const double MIN_PAST_ROWS = 500;
static const double MIN_RECENT_ROWS = 20;
static const double DRIFT_RATIO = 2;
/* Keeps the logarithm of a perfect fit finite, and its rounding noise from counting as drift. */
static const double MIN_SQUARE = 1e-24;

/* Moves a fading mean by `rows` values of `value`. */
static void fade(double *mean, double *weight, double value, double rows, double half_life) {
    double kept = exp2(-rows / half_life);
    double added = (1 - kept) * half_life / M_LN2;
    *weight = *weight * kept + added;
    *mean += (value - *mean) * added / *weight;
}

void running_error_add(RunningError *error, const ModelSpec *spec, const double *squared_errors,
                       size_t rows) {
    double sum = 0;
    for (size_t k = 0; k < spec->target_count; k++) {
        sum += squared_errors[k] * spec->targets[k].scale * spec->targets[k].scale;
    }
    if (rows == 0 || !isfinite(sum)) {
        return;
    }
    if (error->recent_weight >= MIN_RECENT_ROWS) {
        double usual = fmax(error->recent_square, MIN_SQUARE) * (double)spec->target_count;
        error->surprise = fmax(0, error->surprise + sum / usual - 2 * (double)rows);
    }
    fade(&error->recent_square, &error->recent_weight, sum / (double)(rows * spec->target_count),
         (double)rows, RECENT_HALF_LIFE_ROWS);
    error->recent_square = fmax(error->recent_square, 0);
    fade(&error->past_log, &error->past_weight, log(fmax(error->recent_square, MIN_SQUARE)),
         (double)rows, PAST_HALF_LIFE_ROWS);
}

double running_error_recent(const RunningError *error) {
    return error->recent_weight > 0 ? sqrt(error->recent_square) : NAN;
}

double running_error_past(const RunningError *error) {
    return error->past_weight >= MIN_PAST_ROWS ? exp(error->past_log / 2) : NAN;
}

bool running_error_drifts(const RunningError *error) {
    return running_error_recent(error) > DRIFT_RATIO * running_error_past(error);
}

void running_error_encode(const RunningError *error, Buffer *out) {
    wire_put_f64(out, error->recent_weight);
    wire_put_f64(out, error->recent_square);
    wire_put_f64(out, error->past_weight);
    wire_put_f64(out, error->past_log);
}

void running_error_decode(RunningError *error, WireReader *reader) {
    error->recent_weight = wire_get_f64(reader);
    error->recent_square = wire_get_f64(reader);
    error->past_weight = wire_get_f64(reader);
    error->past_log = wire_get_f64(reader);
    reader->failed |= !isfinite(error->recent_weight + error->recent_square + error->past_weight +
                                error->past_log);
}
