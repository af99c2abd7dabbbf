/* Where a new fleet's daemons run, and its whole fleet file. */
#pragma once

#include "client/init/plan.h"
#include "proto/fleet/member.h"

extern const Option PLACEMENT_OPTIONS[];

typedef struct {
    NameList hosts; /* empty for loopback */
    const char *coordinator_host;
    uint64_t base_port;
    uint64_t recent_rows; /* for the dashboard */
    Address broker;       /* port 0 for none */
    const Arguments *arguments;
} Placement;

/* `placement` starts as {0}. Free its `hosts` also after an error. */
bool placement_read(const Arguments *arguments, Placement *placement, Error *error);
/* Tunes a plan that has started on its files, and returns the checked fleet file. `path` is where
 * that will be. */
cJSON *placement_tune(const Placement *placement, Plan *plan, const char *path, Error *error);
