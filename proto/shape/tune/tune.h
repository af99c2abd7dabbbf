/* Picks the features' width and the ridge penalty together, or learns the features, by their error
 * on held-out rows. */
#pragma once

#include "proto/features/spec.h"
#include "proto/fit/settings.h"
#include "proto/shape/tune/sample.h"

typedef struct {
    HoldOut hold_out;
    double lengthscale; /* 0 to tune it */
    bool tune_lambda;   /* set a ridge penalty's lambda; otherwise `learning` stays as it is */
    bool is_shuffled;   /* consensus will get each agent's rows in a random order */
    bool is_personal;   /* each device may get a correction of its own */
    size_t agent_count;
    const double *weights; /* agent_count x agent_count */
    /* If set, hears a phrase such as "trying widths" at each step. */
    void (*report)(void *context, const char *activity);
    void *context;
} TuneGoal;

/* Held-out errors over all targets, in their own units. For classes, log losses. */
typedef struct {
    double model;
    double linear;
    double mean_only;
} TuneScores;

/* `spec` comes scaled, with its features' kind, count and seed. The sample has 2 rows or more.
 * FEATURES_AUTO is learned, with `count` as the most Fourier features and leaves together, and may
 * end as FEATURES_LINEAR. Features that were learned before are left as they are. */
bool tune(const Sample *sample, const TuneGoal *goal, ModelSpec *spec, Learning *learning,
          TuneScores *scores, Error *error);

/* The `count` for when the user gives none. */
size_t tune_default_count(FeatureKind kind, size_t dimension);

/* Two significant digits, since a fleet file is for people to read. */
double tune_round(double value);
