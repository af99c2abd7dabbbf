/* The coordinator's HTTP interface. */
#pragma once

#include "daemon/coordinator/history.h"
#include "daemon/coordinator/publisher.h"
#include "daemon/coordinator/watchers.h"
#include "proto/fleet/fleet_models.h"

/* What the handlers work on; it is their context. */
typedef struct {
    HttpClient *client;
    FleetView *view;
    Poller *poller;
    Publisher *publisher;
    Watchers *watchers;
    History *history;
    HttpServer *server;
} Services;

extern const HttpRoute COORDINATOR_ROUTES[];
