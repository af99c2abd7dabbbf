/* A throwaway fleet of real daemons: start, feed, wait, fetch what each agent learned, stop. */
#pragma once

#include "client/run/dataset.h"
#include "proto/fleet/fleet.h"
#include "proto/model/model.h"

enum { TIMELINE_MAX_POINTS = 512 };

/* The coordinator's reports over time, thinned as they grow. */
typedef struct {
    size_t count;
    double spacing_s;
    double seconds[TIMELINE_MAX_POINTS];
    double disagreement[TIMELINE_MAX_POINTS];
} Timeline;

typedef struct {
    size_t agent_count;
    Member *members;      /* for their ids */
    Fleet *shaped;        /* with the recipe that the agents made, if they did */
    cJSON *renewal;       /* their report on that */
    FeatureMap *features; /* of that model, or else of the plan's */
    Model **models;       /* what each agent serves, under those features */
    uint64_t accepted_rows;
    uint64_t withheld_rows; /* by the agents' guards */
    bool converged;
    Error why_not;  /* if it has not converged */
    double seconds; /* from the first row to convergence */
    Timeline timeline;
} Trial;

/* A fleet that has not converged `timeout_s` after its last row is no error. After SIGINT, SIGTERM
 * or SIGHUP this cleans up, and then lets the signal end the process.
 * With `bare`, a plan without files, the agents start from that and know nothing of `plan`.
 * `trial` starts as {0}. Free it also after an error. */
bool trial_run(Trial *trial, const Plan *plan, const Plan *bare, const Dataset *dataset,
               double timeout_s, Error *error);
void trial_free(Trial *trial);
