/* What has lately been right for one output of one series. Each row is scored before it is learned,
 * in two steps:
 *
 *  1. The blend: a ridge fit of how far to move towards each candidate.
 *  2. The correction: a ridge fit of what the blend's recent errors say of the next ones. Its terms
 *     are running means of those errors and, for an amount, two lines through them.
 *
 * Errors say less of a row the further ahead it lies. So step 2 is fitted in several lanes, each on
 * errors that are so many rows old, and a question is answered by the lanes nearest to its age. A
 * lane's own errors give its intervals. Everything is in scaled units. */
#pragma once

#include "proto/model/recent/line.h"
#include "proto/model/recent/ridge.h"

enum {
    TRACK_MEANS = RIDGE_TERMS - 2,
    TRACK_LANES = 3,
    /* A row's age is 1 for the one after the last target. Past the first of these only the last
     * lane applies, and from the second on nothing does. */
    TRACK_FAR_AGE = 64,
    TRACK_END_AGE = 4096,
    /* Rows that are kept to measure a change of the model by. Each is twice as old as the last.
     */
    TRACK_ANCHORS = 2 * TRACK_MEANS,
};

typedef struct {
    float means[TRACK_MEANS];
    float gain[LINE_GAIN_TERMS];
    float line[LINE_MAX_TERMS];
} RecentErrors;

typedef struct {
    RecentErrors errors; /* as they stood when the lane last looked */
    SmallRidge ridge;
    float variance;                  /* of its own errors, each over its row's `shape` */
    float old_variance;              /* at its last look */
    float quantiles[SPEC_QUANTILES]; /* of its errors, in deviations as they were known then */
} Lane;

/* Nothing but floats, so that it is stored as it lies. */
typedef struct {
    SmallRidge blend;
    float tried[CANDIDATE_COUNT]; /* the furthest that each has lately been from the guess */
    float row_squares;            /* the typical line_squares() */
    Lane lanes[TRACK_LANES];      /* the first looks after every row */
} Track;

void track_start(Track *track, const ColumnSpec *target, const Guess *guess);
/* `value` is the scaled target, or for a class 1 or 0. `row` counts the track's rows from 0. */
void track_learn(Track *track, const Guess *guess, double value, uint64_t row);

typedef struct {
    double freshness; /* falls from 1 to 0 with age */
    double level;     /* falls back to the guess's own with that */
    double reach[2];  /* as in quantiles_reach(), at full freshness */
} Outlook;

Outlook track_predict(const Track *track, const Guess *guess, double age, double score);

/* The first step alone. */
double track_blend(const Track *track, const Guess *guess);

/* The model has changed, and the blend of each anchor row has risen by so much. */
typedef struct {
    LineRow rows[TRACK_ANCHORS];
    double rises[TRACK_ANCHORS];
} ModelChange;

/* That part of the errors is gone, and must not be corrected a second time. */
void track_rebase(Track *track, const ModelChange *change);
/* For a model whose target's scaled units are `factor` times the old, and whose inputs may differ.
 */
void track_rescale(Track *track, double factor);
