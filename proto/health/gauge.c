#include "proto/health/gauge.h"

#include "proto/base/vectors.h"

#include <math.h>
#include <string.h>

enum { FAST_LEVEL, FAST_SPREAD, SLOW_LEVEL, SLOW_SPREAD };

/* The share of a new number in each mean: those of means over 5 rows, and over 31. */
static const double GAINS[GAUGE_TRACES] = {1.0 / 3, 1.0 / 3, 1.0 / 16, 1.0 / 16};
/* A center follows slow drift: it takes at least this share of each new mean. */
static const double CENTER_GAINS[GAUGE_TRACES] = {1.0 / 256, 1.0 / 256, 1.0 / 512, 1.0 / 512};
static const double READY_ROWS = 192;
static const double MEMORY_ROWS = 16384;

/* A mean stops this many limits out, so that it is back soon after the numbers are. */
static const double REACH = 1.5;
static const double RECOVERED_SHARE = 0.8; /* of the limit */
static const double ALARM_ROWS = 6;
static const double RECOVERY_ROWS = 16;
static const double SIZE_ROWS = 64;

/* A deviation is at least this share of the peak. */
static const double PEAK_SHARE = 1.0 / 3;
/* Right after a jump, a mean need only go this much further than it ever did. */
static const double JUMP_STEPS = 2;
static const double JUMP_PEAKS = 1.25;
static const double JUMP_ROWS = 12;

/* No alarm is for less than an engineer would act on: see gauge_settle(). */
static const double LEAST_DEVIATION[] = {[GAUGE_READINGS] = 0.5, [GAUGE_ERRORS] = 1};
static const double LEAST_SLOW_ERROR = 0.3;
static const double LEAST_SLOW_SPREAD = 0.4; /* of readings, as a share of the fast one */

static double larger(double a, double b) {
    return a > b ? a : b;
}

static double clamped(double value, double reach) {
    return larger(-reach, reach < value ? reach : value);
}

/* Real readings have far longer tails than a Gaussian. These fall as Student's t with four degrees
 * of freedom does, from a factor that clean years of air quality and of a gas turbine gave. */
double gauge_limit(double false_alarms) {
    return sqrt(sqrt(2 / false_alarms));
}

/* Only more spread is a change. */
static double excess(size_t trace, double offset) {
    static const double MIRRORS[GAUGE_TRACES] = {-1, 1, -1, 1};
    return larger(MIRRORS[trace] * offset, offset);
}

static bool goes_on(const Gauge *gauge) {
    const Traces *traces = &gauge->traces;
    /* Numbers that wander, as with the seasons, will not return to the same level. */
    double usual = 2 * sqrt(gauge->variance);
    if (gauge->run_rows > RECOVERY_ROWS && gauge->traces.limit[SLOW_LEVEL] > usual &&
        fabs(gauge->last - gauge->mean) < usual) {
        return false;
    }
    /* By the quickest means that clearly show the change. */
    bool is_clear = false;
    for (size_t i = 0; i < GAUGE_TRACES && !(is_clear && i == SLOW_LEVEL); i++) {
        if (excess(i, traces->size[i]) > REACH * traces->limit[i]) {
            double near = fmax(RECOVERED_SHARE * traces->limit[i], fabs(traces->size[i]) / 3);
            if (excess(i, traces->now[i] - traces->center[i]) > fmin(near, traces->limit[i])) {
                return true;
            }
            is_clear = true;
        }
    }
    return !is_clear && gauge->strain > RECOVERED_SHARE;
}

static void weigh(Gauge *gauge, const double *values, double weight) {
    Traces *traces = &gauge->traces;
    gauge->doubt += weight;
    double gain = weight / fmin(gauge->doubt, SIZE_ROWS);
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        double reach = 4 * fmax(fabs(traces->size[i]), gauge->traces.limit[i % 2]);
        traces->size[i] +=
            gain * clamped(values[i % 2] - traces->center[i] - traces->size[i], reach);
    }
    if (gauge->is_alarm != 0) {
        double rows = fmax(RECOVERY_ROWS, fmin(gauge->run_rows, gauge->doubt));
        gauge->evidence = fmin(gauge->evidence + (goes_on(gauge) ? 1 : -weight) / rows, 1);
    } else {
        gauge->evidence += (gauge->strain > 1 ? 1 : -1) / ALARM_ROWS;
        gauge->is_alarm = gauge->evidence >= 1;
    }
    if (gauge->evidence > 0) {
        return;
    }
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        traces->now[i] = gauge->is_alarm != 0 ? traces->center[i] : traces->now[i];
        traces->size[i] = 0;
    }
    gauge->doubt = gauge->evidence = gauge->is_alarm = 0;
}

/* The world gets to new readings step by step, so a column that wanders has wide limits. A wrong
 * unit gets there at once. */
static inline void follow_step(Gauge *gauge, double value) {
    Traces *traces = &gauge->traces;
    gauge->last_step = gauge->rows > 0 ? fabs(value - gauge->last) : 0;
    gauge->last = value;
    gauge->since_jump -= gauge->since_jump > 0;
    if (gauge->last_step > JUMP_STEPS * gauge->longest_step && gauge->doubt == 0 &&
        gauge_is_ready(gauge)) {
        traces->limit[FAST_LEVEL] =
            fmin(traces->limit[FAST_LEVEL],
                 fmax(JUMP_PEAKS * traces->peak[FAST_LEVEL], gauge->last_step / 2));
        gauge->since_jump = JUMP_ROWS;
    }
}

/* No one number takes a mean past its limit. Returns the strain. */
static inline double step_within_limits(Traces *traces, double value, double distance) {
    const double values[GAUGE_TRACES] = {value, distance, value, distance};
    const double *limits = traces->limit;
    const double fast_limits[GAUGE_TRACES] = {limits[0], limits[1], limits[0], limits[1]};
    double strains[GAUGE_TRACES];
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        double before = traces->now[i];
        double gap = clamped(values[i] - before, REACH * fast_limits[i]);
        double step = clamped(GAINS[i] * gap, traces->limit[i] / 2);
        double offset = clamped(before + step - traces->center[i], REACH * traces->limit[i]);
        strains[i] = larger(excess(i, offset) / traces->limit[i], 0);
        traces->now[i] = traces->center[i] + offset;
        traces->step[i] = traces->now[i] - before;
    }
    return larger(larger(strains[0], strains[1]), larger(strains[2], strains[3]));
}

static void step_freely(Gauge *gauge, const double *values) {
    Traces *traces = &gauge->traces;
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        double before = traces->now[i];
        traces->now[i] += fmax(GAINS[i], 1 / (gauge->rows + 1)) * (values[i % 2] - before);
        traces->step[i] = gauge->rows > 0 ? traces->now[i] - before : 0;
    }
}

WIDEST_VECTORS void gauge_add(Gauge *gauge, double value, double weight, double time_s) {
    bool is_ready = gauge_is_ready(gauge);
    Traces *traces = &gauge->traces;
    double center = is_ready          ? traces->center[FAST_LEVEL]
                    : gauge->rows > 0 ? traces->mean[FAST_LEVEL]
                                      : value;
    double distance = fabs(value - center);
    gauge->start_s = gauge->strain < 0.5 && gauge->doubt == 0 ? time_s : gauge->start_s;
    follow_step(gauge, value);
    if (is_ready) {
        gauge->strain = step_within_limits(traces, value, distance);
    } else {
        gauge->strain = 0;
        step_freely(gauge, (double[]){value, distance});
    }
    if (gauge->strain > 1 || gauge->doubt > 0) {
        weigh(gauge, (double[]){value, distance}, fmax(weight, 1e-6));
    }
}

/* The first rows, when a fit is still poor, fade sooner than in a plain mean. */
WIDEST_VECTORS void gauge_learn(Gauge *gauge) {
    Traces *traces = &gauge->traces;
    double gain = ++gauge->rows < MEMORY_ROWS ? 1 / gauge->rows : 1 / MEMORY_ROWS;
    double quick_gain = gauge->rows > SIZE_ROWS ? 2 * gain : gain;
    double gap = gauge->last - gauge->mean;
    gauge->mean += gain * gap;
    gauge->variance += gain * (gap * (gauge->last - gauge->mean) - gauge->variance);
    gauge->longest_step = larger(gauge->longest_step * (1 - gain / 2), gauge->last_step);
    double origins[GAUGE_TRACES];
    memcpy(origins,
           gauge->rows <= 1        ? traces->now
           : gauge_is_ready(gauge) ? traces->center
                                   : traces->mean,
           sizeof origins);
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        double offset = traces->now[i] - origins[i];
        double step = traces->step[i];
        traces->mean[i] += larger(gain, CENTER_GAINS[i]) * (traces->now[i] - traces->mean[i]);
        traces->variance[i] += quick_gain * (offset * offset - traces->variance[i]);
        traces->step_variance[i] += quick_gain * (step * step - traces->step_variance[i]);
        traces->peak[i] = larger(traces->peak[i] * (1 - gain / 2), fabs(offset));
    }
}

static double run_rows_of(const Traces *traces, size_t i) {
    return fmax(4 * traces->variance[i] / fmax(traces->step_variance[i], 1e-300), 1);
}

/* What independent numbers of unit variance leave in a mean. */
static double variance_left(size_t trace) {
    return GAINS[trace] / (2 - GAINS[trace]);
}

/* Numbers that come in runs also drift, and the fewer runs a mean has made, the less its past says
 * of its limits. */
static double deviation_of(const Gauge *gauge, GaugeKind kind, size_t index) {
    const Traces *traces = &gauge->traces;
    double least = fmax(LEAST_DEVIATION[kind] * LEAST_DEVIATION[kind] * variance_left(index),
                        traces->variance[index % 2] * GAINS[index] / GAINS[index % 2]);
    double slow_share = traces->variance[SLOW_LEVEL] / fmax(traces->variance[FAST_LEVEL], 1e-300);
    double drift = fmin(slow_share, 1) - variance_left(SLOW_LEVEL) / variance_left(FAST_LEVEL);
    double runs = fmin(gauge->rows, MEMORY_ROWS) / run_rows_of(traces, index);
    double deviation = sqrt(fmax(traces->variance[index], least));
    return fmax(deviation * (1 + 2 * fmax(drift, 0)) * fmin(1 + 2 / runs, 2),
                PEAK_SHARE * traces->peak[index]);
}

/* The limits of errors come into force a stage late, or a fault that creeps in would widen them
 * ahead of itself. */
void gauge_settle(Gauge *gauge, GaugeKind kind, double limit) {
    if (gauge->rows < READY_ROWS || gauge->since_jump > 0) {
        return;
    }
    Traces *traces = &gauge->traces;
    bool is_first = !gauge_is_ready(gauge);
    bool is_due = gauge->rows - gauge->staged_rows >= fmin(gauge->rows / 8, 256);
    gauge->run_rows = run_rows_of(traces, FAST_LEVEL);
    gauge->staged_rows = is_due || is_first ? gauge->rows : gauge->staged_rows;
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        traces->center[i] = traces->mean[i];
        if (kind == GAUGE_ERRORS && !is_due && !is_first) {
            continue;
        }
        double wanted = limit * deviation_of(gauge, kind, i);
        if (i >= SLOW_LEVEL) {
            double fast = gauge->traces.next_limit[i % 2];
            double least = kind == GAUGE_ERRORS ? limit * LEAST_SLOW_ERROR
                           : i == SLOW_SPREAD   ? fast * LEAST_SLOW_SPREAD
                                                : fast;
            wanted = fmin(fmax(wanted, least), fast);
        }
        traces->limit[i] = kind == GAUGE_ERRORS && !is_first ? traces->next_limit[i] : wanted;
        traces->next_limit[i] = wanted;
    }
}

double gauge_level(const Gauge *gauge) {
    return gauge->traces.center[FAST_LEVEL];
}

double gauge_usual_distance(const Gauge *gauge) {
    return gauge->traces.center[FAST_SPREAD];
}

double gauge_allowance(const Gauge *gauge) {
    return gauge->traces.next_limit[FAST_LEVEL];
}

double gauge_shift(const Gauge *gauge) {
    return gauge->traces.size[FAST_LEVEL];
}

double gauge_distance(const Gauge *gauge) {
    return gauge->traces.size[FAST_SPREAD] + gauge->traces.center[FAST_SPREAD];
}
