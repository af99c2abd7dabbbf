/* What polling has found out about a fleet, and the status that follows from it. It does no I/O
 * and reads no clock: times are monotonic milliseconds from the caller. */
#pragma once

#include "proto/fleet/convergence.h"
#include "proto/fleet/fleet.h"

enum {
    FLEET_VIEW_STALE_MS = 5000, /* an agent whose report is older counts as down */
    FLEET_VIEW_LAG_MS = 4000,   /* `converged` is about the rows accepted this long ago */
};

typedef struct FleetView FleetView;

/* `fleet` must outlive the view, which holds its own reference to the topology. */
FleetView *fleet_view_new(const Fleet *fleet, Topology *topology);
void fleet_view_free(FleetView *view);
/* Keeps what is known of the members that stay. */
void fleet_view_set_topology(FleetView *view, Topology *topology);

/* The outcome of a GET /v1/status that was sent at `asked_ms`. Other ids than the members' are
 * ignored. */
void fleet_view_add_answer(FleetView *view, const char *id, Slice body, uint64_t asked_ms);
void fleet_view_add_failure(FleetView *view, const char *id, const Error *cause);
/* Polls of that member take so long, and so its reports stay fresh for longer. */
void fleet_view_note_delay(FleetView *view, size_t member, uint64_t delay_ms);

/* Members that have no gossip address or do not answer, and all under gossip.report_ms, report
 * through others: see POST /v1/reports. */

bool fleet_view_polls(const FleetView *view, size_t member);
/* Whether its latest report came straight from its own HTTP address. */
bool fleet_view_is_direct(const FleetView *view, size_t member);
/* The next round of errands, for the caller to delete: under the id of each agent to ask, the ids
 * of those to ask it for. */
cJSON *fleet_view_plan_relays(FleetView *view);
void fleet_view_relay_body(const cJSON *errand, Buffer *out);
void fleet_view_add_relayed(FleetView *view, const cJSON *errand, Slice body, uint64_t asked_ms);
void fleet_view_add_relay_failure(FleetView *view, const cJSON *errand, const Error *cause);
/* Whether every member has reported, on the view's topology and with all its links up. */
bool fleet_view_is_whole(const FleetView *view);

/* The member's report, or NULL if its last poll failed. Valid until the view changes. */
const AgentReport *fleet_view_report(const FleetView *view, size_t member);
/* By the agents' reports, or by the fleet file while there are none. */
bool fleet_view_is_lockstep(const FleetView *view);

/* The body of the coordinator's /v1/status, for the caller to delete. It is converged only if the
 * fleet has learned every row that was accepted before `now_ms - lag_ms`, but for those that
 * learning.publish lets wait. */
cJSON *fleet_view_status(const FleetView *view, uint64_t now_ms, uint64_t lag_ms);

/* Of all agents, for the caller to delete: those that go on and then the others, the latest first.
 */
cJSON *fleet_view_incidents(const FleetView *view);

/* Notes that someone has been waiting for `waited_ms`. From then on, requests to agents are to
 * carry fleet_view_flush(). */
void fleet_view_note_wait(FleetView *view, uint64_t now_ms, uint64_t waited_ms);
uint64_t fleet_view_flush(const FleetView *view);
/* The status for that wait, which lets no row be left out. */
cJSON *fleet_view_wait_status(const FleetView *view, uint64_t now_ms, uint64_t waited_ms);
