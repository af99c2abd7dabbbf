#include "daemon/node/routes/withheld.h"

#include "daemon/node/ingest/ingest.h"
#include "proto/base/memory.h"
#include "proto/base/metrics.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED_SERIES = 100 };

static const ModelSpec *spec_of(const Learner *learner) {
    return &learner_recipe(learner)->model;
}

static const RecentEntry *first_unwell_series(const Learner *learner) {
    const GuardView *view = learner_guard(learner);
    return view && spec_has_series(spec_of(learner)) ? view->unwell.newest : NULL;
}

static void add_unwell_series(const Learner *learner, size_t limit, cJSON *json) {
    cJSON *list = cJSON_AddArrayToObject(json, "unwell_series");
    for (const RecentEntry *entry = first_unwell_series(learner); entry && limit-- > 0;
         entry = entry->older) {
        Buffer why = {0};
        cJSON *item = json_append_object(list);
        cJSON_AddStringToObject(item, "series", entry->key.data);
        finding_explain(entry->value, spec_of(learner), &why);
        cJSON_AddStringToObject(item, "health", HEALTH_NAMES[entry->tag]);
        cJSON_AddStringToObject(item, "health_reason", buffer_slice(&why).data);
        buffer_free(&why);
    }
}

void withheld_complete_status(const Node *node, const char *model, cJSON *status) {
    Error unready;
    const Learner *learner = agent_learner(node->agent, model, &unready);
    if (learner) {
        add_unwell_series(learner, MAX_LISTED_SERIES, status);
    }
}

void withheld_write_metrics(const Node *node, const char *model, const AgentReport *report,
                            Buffer *out) {
    Error unready;
    const Learner *learner = agent_learner(node->agent, model, &unready);
    const GuardView *view = learner_guard(learner);
    metrics_single(out, "meshfit_incidents_total", METRIC_COUNTER,
                   "Alarms that the guard has raised.", view ? (double)view->incidents_begun : 0);
    metrics_single(out, "meshfit_rows_withheld", METRIC_GAUGE,
                   "Accepted rows that the guard keeps from learning.",
                   (double)report->rows_withheld);
    metrics_family(out, "meshfit_health", METRIC_GAUGE, "1 for the agent's present health.");
    for (Health health = 0; report->learning.guard && HEALTH_NAMES[health]; health++) {
        metrics_sample(out, "meshfit_health", report->health == health, "health",
                       HEALTH_NAMES[health], NULL);
    }
    const char *name = "meshfit_series_unwell";
    metrics_family(out, name, METRIC_GAUGE, "1 for each series whose health is not ok.");
    size_t listed = 0;
    for (const RecentEntry *entry = first_unwell_series(learner);
         entry && listed++ < MAX_LISTED_SERIES; entry = entry->older) {
        metrics_sample(out, name, 1, "series", entry->key.data, "health", HEALTH_NAMES[entry->tag],
                       NULL);
    }
}

static void add_values(cJSON *json, const ColumnSpec *columns, size_t count, const double *values) {
    for (size_t i = 0; i < count; i++) {
        bool is_level = values[i] >= 0 && values[i] < (double)columns[i].level_count;
        cJSON_AddItemToObject(json, columns[i].name,
                              is_level ? cJSON_CreateString(columns[i].levels[(size_t)values[i]])
                                       : cJSON_CreateNumber(values[i]));
    }
}

static void add_rows(const Withheld *latest, const ModelSpec *spec, cJSON *list) {
    for (size_t i = 0; i < latest->rows.count; i++) {
        RowBlock row = block_view(&latest->rows, i, 1);
        cJSON *item = json_append_object(list);
        cJSON_AddNumberToObject(item, "arrived", latest->notes[i].arrival_s);
        cJSON_AddStringToObject(item, "verdict", ROW_VERDICT_NAMES[latest->notes[i].verdict]);
        if (spec_has_series(spec)) {
            cJSON_AddStringToObject(item, "series", block_series(&row, 0));
        }
        add_values(cJSON_AddObjectToObject(item, "inputs"), spec->inputs, spec->input_count,
                   row.inputs);
        add_values(cJSON_AddObjectToObject(item, "targets"), spec->targets, spec->target_count,
                   row.targets);
    }
}

static const Learner *require_guard(const Node *node, const HttpRequest *request, Error *error) {
    const Learner *learner = agent_learner(node->agent, http_query(request, "model"), error);
    if (learner && !learner_guard(learner)) {
        error_format(error, ERROR_CONFLICT,
                     "this agent withholds nothing: learning.guard is off in its fleet file");
        return NULL;
    }
    return learner;
}

void route_withheld(void *context, HttpRequest *request) {
    const Node *node = context;
    Error error;
    const Learner *learner = require_guard(node, request, &error);
    if (!learner) {
        http_answer_error(request, &error);
        return;
    }
    cJSON *json = cJSON_CreateObject();
    const GuardView *view = learner_guard(learner);
    AgentReport report = learner_report(learner);
    json_add_count(json, "withheld", report.rows_withheld);
    report_free(&report);
    json_add_count(json, "kept", view->kept_rows);
    add_unwell_series(learner, SIZE_MAX, json);
    add_rows(&view->latest, spec_of(learner), cJSON_AddArrayToObject(json, "latest"));
    http_answer_json(request, 200, json);
    cJSON_Delete(json);
}

void route_incidents(void *context, HttpRequest *request) {
    const Node *node = context;
    Error error;
    const Learner *learner = require_guard(node, request, &error);
    if (!learner) {
        http_answer_error(request, &error);
        return;
    }
    cJSON *json = cJSON_CreateObject();
    cJSON_AddItemToObject(json, "incidents",
                          guard_view_incidents(learner_guard(learner), spec_of(learner),
                                               node->member->id, GUARD_MAX_INCIDENTS));
    http_answer_json(request, 200, json);
    cJSON_Delete(json);
}

static void answer_release(void *request, const IngestResult *result) {
    if (result->failure) {
        http_answer_error(request, result->failure);
    } else {
        http_answer(request, 200, "application/json", slice_of("{\"released\":true}\n"));
    }
}

static bool read_release(const HttpRequest *request, Release *release, Error *error) {
    const char *series = http_query(request, "series");
    *release = (Release){.kind = RELEASE_ALL, .names_series = series != NULL};
    if (series && strlen(series) > SERIES_MAX_NAME_BYTES) {
        return error_set(error, ERROR_USAGE, "series: a name has at most %d bytes",
                         SERIES_MAX_NAME_BYTES);
    }
    memcpy(release->series.text, series ? series : "", series ? strlen(series) : 0);
    return true;
}

void route_release(void *context, HttpRequest *request) {
    Node *node = context;
    Error error;
    Submission submission = {.done = answer_release, .context = request};
    if (require_guard(node, request, &error) &&
        read_release(request, &submission.release, &error)) {
        ingest_submit(node->ingest, &submission);
    } else {
        http_answer_error(request, &error);
    }
}
