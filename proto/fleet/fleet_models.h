/* A view of each model that the agents run, whatever the fleet file says. The FleetView that polls
 * are added to is that of the default model, and keeps the others. */
#pragma once

#include "proto/fleet/fleet_view.h"

/* The names, from index 0, and then NULL. */
const char *fleet_models_name(const FleetView *view, size_t index);
/* Valid until the view changes. NULL names the default. The error lists the models. */
const FleetView *fleet_models_find(const FleetView *view, const char *name, Error *error);

typedef struct {
    const char *model; /* NULL for all */
    uint64_t now_ms;
    uint64_t lag_ms;
    bool is_waiting; /* for `lag_ms` so far */
} StatusQuery;

/* The body of the coordinator's /v1/status, for the caller to delete. That of all models is the
 * default's, with the rest in `other_models`, and is converged only if they are too. A wait for an
 * unknown model goes on until fresh reports lack it too. */
cJSON *fleet_models_status(const FleetView *view, StatusQuery query, Error *error);
