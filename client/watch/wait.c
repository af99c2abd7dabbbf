#include "client/watch/wait.h"

#include "client/common/console.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/fleet/fleet_models.h"
#include "proto/fleet/pace.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PAUSE_MS = 60, PAUSE_MS_PER_AGENT = 2, MAX_PAUSE_MS = 1000, METERED_PAUSE_MS = 500 };
/* A call may take a quarter of the wait so far, so that one over a slow link ends in time. */
static const double MIN_CALL_TIMEOUT_S = 4;
static const double MAX_CALL_TIMEOUT_S = 30;

typedef struct {
    Remote *coordinator;
    const Fleet *fleet;
    const char *model; /* NULL for all */
    uint64_t started_ms;
    double deadline_s;
    FleetView *view; /* made when the agents are first asked directly */
    Topology *topology;
} Wait;

static uint64_t waited_ms(const Wait *wait) {
    return clock_now().monotonic_ms - wait->started_ms;
}

static double within_deadline_s(const Wait *wait, double timeout_s) {
    return fmax(0.5, fmin(timeout_s, wait->deadline_s - clock_seconds()));
}

static double call_timeout_s(const Wait *wait) {
    double share_s = (double)waited_ms(wait) / 4000;
    return within_deadline_s(wait, fmin(fmax(share_s, MIN_CALL_TIMEOUT_S), MAX_CALL_TIMEOUT_S));
}

/* The lag reaches back to the start of the wait. Time in transit only moves that moment later, so
 * the answer is never about older counts than those at the start. */
static cJSON *ask_coordinator(const Wait *wait, Error *error) {
    uint64_t elapsed_ms = waited_ms(wait);
    char path[64];
    snprintf(path, sizeof path, "/v1/status?lag=%.3f",
             (double)(elapsed_ms > 0 ? elapsed_ms - 1 : 0) / 1000);
    Request request = {.path = path, .timeout_s = call_timeout_s(wait)};
    return remote_call_json(wait->coordinator, &request, error);
}

static bool ask_agent(const Wait *wait, const Member *member, Request request, Buffer *body,
                      Error *error) {
    Remote *remote = remote_open(wait->fleet, &member->http, error);
    if (remote == NULL) {
        return false;
    }
    remote_set_model(remote, NULL);
    request.timeout_s = request.timeout_s > 0 ? request.timeout_s : call_timeout_s(wait);
    bool answered = remote_call(remote, &request, body, error);
    remote_close(remote);
    return answered;
}

/* The fleet file only says where to start: the members are those of the agents' topology. */
static bool adopt_topology_of(Wait *wait, const Member *member) {
    Buffer body = {0};
    Error ignored;
    Topology *held = ask_agent(wait, member, (Request){.path = "/v1/topology"}, &body, &ignored)
                         ? topology_decode(buffer_slice(&body), &ignored)
                         : NULL;
    buffer_free(&body);
    if (held == NULL ||
        (wait->topology != wait->fleet->topology && topology_compare(held, wait->topology) <= 0)) {
        topology_release(held);
        return false;
    }
    fleet_view_set_topology(wait->view, held);
    topology_release(wait->topology);
    wait->topology = held;
    return true;
}

/* Returns whether the view now has another topology. */
static bool follow_topology(Wait *wait, size_t member) {
    const AgentReport *report = fleet_view_report(wait->view, member);
    return fleet_view_is_direct(wait->view, member) &&
           (report->topology_version != wait->topology->version ||
            report->topology_hash != wait->topology->hash) &&
           adopt_topology_of(wait, &wait->topology->members[member]);
}

static void poll_agents(Wait *wait) {
    char path[64];
    snprintf(path, sizeof path, "/v1/status?flush=%" PRIu64, fleet_view_flush(wait->view));
    for (size_t i = 0; i < wait->topology->count && clock_seconds() < wait->deadline_s; i++) {
        if (!fleet_view_polls(wait->view, i)) {
            continue;
        }
        const Member *member = &wait->topology->members[i];
        uint64_t asked_ms = clock_now().monotonic_ms;
        Buffer body = {0};
        Error error;
        if (ask_agent(wait, member, (Request){.path = path}, &body, &error)) {
            fleet_view_add_answer(wait->view, member->id, buffer_slice(&body), asked_ms);
        } else {
            fleet_view_add_failure(wait->view, member->id, &error);
        }
        buffer_free(&body);
        if (follow_topology(wait, i)) {
            break;
        }
    }
}

static void gather_reports(Wait *wait) {
    char path[64];
    snprintf(path, sizeof path, "/v1/reports?flush=%" PRIu64, fleet_view_flush(wait->view));
    cJSON *plan = fleet_view_plan_relays(wait->view);
    for (const cJSON *errand = plan->child; errand; errand = errand->next) {
        size_t gateway =
            member_find(wait->topology->members, wait->topology->count, errand->string);
        uint64_t asked_ms = clock_now().monotonic_ms;
        Buffer ids = {0};
        Buffer body = {0};
        Error error;
        fleet_view_relay_body(errand, &ids);
        Request request = {.method = "POST",
                           .path = path,
                           .content_type = "application/json",
                           .body = buffer_slice(&ids),
                           .timeout_s = within_deadline_s(wait, 2e-3 * INQUIRY_LIMIT_MS)};
        if (ask_agent(wait, &wait->topology->members[gateway], request, &body, &error)) {
            fleet_view_add_relayed(wait->view, errand, buffer_slice(&body), asked_ms);
        } else {
            fleet_view_add_relay_failure(wait->view, errand, &error);
        }
        buffer_free(&ids);
        buffer_free(&body);
        if (follow_topology(wait, gateway)) {
            break;
        }
    }
    cJSON_Delete(plan);
}

static cJSON *ask_agents(Wait *wait, Error *error) {
    uint64_t began_ms = clock_now().monotonic_ms;
    if (wait->view == NULL) {
        wait->topology = topology_retain(wait->fleet->topology);
        wait->view = fleet_view_new(wait->fleet, wait->topology);
        fleet_view_note_wait(wait->view, began_ms, 0);
    } else if (wait->fleet->gossip.report_ms) {
        double pause_s = (METERED_PAUSE_MS + (double)waited_ms(wait) / 8) / 1000;
        clock_sleep_ms((uint64_t)(1000 * within_deadline_s(wait, pause_s)));
    }
    poll_agents(wait);
    gather_reports(wait);
    uint64_t now_ms = clock_now().monotonic_ms;
    for (size_t i = 0; i < wait->topology->count; i++) {
        fleet_view_note_delay(wait->view, i, now_ms - began_ms);
    }
    StatusQuery query = {wait->model, now_ms, now_ms - wait->started_ms, .is_waiting = true};
    return fleet_models_status(wait->view, query, error);
}

static cJSON *look(Wait *wait, Error *error) {
    cJSON *status = wait->coordinator != NULL ? ask_coordinator(wait, error) : NULL;
    bool is_out_of_reach =
        wait->coordinator == NULL || (!status && error->kind == ERROR_UNAVAILABLE);
    return is_out_of_reach && wait->fleet != NULL ? ask_agents(wait, error) : status;
}

/* False, with the error, when waiting longer is of no use. `status` is NULL after `cause`. */
static bool may_go_on(const Wait *wait, const WaitOptions *options, const cJSON *status,
                      const Error *cause, Error *error) {
    const char *reason = status != NULL ? json_get_text(status, "reason") : cause->message;
    if (status == NULL && cause->kind != ERROR_UNAVAILABLE) {
        return error_set(error, cause->kind, "%s", reason);
    }
    if (cJSON_IsTrue(json_get(status, "diverged"))) {
        return error_set(error, ERROR_CONFLICT, "%s", reason);
    }
    if (clock_seconds() >= wait->deadline_s) {
        return error_set(error, ERROR_UNAVAILABLE, "not converged after %g s: %s",
                         options->timeout_s, reason);
    }
    if (!options->quiet) {
        console_progress("Waiting: %s", reason);
    }
    return true;
}

cJSON *wait_for_convergence(Remote *coordinator, const Fleet *fleet, const WaitOptions *options,
                            Error *error) {
    Wait wait = {
        .coordinator = coordinator,
        .fleet = fleet,
        .model = fleet && fleet->recipe != fleet->recipes[0] ? fleet->recipe->name : options->model,
        .started_ms = clock_now().monotonic_ms,
        .deadline_s = options->timeout_s > 0 ? clock_seconds() + options->timeout_s : INFINITY,
    };
    cJSON *result = NULL;
    for (bool going = true; going && result == NULL;) {
        Error cause = {ERROR_USAGE, "there is neither a coordinator nor a fleet file to ask"};
        cJSON *status = look(&wait, &cause);
        going = options->on_status == NULL || options->on_status(options->context, status, error);
        if (going && cJSON_IsTrue(json_get(status, "converged"))) {
            result = status;
        } else {
            going = going && may_go_on(&wait, options, status, &cause, error);
            size_t agents = (size_t)cJSON_GetArraySize(json_get(status, "agents"));
            cJSON_Delete(status);
            size_t least_ms = size_min(PAUSE_MS + PAUSE_MS_PER_AGENT * agents, MAX_PAUSE_MS);
            clock_sleep_ms(going ? pace_waiting_ms(least_ms, waited_ms(&wait)) : 0);
        }
    }
    console_clear_progress();
    fleet_view_free(wait.view);
    topology_release(wait.topology);
    return result;
}
