/* The inside of a FleetView, for the files that make it up. */
#pragma once

#include "proto/fleet/fleet_view.h"

enum { FLEET_VIEW_COUNTS = 256, FLEET_VIEW_APPROACHES = 32 };

/* The agent had accepted `rows` in answer to every poll up to the one sent at `until_ms`. */
typedef struct {
    uint64_t until_ms;
    uint64_t rows;
} PastCount;

/* The agent's distance from the fleet's mean, by the poll sent at `asked_ms`. */
typedef struct {
    uint64_t asked_ms;
    double distance;
} Approach;

typedef struct {
    bool has_model; /* of another model than the default: the agent names it */
    bool has_report;
    AgentReport report; /* the latest, kept while the agent is down */
    cJSON *warnings;    /* of that report, or NULL */
    cJSON *targets;     /* likewise; see targets.h */
    cJSON *renewal;     /* likewise */
    uint64_t skipped;   /* rows, since the agent started */
    uint64_t rejected;
    uint64_t asked_ms; /* of that report */
    Error failure;     /* of the last poll; ERROR_NONE if it was answered */
    uint64_t delay_ms;
    bool is_out_of_reach; /* at its own HTTP address, when that was last tried */
    bool is_gathered;     /* the report came by an errand, and holds until one lacks it */
    bool is_relayed;      /* ...and through another agent */

    PastCount
        counts[FLEET_VIEW_COUNTS]; /* oldest first, of the present incarnation and generation */
    size_t count_length;
    PastCount rate_start;
    double rows_per_second;

    /* Oldest first. Each is closer than all that came after it. */
    Approach approaches[FLEET_VIEW_APPROACHES];
    size_t approach_count;
    bool is_measured; /* the latest report has had its distance taken */
} AgentView;

struct FleetView {
    const Fleet *fleet;
    char model[MODEL_NAME_SIZE];
    FleetView **others; /* only the default model's view has any */
    size_t other_count;
    Topology *topology;
    AgentView *entries; /* in the order of the topology's members */
    uint64_t flush_ms;  /* when the latest wait was first noted; it is also the id of its flush */
    size_t turn;        /* where the search for the next gateway starts */
};

FleetView *fleet_view_of_one_model(const Fleet *fleet, Topology *topology, const char *name);
void fleet_view_clear_entry(AgentView *entry);
/* Adds a view of that model, unless there is one. */
void fleet_models_add(FleetView *view, const char *name);
/* Gives the other views their parts of the member's status, and drops those that no agent runs. */
void fleet_models_take_status(FleetView *view, size_t member, cJSON *json, uint64_t asked_ms);
/* False, with the member's failure set, unless `json` is its status. */
bool fleet_view_take_status(FleetView *view, size_t member, cJSON *json, uint64_t asked_ms);
