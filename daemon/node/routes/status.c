/* What an agent says of itself: its status, and its metrics. */
#include "daemon/node/routes/routes.h"

#include "daemon/node/ingest/feed_port.h"
#include "daemon/node/ingest/mqtt.h"
#include "daemon/node/routes/withheld.h"
#include "proto/base/metrics.h"
#include "proto/base/version.h"
#include "proto/rows/formats/gunzip.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double last_row_age_s(const RecordLogStats *stats) {
    double age_s = clock_now().wall_s - stats->last_row_time_s;
    return age_s < 0 ? 0 : age_s;
}

static cJSON *storage_to_json(const Store *store, const RecordLogStats *stats) {
    const StorageConfig *config = &store->storage;
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "log_bytes", stats->end.position - stats->uncovered.position);
    json_add_count(json, "max_log_bytes", config->max_log_bytes);
    json_add_count(json, "total_bytes", stats->bytes);
    json_add_count(json, "keep_bytes", config->keep_bytes);
    json_add_count(json, "kept_rows", stats->kept_rows);
    cJSON_AddNumberToObject(json, "kept_since", stats->kept_since_s);
    return json;
}

static void add_warning(cJSON *warnings, const char *text) {
    if (*text) {
        cJSON_AddItemToArray(warnings, cJSON_CreateString(text));
    }
}

void status_complete(void *context, cJSON *status) {
    const Node *node = context;
    const char *model = json_get_text(status, "model");
    withheld_complete_status(node, model, status);
    if (strcmp(model, DEFAULT_MODEL_NAME) != 0) {
        return;
    }
    cJSON *warnings = json_get(status, "warnings");
    add_warning(warnings, node->store.appends.error.message);
    add_warning(warnings, node->store.saves.error.message);
    add_warning(warnings, node->store.lost_rows.message);
    add_warning(warnings, ingest_clock_warning(node->ingest));
    Error error;
    if (!node_has_room(node, &error)) {
        add_warning(warnings, error.message);
    }
    node_mqtt_status(node->mqtt, status, warnings);
}

bool read_flush(const HttpRequest *request, uint64_t *flush, Error *error) {
    const char *text = http_query(request, "flush");
    char *end = NULL;
    *flush = text ? strtoull(text, &end, 10) : 0;
    return !text || (end > text && !*end && *flush <= UINT64_C(1) << 53) ||
           error_set(error, ERROR_MALFORMED, "flush: expected a whole number from 0 to 2^53");
}

/* The coordinator's polls are most of what a quiet agent sends, so it asks for them compressed. */
static void answer_status(HttpRequest *request, const cJSON *status) {
    const char *accepted = http_header(request, "Accept-Encoding");
    if (!accepted || strcmp(accepted, "deflate") != 0) {
        http_answer_json(request, 200, status);
        return;
    }
    Buffer text = {0};
    Buffer packed = {0};
    json_print(status, false, &text);
    deflate_bytes(buffer_slice(&text), &packed);
    buffer_free(&text);
    http_add_header(request, "Content-Encoding", "deflate");
    http_answer_buffer(request, 200, "application/json", &packed);
}

void route_status(void *context, HttpRequest *request) {
    Node *node = context;
    Error error;
    uint64_t flush = 0;
    if (!read_flush(request, &flush, &error)) {
        http_answer_error(request, &error);
        return;
    }
    agent_note_watcher(node->agent);
    if (flush) {
        agent_flush(node->agent, flush, clock_now());
        node_pump(node);
    }
    RecordLogStats stats = record_log_stats(node->store.log);
    cJSON *status = agent_status(node->agent, http_query(request, "model"), &error);
    if (!status) {
        http_answer_error(request, &error);
        return;
    }
    if (!http_has_access(request, ACCESS_READ)) {
        agent_status_hide_cells(status);
    }
    cJSON_AddStringToObject(status, "release", MESHFIT_VERSION);
    cJSON_AddNumberToObject(status, "last_row_age_s", last_row_age_s(&stats));
    cJSON_AddItemToObject(status, "storage", storage_to_json(&node->store, &stats));
    answer_status(request, status);
    cJSON_Delete(status);
}

static void gauge(Buffer *out, const char *name, const char *help, double value) {
    metrics_single(out, name, METRIC_GAUGE, help, value);
}

static void write_learning(const AgentReport *report, Buffer *out) {
    gauge(out, "meshfit_rows", "Rows accepted since the last reset.", (double)report->rows);
    gauge(out, "meshfit_rows_learned", "Of those, the rows learned.", (double)report->rows_learned);
    gauge(out, "meshfit_model_rows", "Rows behind the model.", (double)report->model_rows);
    gauge(out, "meshfit_model_version", "Grows with each rebuild and renewal.",
          (double)report->version);
    gauge(out, "meshfit_round", "Solves, live steps or lockstep rounds.", (double)report->round);
    gauge(out, "meshfit_rmse", "Error on recent rows, each before it was learned.", report->rmse);
    gauge(out, "meshfit_log_loss", "The same, for classes.", report->log_loss);
    gauge(out, "meshfit_drift", "1 while the error has left its past level.", report->is_drifting);
    gauge(out, "meshfit_diverged", "1 once the estimate has blown up.", report->has_diverged);
    gauge(out, "meshfit_topology_version", "Of the topology in force.",
          (double)report->topology_version);
}

static void write_peers(const AgentReport *report, Buffer *out) {
    const PeerReport *end = report->peers + report->peer_count;
    metrics_family(out, "meshfit_peer_up", METRIC_GAUGE, "1 while gossip with the peer works.");
    for (const PeerReport *peer = report->peers; peer < end; peer++) {
        metrics_sample(out, "meshfit_peer_up", peer->state == PEER_UP, "peer", peer->id, NULL);
    }
    const char *name = "meshfit_gossip_bytes_total";
    metrics_family(out, name, METRIC_COUNTER, "Bytes of gossip frames.");
    for (const PeerReport *peer = report->peers; peer < end; peer++) {
        metrics_sample(out, name, (double)peer->bytes_sent, "peer", peer->id, "direction", "sent",
                       NULL);
        metrics_sample(out, name, (double)peer->bytes_received, "peer", peer->id, "direction",
                       "received", NULL);
    }
}

static void write_counts(const RowCounts *counts, Buffer *out) {
    const char *name = "meshfit_ingested_rows_total";
    metrics_family(out, name, METRIC_COUNTER, "Rows read, by what became of them.");
    metrics_sample(out, name, (double)counts->accepted, "outcome", "accepted", NULL);
    metrics_sample(out, name, (double)counts->skipped, "outcome", "skipped", NULL);
    metrics_sample(out, name, (double)counts->rejected, "outcome", "rejected", NULL);
    name = "meshfit_column_problems_total";
    metrics_family(out, name, METRIC_COUNTER, "Readings that were not used as they came.");
    for (size_t i = 0; i < counts->column_count; i++) {
        const ColumnCounts *column = &counts->columns[i];
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
            metrics_sample(out, name, column->counts[reason] ? (double)column->counts[reason] : NAN,
                           "column", column->name, "reason", REASON_NAMES[reason], NULL);
        }
    }
}

static void write_series(const Learner *learner, const Stall *stall, Buffer *out) {
    size_t memories = learner_memory(learner)->streams.count;
    gauge(out, "meshfit_series", "Series and streams whose lags or joins are kept.",
          (double)memories);
    StallCause cause = stall_cause(stall, &learner_recipe(learner)->model, memories);
    const char *name = "meshfit_stalled_rows";
    metrics_family(out, name, METRIC_GAUGE,
                   "Rows in a row that could not be learned, once too many.");
    metrics_sample(out, name, cause.rows ? (double)cause.rows : NAN, "column", cause.column,
                   "reason", cause.reason, NULL);
}

static void write_storage(const Store *store, Buffer *out) {
    RecordLogStats stats = record_log_stats(store->log);
    gauge(out, "meshfit_last_row_age_seconds", "Since a row was accepted.", last_row_age_s(&stats));
    gauge(out, "meshfit_log_bytes", "Of records that no snapshot covers.",
          (double)(stats.end.position - stats.uncovered.position));
    gauge(out, "meshfit_log_limit_bytes", "storage.max_log_bytes.",
          (double)store->storage.max_log_bytes);
    gauge(out, "meshfit_stored_bytes", "Of the whole log, kept rows included.",
          (double)stats.bytes);
    gauge(out, "meshfit_kept_rows", "Rows that a rebuild would relearn.", (double)stats.kept_rows);
    gauge(out, "meshfit_storage_failing", "1 while the last append or save has failed.",
          store->appends.error.kind != ERROR_NONE || store->saves.error.kind != ERROR_NONE);
    metrics_single(out, "meshfit_storage_failures_total", METRIC_COUNTER,
                   "Appends and saves that failed.",
                   (double)(store->appends.failures + store->saves.failures));
}

static void write_serving(const Node *node, Buffer *out) {
    metrics_family(out, "meshfit_agent_info", METRIC_GAUGE, "The agent's id and release.");
    metrics_sample(out, "meshfit_agent_info", 1, "agent", node->options.id, "version",
                   MESHFIT_VERSION, NULL);
    gauge(out, "meshfit_start_time_seconds", "When the process started.", node->started_s);
    metrics_single(out, "meshfit_predicted_rows_total", METRIC_COUNTER,
                   "Rows asked of /v1/predict.", (double)node->predicted_rows);
    HttpServerCounters http = http_server_counters(node->http);
    gauge(out, "meshfit_http_connections", "Open HTTP connections.", (double)http.connections);
    gauge(out, "meshfit_feed_connections", "Open connections to the feed port.",
          (double)feed_port_connections(node->feed));
    const char *name = "meshfit_http_answers_total";
    metrics_family(out, name, METRIC_COUNTER, "HTTP answers, by class of status.");
    metrics_sample(out, name, (double)http.answers[2], "class", "2xx", NULL);
    metrics_sample(out, name, (double)http.answers[4], "class", "4xx", NULL);
    metrics_sample(out, name, (double)http.answers[5], "class", "5xx", NULL);
}

void route_metrics(void *context, HttpRequest *request) {
    const Node *node = context;
    const char *model = http_query(request, "model");
    Error error;
    const Learner *learner = agent_learner(node->agent, model, &error);
    if (!learner) {
        http_answer_error(request, &error);
        return;
    }
    AgentReport report = agent_report(node->agent, model);
    Buffer out = {0};
    write_serving(node, &out);
    write_learning(&report, &out);
    withheld_write_metrics(node, model, &report, &out);
    write_peers(&report, &out);
    write_counts(agent_counts(node->agent, model), &out);
    write_series(learner, agent_stall(node->agent, model), &out);
    write_storage(&node->store, &out);
    node_mqtt_metrics(node->mqtt, &out);
    report_free(&report);
    http_answer_buffer(request, 200, METRICS_CONTENT_TYPE, &out);
}
