/* Whether a stream of numbers, an input or an error, has left its own past.
 *
 * It follows running means of their level and of their spread, each over a few rows and over many.
 * A mean is held against how far that same mean used to move, which allows for numbers that come
 * in runs. The caller lets it learn only while it has no doubt. */
#pragma once

#include <stdbool.h>

enum { GAUGE_TRACES = 4 };

/* The running means. Their numbers lie side by side, so that all take a step at once. */
typedef struct {
    double now[GAUGE_TRACES];
    double mean[GAUGE_TRACES];     /* of its recent past */
    double variance[GAUGE_TRACES]; /* of its distance from that */
    double peak[GAUGE_TRACES];     /* the largest such distance, which fades */
    double center[GAUGE_TRACES];   /* these two are in force, as of the last gauge_settle() */
    double limit[GAUGE_TRACES];
    double next_limit[GAUGE_TRACES];
    double step[GAUGE_TRACES]; /* its last change */
    double step_variance[GAUGE_TRACES];
    double size[GAUGE_TRACES]; /* in a doubt: the mean distance of the numbers from `center` */
} Traces;

/* Starts as {0}. */
typedef struct {
    double rows; /* learned */
    double staged_rows;
    double mean; /* of all its past numbers */
    double variance;
    double last;
    double last_step;
    double longest_step;
    double since_jump; /* counts down the rows after a step that dwarfs all before */
    double run_rows;   /* how long the numbers keep to one side */
    double strain;     /* the furthest mean, in its limits */
    double start_s;    /* since when that has been above a half */
    double doubt;      /* the weight of rows since a limit was passed; 0 without a doubt */
    double evidence;   /* of a change: an alarm starts when it is full, and ends when it is gone */
    double is_alarm;
    Traces traces;
} Gauge;

typedef enum {
    GAUGE_READINGS, /* in their scale. They may drift: only an abrupt change counts */
    GAUGE_ERRORS,   /* in usual ones */
} GaugeKind;

/* The limit of a mean, in its deviations, at which this share of clean rows is in alarm. */
double gauge_limit(double false_alarms);
/* `weight`, up to 1, is how well this row could show a change. */
void gauge_add(Gauge *gauge, double value, double weight, double time_s);
/* Takes the last number into the past. */
void gauge_learn(Gauge *gauge);
/* Puts what it has learned in force. */
void gauge_settle(Gauge *gauge, GaugeKind kind, double limit);

static inline bool gauge_is_ready(const Gauge *gauge) {
    return gauge->traces.limit[0] > 0;
}

/* The level of the past numbers, their mean distance from it, and how far a few in a row may be. */
double gauge_level(const Gauge *gauge);
double gauge_usual_distance(const Gauge *gauge);
double gauge_allowance(const Gauge *gauge);
/* In a doubt: the mean change of the level, and the mean distance from the old one. */
double gauge_shift(const Gauge *gauge);
double gauge_distance(const Gauge *gauge);
