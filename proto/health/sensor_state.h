/* What sensor.c, which reaches verdicts, shares with measure.c, which takes the evidence. */
#pragma once

#include "proto/health/gauge.h"
#include "proto/health/sensor.h"
#include "proto/health/usual_error.h"

typedef struct {
    Spell spell;
    Gauge gauge;      /* of an input's readings, or of a target's errors in usual ones */
    double is_gauged; /* by the present row */
    double gap;       /* in a doubt: the mean distance from what is expected, in its unit */
    double rows;      /* the rest is of this many sound readings */
    double low;       /* scaled */
    double high;
    double magnitude; /* their mean absolute value */
} Column;

/* A kind of row that keeps coming. */
typedef struct {
    double level; /* what counts it */
    double start_s;
    double column; /* these two are of the last such row */
    double gap;
} Tally;

struct Sensor {
    double rows;
    double learned;    /* rows since the past was last put in force */
    double doubt_rows; /* for which its rows have been in doubt */
    double alarm_rows;
    double is_quarantined;
    double is_harmless; /* the doubt goes on, but its rows are learned */
    double change;      /* the Health of the last change that was reported in this alarm */
    double wild_share;  /* of the latest rows */
    double wild_log;    /* the mean logarithm of their wildness */
    double spike_row;
    double is_outside;
    Tally spikes;     /* the row until which it is spiking */
    Tally leaps;      /* grows with each row that leaps, and shrinks with each other */
    Tally outside;    /* likewise for rows that are out of range */
    Column columns[]; /* a UsualError for each target follows them, and then the Reference */
};

/* One row on its way through a sensor. */
typedef struct {
    Sensor *sensor;
    const Judge *judge;
    const SensorRow *row;
    double *terms;
    bool has_errors;       /* it has targets, and all the inputs that the sensor usually has */
    size_t outside_column; /* or SIZE_MAX */
    bool leaps;            /* a reading is several spans outside its past... */
    bool is_impossible;    /* ...and far beyond anything that the fleet's sample had */
    bool has_past;         /* ...in a column that used to move */
    double wildness;
    size_t odd_column; /* that leaps, or is wild */
    double odd_gap;
} Trial;

/* Holds the row against the sensor's past. Of `trial`, the first four members are set. */
void measure_row(Trial *trial);
/* Adds it to that past, but for what is in doubt. Of a row that is not sound, only the inputs that
 * still move are added: the seasons go on through a long fault. */
void measure_learn(const Trial *trial, bool is_sound);
/* Forgets how the targets follow from the inputs. */
void measure_forget_fit(Sensor *sensor, const Judge *judge);
