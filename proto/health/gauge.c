#include "proto/health/gauge.h"

#include <math.h>
#include <stddef.h>

enum { FAST_LEVEL, FAST_SPREAD, SLOW_LEVEL, SLOW_SPREAD };

/* The share of a new number in each mean: those of means over 5 rows, and over 31. */
static const double GAINS[GAUGE_TRACES] = {1.0 / 3, 1.0 / 3, 1.0 / 16, 1.0 / 16};
/* A center follows slow drift, over this many rows. */
static const double CENTER_ROWS[GAUGE_TRACES] = {256, 256, 512, 512};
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

static double clamped(double value, double reach) {
    return value > reach ? reach : value < -reach ? -reach : value;
}

/* Real readings have far longer tails than a Gaussian. These fall as Student's t with four degrees
 * of freedom does, from a factor that clean years of air quality and of a gas turbine gave. */
double gauge_limit(double false_alarms) {
    return sqrt(sqrt(2 / false_alarms));
}

/* Only more spread is a change. */
static double excess(size_t trace, double offset) {
    return trace % 2 ? offset : fabs(offset);
}

static bool goes_on(const Gauge *gauge) {
    /* Numbers that wander, as with the seasons, will not return to the same level. */
    double usual = 2 * sqrt(gauge->variance);
    if (gauge->run_rows > RECOVERY_ROWS && gauge->traces[SLOW_LEVEL].limit > usual &&
        fabs(gauge->last - gauge->mean) < usual) {
        return false;
    }
    /* By the quickest means that clearly show the change. */
    bool is_clear = false;
    for (size_t i = 0; i < GAUGE_TRACES && !(is_clear && i == SLOW_LEVEL); i++) {
        const Trace *trace = &gauge->traces[i];
        if (excess(i, trace->size) > REACH * trace->limit) {
            double near = fmax(RECOVERED_SHARE * trace->limit, fabs(trace->size) / 3);
            if (excess(i, trace->now - trace->center) > fmin(near, trace->limit)) {
                return true;
            }
            is_clear = true;
        }
    }
    return !is_clear && gauge->strain > RECOVERED_SHARE;
}

static void weigh(Gauge *gauge, const double *values, double weight) {
    gauge->doubt += weight;
    double gain = weight / fmin(gauge->doubt, SIZE_ROWS);
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        Trace *trace = &gauge->traces[i];
        double reach = 4 * fmax(fabs(trace->size), gauge->traces[i % 2].limit);
        trace->size += gain * clamped(values[i % 2] - trace->center - trace->size, reach);
    }
    if (gauge->is_alarm) {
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
        Trace *trace = &gauge->traces[i];
        trace->now = gauge->is_alarm ? trace->center : trace->now;
        trace->size = 0;
    }
    gauge->doubt = gauge->evidence = gauge->is_alarm = 0;
}

/* The world gets to new readings step by step, so a column that wanders has wide limits. A wrong
 * unit gets there at once. */
static void follow_step(Gauge *gauge, double value) {
    Trace *level = &gauge->traces[FAST_LEVEL];
    gauge->last_step = gauge->rows > 0 ? fabs(value - gauge->last) : 0;
    gauge->last = value;
    gauge->since_jump -= gauge->since_jump > 0;
    if (gauge->last_step > JUMP_STEPS * gauge->longest_step && gauge->doubt == 0 &&
        gauge_is_ready(gauge)) {
        level->limit = fmin(level->limit, fmax(JUMP_PEAKS * level->peak, gauge->last_step / 2));
        gauge->since_jump = JUMP_ROWS;
    }
}

void gauge_add(Gauge *gauge, double value, double weight, double time_s) {
    bool is_ready = gauge_is_ready(gauge);
    const Trace *level = &gauge->traces[FAST_LEVEL];
    double center = is_ready ? level->center : gauge->rows > 0 ? level->mean : value;
    const double values[] = {value, fabs(value - center)};
    if (gauge->strain < 0.5 && gauge->doubt == 0) {
        gauge->start_s = time_s;
    }
    follow_step(gauge, value);
    gauge->strain = 0;
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        Trace *trace = &gauge->traces[i];
        double before = trace->now;
        if (is_ready) {
            /* No one number takes a mean past its limit. */
            double gap = clamped(values[i % 2] - before, REACH * gauge->traces[i % 2].limit);
            double step = clamped(GAINS[i] * gap, trace->limit / 2);
            double offset = clamped(before + step - trace->center, REACH * trace->limit);
            double strain = excess(i, offset) / trace->limit;
            trace->now = trace->center + offset;
            gauge->strain = strain > gauge->strain ? strain : gauge->strain;
        } else {
            trace->now += fmax(GAINS[i], 1 / (gauge->rows + 1)) * (values[i % 2] - before);
        }
        trace->step = gauge->rows > 0 ? trace->now - before : 0;
    }
    if (gauge->strain > 1 || gauge->doubt > 0) {
        weigh(gauge, values, fmax(weight, 1e-6));
    }
}

static double larger(double a, double b) {
    return a > b ? a : b;
}

/* The first rows, when a fit is still poor, fade sooner than in a plain mean. */
void gauge_learn(Gauge *gauge) {
    double gain = 1 / (++gauge->rows < MEMORY_ROWS ? gauge->rows : MEMORY_ROWS);
    double quick_gain = gauge->rows > SIZE_ROWS ? 2 * gain : gain;
    double gap = gauge->last - gauge->mean;
    gauge->mean += gain * gap;
    gauge->variance += gain * (gap * (gauge->last - gauge->mean) - gauge->variance);
    gauge->longest_step = larger(gauge->longest_step * (1 - gain / 2), gauge->last_step);
    bool is_ready = gauge_is_ready(gauge);
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        Trace *trace = &gauge->traces[i];
        double offset = gauge->rows > 1 ? trace->now - (is_ready ? trace->center : trace->mean) : 0;
        trace->mean += larger(gain, 1 / CENTER_ROWS[i]) * (trace->now - trace->mean);
        trace->variance += quick_gain * (offset * offset - trace->variance);
        trace->step_variance += quick_gain * (trace->step * trace->step - trace->step_variance);
        trace->peak = larger(trace->peak * (1 - gain / 2), fabs(offset));
    }
}

static double run_rows_of(const Trace *trace) {
    return fmax(4 * trace->variance / fmax(trace->step_variance, 1e-300), 1);
}

/* What independent numbers of unit variance leave in a mean. */
static double variance_left(size_t trace) {
    return GAINS[trace] / (2 - GAINS[trace]);
}

/* Numbers that come in runs also drift, and the fewer runs a mean has made, the less its past says
 * of its limits. */
static double deviation_of(const Gauge *gauge, GaugeKind kind, size_t index) {
    const Trace *traces = gauge->traces;
    const Trace *trace = &traces[index];
    double least = fmax(LEAST_DEVIATION[kind] * LEAST_DEVIATION[kind] * variance_left(index),
                        traces[index % 2].variance * GAINS[index] / GAINS[index % 2]);
    double slow_share = traces[SLOW_LEVEL].variance / fmax(traces[FAST_LEVEL].variance, 1e-300);
    double drift = fmin(slow_share, 1) - variance_left(SLOW_LEVEL) / variance_left(FAST_LEVEL);
    double runs = fmin(gauge->rows, MEMORY_ROWS) / run_rows_of(trace);
    double deviation = sqrt(fmax(trace->variance, least));
    return fmax(deviation * (1 + 2 * fmax(drift, 0)) * fmin(1 + 2 / runs, 2),
                PEAK_SHARE * trace->peak);
}

/* The limits of errors come into force a stage late, or a fault that creeps in would widen them
 * ahead of itself. */
void gauge_settle(Gauge *gauge, GaugeKind kind, double limit) {
    if (gauge->rows < READY_ROWS || gauge->since_jump > 0) {
        return;
    }
    bool is_first = !gauge_is_ready(gauge);
    bool is_due = gauge->rows - gauge->staged_rows >= fmin(gauge->rows / 8, 256);
    gauge->run_rows = run_rows_of(&gauge->traces[FAST_LEVEL]);
    gauge->staged_rows = is_due || is_first ? gauge->rows : gauge->staged_rows;
    for (size_t i = 0; i < GAUGE_TRACES; i++) {
        Trace *trace = &gauge->traces[i];
        trace->center = trace->mean;
        if (kind == GAUGE_ERRORS && !is_due && !is_first) {
            continue;
        }
        double wanted = limit * deviation_of(gauge, kind, i);
        if (i >= SLOW_LEVEL) {
            double fast = gauge->traces[i % 2].next_limit;
            double least = kind == GAUGE_ERRORS ? limit * LEAST_SLOW_ERROR
                           : i == SLOW_SPREAD   ? fast * LEAST_SLOW_SPREAD
                                                : fast;
            wanted = fmin(fmax(wanted, least), fast);
        }
        trace->limit = kind == GAUGE_ERRORS && !is_first ? trace->next_limit : wanted;
        trace->next_limit = wanted;
    }
}

double gauge_level(const Gauge *gauge) {
    return gauge->traces[FAST_LEVEL].center;
}

double gauge_usual_distance(const Gauge *gauge) {
    return gauge->traces[FAST_SPREAD].center;
}

double gauge_allowance(const Gauge *gauge) {
    return gauge->traces[FAST_LEVEL].next_limit;
}

double gauge_shift(const Gauge *gauge) {
    return gauge->traces[FAST_LEVEL].size;
}

double gauge_distance(const Gauge *gauge) {
    return gauge->traces[FAST_SPREAD].size + gauge->traces[FAST_SPREAD].center;
}
