#include "daemon/node/routes/routes.h"

#include "daemon/node/routes/commands.h"
#include "daemon/node/routes/relay.h"
#include "daemon/node/routes/withheld.h"
#include "proto/base/embed.h"
#include "proto/base/version.h"
#include "proto/model/model_file.h"

#include <string.h>

enum { MAX_ROWS_BYTES = 64 << 20, MAX_COMMAND_BYTES = 16 << 20 };

EMBED_FILE(openapi_document, "daemon/node/assets/openapi.json")

static void answer_json_text(HttpRequest *request, const char *text) {
    http_answer(request, 200, "application/json", slice_of(text));
}

static void route_health(void *context, HttpRequest *request) {
    (void)context;
    answer_json_text(request, "{\"status\":\"ok\"}\n");
}

static void route_openapi(void *context, HttpRequest *request) {
    (void)context;
    answer_json_text(request, openapi_document().data);
}

static void route_model(void *context, HttpRequest *request) {
    const Node *node = context;
    Error error;
    bool skips_personal;
    const Learner *learner = agent_serving(node->agent, http_query(request, "model"), &error);
    if (!learner ||
        !row_options_read_personal(http_query(request, "personal"), &skips_personal, &error)) {
        http_answer_error(request, &error);
        return;
    }
    Model *model = learner_model(learner);
    model = skips_personal ? model_without_personal(model) : model;
    cJSON *json = model_to_json(model);
    http_answer_json(request, 200, json);
    cJSON_Delete(json);
    model_release(model);
}

static void route_recent(void *context, HttpRequest *request) {
    const Node *node = context;
    const char *name = http_query(request, "model");
    Error error;
    if (!agent_serving(node->agent, name, &error)) {
        http_answer_error(request, &error);
        return;
    }
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "limit", node->options.fleet->recent_rows);
    json_set(json, "rows", cJSON_Duplicate(agent_recent_rows(node->agent, name), true));
    http_answer_json(request, 200, json);
    cJSON_Delete(json);
}

static void route_get_topology(void *context, HttpRequest *request) {
    const Node *node = context;
    Buffer bytes = {0};
    topology_encode(agent_topology(node->agent), &bytes);
    http_answer_buffer(request, 200, "application/octet-stream", &bytes);
}

/* InfluxDB clients make these three calls before they write, the first two with no token. */

static void route_influx_ping(void *context, HttpRequest *request) {
    (void)context;
    http_add_header(request, "X-Influxdb-Build", "meshfit");
    http_add_header(request, "X-Influxdb-Version", MESHFIT_VERSION);
    const char *verbose = http_query(request, "verbose");
    if (verbose && *verbose && strcmp(verbose, "false") != 0 && strcmp(verbose, "0") != 0) {
        answer_json_text(request, "{\"version\":\"" MESHFIT_VERSION "\"}\n");
    } else {
        http_answer(request, 204, NULL, slice_of(""));
    }
}

static void route_influx_health(void *context, HttpRequest *request) {
    (void)context;
    answer_json_text(request, "{\"name\":\"meshfit\",\"message\":\"ready for writes\",\"status\":"
                              "\"pass\",\"checks\":[],\"version\":\"" MESHFIT_VERSION "\"}\n");
}

/* Their query is CREATE DATABASE, which has nothing to do here. */
static void route_influx_query(void *context, HttpRequest *request) {
    (void)context;
    answer_json_text(request, "{\"results\":[{\"statement_id\":0}]}\n");
}

const HttpRoute NODE_ROUTES[] = {
    {"GET", "/healthz", ACCESS_OPEN, .handle = route_health},
    {"POST", "/v1/predict", ACCESS_READ, MAX_ROWS_BYTES, .handle = route_predict},
    {"POST", "/v1/rows", ACCESS_ROWS, MAX_ROWS_BYTES, .handle = route_rows},
    {"GET", "/v1/status", ACCESS_WATCH, .handle = route_status},
    {"POST", "/v1/reports", ACCESS_WATCH, MAX_COMMAND_BYTES, .handle = route_reports},
    {"GET", "/v1/model", ACCESS_READ, .handle = route_model},
    {"DELETE", "/v1/model", ACCESS_WRITE, .handle = route_remove_model},
    {"GET", "/v1/topology", ACCESS_WATCH, .handle = route_get_topology},
    {"PUT", "/v1/topology", ACCESS_ARRANGE, MAX_COMMAND_BYTES, .handle = route_put_topology},
    {"GET", "/v1/recent", ACCESS_READ, .handle = route_recent},
    {"GET", "/v1/incidents", ACCESS_WATCH, .handle = route_incidents},
    {"GET", "/v1/withheld", ACCESS_ROWS, .handle = route_withheld},
    {"POST", "/v1/release", ACCESS_WRITE, .handle = route_release},
    {"POST", "/v1/forget", ACCESS_WRITE, .handle = route_forget},
    {"POST", "/v1/reset", ACCESS_WRITE, .handle = route_reset},
    {"POST", "/v1/rebuild", ACCESS_WRITE, MAX_COMMAND_BYTES, .handle = route_rebuild},
    {"POST", "/v1/renew", ACCESS_WRITE, MAX_COMMAND_BYTES, .handle = route_renew},
    {"GET", "/v1/recipe", ACCESS_READ, .handle = route_recipe},
    {"GET", "/metrics", ACCESS_WATCH, .handle = route_metrics},
    {"GET", "/openapi.json", ACCESS_WATCH, .handle = route_openapi},
    {"POST", "/api/v3/write_lp", ACCESS_ROWS, MAX_ROWS_BYTES, .handle = route_rows,
     .is_influx = true},
    {"POST", "/api/v2/write", ACCESS_ROWS, MAX_ROWS_BYTES, .handle = route_rows, .is_influx = true},
    {"POST", "/write", ACCESS_ROWS, MAX_ROWS_BYTES, .handle = route_rows, .is_influx = true},
    {"GET", "/ping", ACCESS_OPEN, .handle = route_influx_ping},
    {"GET", "/health", ACCESS_OPEN, .handle = route_influx_health},
    {"GET", "/query", ACCESS_READ, .handle = route_influx_query, .is_influx = true},
    {"POST", "/query", ACCESS_READ, .handle = route_influx_query, .is_influx = true},
    {0},
};
