/* The one verdict on a sensor. It follows from that sensor's own rows, in their order, so a
 * difference that it has had from its first rows is no fault. */
#pragma once

#include "proto/health/finding.h"
#include "proto/health/reference.h"
#include "proto/health/spell.h"

/* What all sensors of one model have in common, and room to work in. */
typedef struct {
    const ModelSpec *spec;
    ReferenceShape shape;
    size_t sensor_bytes;
    double input_limit; /* of a gauge */
    double error_limit;
    size_t *watched; /* the inputs that come from a probe, each once, and then the targets */
    size_t watched_count;
    size_t watched_inputs;
    double *scaled;      /* the present row */
    double *predictions; /* scaled */
} Judge;

/* Borrows `spec`. `false_alarms` is the share of a healthy sensor's rows that may be in alarm. */
Judge judge_new(const ModelSpec *spec, double false_alarms);
void judge_free(Judge *judge);

/* Starts as Judge.sensor_bytes zeros. It holds only doubles, so that it is stored as it is on any
 * machine. */
typedef struct Sensor Sensor;

typedef struct {
    const double *inputs;  /* NaN where a reading lacks, and infinite where it is out of range */
    const double *targets; /* likewise */
    uint64_t stand_ins;    /* as in RowNote */
    double time_s;
    bool is_alone;  /* nobody could contradict this sensor */
    bool is_barred; /* it is judged, but is no part of the sensor's past */
} SensorRow;

typedef enum {
    DOUBT_GOES_ON,   /* or there is none */
    DOUBT_DISMISSED, /* its pending rows may be learned, but for the wild */
    DOUBT_CONFIRMED, /* they were a fault */
} DoubtOutcome;

typedef struct {
    RowVerdict verdict;
    double wildness;    /* 0, or how many times further out it is than a row may be */
    DoubtOutcome doubt; /* for the rows before this one */
    double allowance;   /* the wildness that is none in a dismissed doubt */
    Finding finding;
    Finding fault;      /* for which its rows are withheld, if any */
    Finding moved[2];   /* the alarms on its errors and on its inputs, if any */
    bool is_new_change; /* the finding has now lasted, or grown: ask the fleet about it */
    bool has_change;    /* the last such change goes on */
} Judgement;

Judgement sensor_judge(Sensor *sensor, const Judge *judge, const SensorRow *row);
/* Takes what it does from now on for normal, in whatever it has a doubt about. */
void sensor_accept(Sensor *sensor, const Judge *judge);
/* Of Judge.watched[watched]. */
Spell *sensor_spell(Sensor *sensor, size_t watched);
