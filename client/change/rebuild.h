/* A rebuild across a fleet: ask what it would lose, start it, and follow it. */
#pragma once

#include "client/common/http.h"
#include "proto/rows/row_counts.h"

typedef struct {
    const Member *member;
    Remote *remote;
    cJSON *request;      /* the body of POST /v1/rebuild; NULL for an agent that needs none */
    bool is_absent;      /* it does not answer, and will hear from its neighbours */
    bool conflicts;      /* what it has learned is of no use under the file */
    uint64_t rows;       /* in its summary now */
    uint64_t lost;       /* of those, the rows that it no longer keeps */
    double kept_since_s; /* NaN when it keeps nothing */

    uint64_t earlier_rows; /* in the model from before its last reset or lost disk */

    /* Foreseen, if it is to leave out a span; else once it is done, unless it has restarted. */
    bool has_outcome;
    RowCounts outcome;    /* what the kept text gave under the new file */
    uint64_t rows_before; /* and under the old */

    /* As last seen while waiting. */
    double heard_s;
    bool is_gathering; /* it has switched, but still serves the old model */
    bool lacks_batch;  /* for its next lockstep round */
    bool is_noted_as_short;
} RebuildPart;

typedef struct {
    RebuildPart *parts; /* in the order of the fleet file */
    size_t count;
    uint64_t orphaned; /* rows of retired or reset agents, which no one can relearn */
} RebuildPlan;

typedef struct {
    const char *agent; /* NULL for all; else this one, and any other that has to follow */
    bool excludes;     /* `agent` leaves out the rows with from_s <= time < to_s */
    double from_s;
    double to_s;
    bool saves_fleet; /* the fleet is not yet in its file, and is written once nothing stands in the
                         way */
} RebuildScope;

/* Changes nothing. One agent must answer, and any that is named. Free the plan also after an error.
 */
bool rebuild_plan(const Fleet *fleet, const RebuildScope *scope, RebuildPlan *plan, Error *error);
bool rebuild_start(const RebuildPlan *plan, Error *error);
/* Until every agent serves its new model. One that goes down gets a while to come back. */
bool rebuild_await(RebuildPlan *plan, double timeout_s, Error *error);
void rebuild_plan_free(RebuildPlan *plan);

/* All of those, for a command: it heeds --dry-run, --yes and --json, and prints the result. */
bool rebuild_run(const Arguments *arguments, const Fleet *fleet, const RebuildScope *scope,
                 double timeout_s, Error *error);
