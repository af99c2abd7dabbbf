#include "daemon/coordinator/routes.h"

#include "daemon/coordinator/assets.h"
#include "daemon/coordinator/fleet_metrics.h"
#include "daemon/coordinator/query.h"
#include "proto/base/clock.h"
#include "proto/base/metrics.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* The whole matrix of the largest fleet, when most of it is zeros. */
enum { MAX_TOPOLOGY_BYTES = 16 << 20 };

static void get_health(void *context, HttpRequest *request) {
    (void)context;
    http_answer(request, 200, "application/json", slice_of("{\"status\":\"ok\"}\n"));
}

/* NULL once it has answered that the fleet has no such model. */
static const FleetView *named_view(const Services *services, HttpRequest *request) {
    Error error;
    const FleetView *view = fleet_models_find(services->view, http_query(request, "model"), &error);
    if (!view) {
        http_answer_error(request, &error);
    }
    return view;
}

/* A model that is not known may have just been published. */
static void watch(const Services *services, HttpRequest *request, WatchHandler handle) {
    Error ignored;
    bool is_unknown = !fleet_models_find(services->view, http_query(request, "model"), &ignored);
    watchers_serve(services->watchers, request, is_unknown, handle);
}

static void answer_status(void *context, HttpRequest *request) {
    const Services *services = context;
    double lag_s = FLEET_VIEW_LAG_MS / 1000.0;
    Error error;
    if (!query_amount(request, "lag", &lag_s, &error)) {
        http_answer_error(request, &error);
        return;
    }
    bool is_waiting = http_query(request, "lag") != NULL;
    uint64_t now_ms = clock_now().monotonic_ms;
    uint64_t lag_ms = (uint64_t)fmin(1000 * lag_s, (double)now_ms);
    if (is_waiting) {
        poller_note_wait(services->poller, lag_ms);
    }
    StatusQuery query = {http_query(request, "model"), now_ms, lag_ms, is_waiting};
    cJSON *status = fleet_models_status(services->view, query, &error);
    if (is_waiting && cJSON_IsTrue(json_get(status, "converged"))) {
        poller_end_wait(services->poller);
    }
    if (status) {
        http_answer_json(request, 200, status);
    } else {
        http_answer_error(request, &error);
    }
    cJSON_Delete(status);
}

/* A wait judges the age of the reports itself. */
static void get_status(void *context, HttpRequest *request) {
    if (http_query(request, "lag")) {
        answer_status(context, request);
    } else {
        watch(context, request, answer_status);
    }
}

static void answer_incidents(void *context, HttpRequest *request) {
    const FleetView *view = named_view(context, request);
    if (view) {
        cJSON *json = cJSON_CreateObject();
        cJSON_AddItemToObject(json, "incidents", fleet_view_incidents(view));
        http_answer_json(request, 200, json);
        cJSON_Delete(json);
    }
}

static void get_incidents(void *context, HttpRequest *request) {
    watch(context, request, answer_incidents);
}

static void get_history(void *context, HttpRequest *request) {
    const Services *services = context;
    double since_s = 0;
    bool with_agents = true;
    Error error;
    if (!query_amount(request, "since", &since_s, &error) ||
        !query_flag(request, "agents", &with_agents, &error)) {
        http_answer_error(request, &error);
        return;
    }
    const FleetView *view = named_view(services, request);
    if (!view) {
        return;
    }
    poller_note_watcher(services->poller);
    const History *history =
        view == services->view ? services->history
                               : history_of_other(services->history, http_query(request, "model"));
    Buffer body = {0};
    history_print(history, since_s, with_agents, &body);
    http_answer_buffer(request, 200, "application/json", &body);
}

static void pass_answer_on(void *request, const HttpResult *result) {
    if (result->status == 401 || result->status == 403) {
        http_answer_error(
            request, &(Error){ERROR_FORBIDDEN, "readings take the owner's token or read-token"});
    } else if (result->error) {
        Error error;
        error_format(&error, ERROR_UNAVAILABLE, "the agent does not answer: %s",
                     result->error->message);
        http_answer_error(request, &error);
    } else {
        http_answer(request, 200, "application/json", result->body);
    }
}

/* Asked for only while someone looks, and kept nowhere. The agent judges the viewer's token, since
 * the coordinator's own opens no rows. */
static void get_recent(void *context, HttpRequest *request) {
    const Services *services = context;
    const Topology *topology = publisher_served(services->publisher)->topology;
    const char *id = http_query(request, "agent");
    const char *model = http_query(request, "model");
    if (!named_view(services, request)) {
        return;
    }
    char path[32 + MODEL_NAME_SIZE];
    snprintf(path, sizeof path, "/v1/recent?model=%s", model ? model : DEFAULT_MODEL_NAME);
    for (const Member *member = topology->members;
         id && member < topology->members + topology->count; member++) {
        if (strcmp(member->id, id) == 0 && member->http.port != 0) {
            HttpCall call = {.agent = member, .path = path, .viewer = http_token(request)};
            http_client_call(services->client, &call, pass_answer_on, request);
            return;
        }
    }
    http_answer_error(request,
                      &(Error){ERROR_NOT_FOUND, "agent: name a member that has an HTTP address"});
}

static void get_topology(void *context, HttpRequest *request) {
    const Services *services = context;
    publisher_show(services->publisher, request);
}

static void put_topology(void *context, HttpRequest *request) {
    const Services *services = context;
    publisher_change(services->publisher, request);
}

static void get_metrics(void *context, HttpRequest *request) {
    Buffer body = {0};
    fleet_metrics_print(context, &body);
    http_answer_buffer(request, 200, METRICS_CONTENT_TYPE, &body);
}

const HttpRoute COORDINATOR_ROUTES[] = {
    {"GET", "/healthz", ACCESS_OPEN, .handle = get_health},
    {"GET", "/metrics", ACCESS_WATCH, .handle = get_metrics},
    {"GET", "/openapi.json", ACCESS_WATCH, .handle = assets_serve},
    {"GET", "/v1/status", ACCESS_WATCH, .handle = get_status},
    {"GET", "/v1/incidents", ACCESS_WATCH, .handle = get_incidents},
    {"GET", "/v1/history", ACCESS_WATCH, .handle = get_history},
    {"GET", "/v1/recent", ACCESS_READ, .handle = get_recent},
    {"GET", "/v1/topology", ACCESS_WATCH, .handle = get_topology},
    {"PUT", "/v1/topology", ACCESS_ARRANGE, MAX_TOPOLOGY_BYTES, .handle = put_topology},
    {"GET", "/", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/icon.svg", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/dashboard.css", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/dashboard.js", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/api.js", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/chart.js", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/editor.js", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/graph.js", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/incidents.js", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/readings.js", ACCESS_OPEN, .handle = assets_serve},
    {"GET", "/view.js", ACCESS_OPEN, .handle = assets_serve},
    {0},
};
