#include "proto/health/usual_error.h"

#include <math.h>
#include <stddef.h>

static const double READY_ROWS = 32;
static const double FIRST_STAGE_ROWS = 128;
static const double MAX_STAGE_ROWS = 256;
/* A mean spans a third of its rows, since early fits improve quickly, and at most this many. */
static const double MAX_SPAN_ROWS = 4096;
/* A fit that is nearly exact is still allowed this share of the swing as its error. */
static const double MIN_ERROR_OVER_SWING = 0.03;

static void fade(FadingMean *mean, double value) {
    double span = ++mean->rows < 32 ? mean->rows : 32 + (mean->rows - 32) / 3;
    mean->value += (value - mean->value) / (span < MAX_SPAN_ROWS ? span : MAX_SPAN_ROWS);
}

static size_t level_of(const UsualError *usual, double prediction) {
    static const double EDGES[USUAL_ERROR_LEVELS - 1] = {-1.5, -0.5, 0.5, 1.5, 3};
    size_t level = 0;
    for (size_t i = 0; i < USUAL_ERROR_LEVELS - 1; i++) {
        level += prediction - usual->reading.value > EDGES[i] * usual->swing.value;
    }
    return level;
}

static double latest(const UsualError *usual, size_t level) {
    return fmax(fmax(usual->error.value, MIN_ERROR_OVER_SWING * usual->swing.value),
                usual->by_level[level].value);
}

double usual_error_at(const UsualError *usual, double prediction) {
    if (usual->error.rows < READY_ROWS || !(usual->swing.value > 0)) {
        return 0;
    }
    size_t level = level_of(usual, prediction);
    return usual->in_force[level] > 0 ? usual->in_force[level] : latest(usual, level);
}

void usual_error_add(UsualError *usual, double reading, double prediction) {
    double error = fabs(reading - prediction);
    fade(&usual->by_level[level_of(usual, prediction)], error);
    fade(&usual->error, error);
    fade(&usual->reading, reading);
    fade(&usual->swing, fabs(reading - usual->reading.value));
    double rows = usual->error.rows;
    if (rows > FIRST_STAGE_ROWS && rows - usual->staged_rows >= fmin(rows / 8, MAX_STAGE_ROWS)) {
        usual->staged_rows = rows;
        for (size_t i = 0; i < USUAL_ERROR_LEVELS; i++) {
            usual->in_force[i] = usual->staged[i];
            usual->staged[i] = latest(usual, i);
        }
    }
}

double usual_error_share(const UsualError *usual) {
    double ratio = usual->swing.value > 0 ? usual->error.value / usual->swing.value : 0.1;
    return ratio < 1 ? ratio * ratio : 1;
}
