/* Keeps a view fresh for the members that are not polled, by asking others to gather their reports
 * over gossip. Everything here runs on the loop's thread. */
#pragma once

#include "daemon/io/http/client.h"
#include "proto/fleet/fleet_view.h"

/* Starts as {client, view, report_ms}, with the rest 0. */
typedef struct {
    HttpClient *client;
    FleetView *view;
    uint64_t report_ms; /* of the fleet file */

    cJSON *plan; /* of the round under way, or NULL */
    struct Errand *errands;
    size_t open_errands;
    bool has_failed;
    uint64_t started_ms;
    uint64_t ended_ms;
    uint64_t heard_ms;    /* when the last round that has ended began */
    uint64_t troubled_ms; /* since when rounds have found something amiss, or 0 */
} Gatherer;

/* Starts a round if one is due. `hurried_ms` is when someone began to wait, or 0 if none does.
 * `paced_ms` is the pause between polls. */
void gatherer_tick(Gatherer *gatherer, const Topology *topology, uint64_t paced_ms,
                   uint64_t hurried_ms, uint64_t flush);
/* Free the client first. */
void gatherer_free(Gatherer *gatherer);
