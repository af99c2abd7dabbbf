/* The routes that change which models an agent learns, and how. */
#include "daemon/node/ingest/ingest.h"
#include "daemon/node/routes/commands.h"
#include "daemon/node/routes/routes.h"
#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    Node *node;
    HttpRequest *request;
    Recipe *recipe;
    Rebuild rebuild;
    bool is_dry_run;
    Rehearsal *rehearsal;
    bool goes_on;
} RebuildRequest;

KeptRowCounts node_count_kept_rows(const Node *node, const char *model) {
    Error unready;
    const Learner *learner = agent_learner(node->agent, model, &unready);
    RecordLogStats stats = record_log_stats(node->store.log);
    Progression progression = learner ? learner_progression(learner) : (Progression){0};
    uint64_t kept = progression.first_record < stats.kept.sequence
                        ? u64_min(stats.kept_rows, progression.rows)
                        : progression.rows;
    return (KeptRowCounts){progression.rows, progression.rows - kept};
}

static TimeSpan read_span(JsonNode node) {
    TimeSpan span = {0};
    if (json_object(node, "from to")) {
        span.from_s = json_number(json_member(node, "from"), -INFINITY);
        span.to_s = json_number(json_member(node, "to"), INFINITY);
        if (span.from_s >= span.to_s || (isinf(span.from_s) && isinf(span.to_s))) {
            json_fail(node, "needs a `from` that is before its `to`");
        }
    }
    return span;
}

/* Only the model and the learning are taken from the posted fleet: its paths mean nothing here. */
static bool read_request(RebuildRequest *asked, const cJSON *body, Error *error) {
    const char *name = http_query(asked->request, "model");
    name = name ? name : DEFAULT_MODEL_NAME;
    if (!model_name_check(name, error)) {
        return false;
    }
    JsonNode root = json_require(json_root(body, "", error));
    json_object(root, "fleet version exclude dry_run");
    JsonNode fleet = json_require(json_member(root, "fleet"));
    JsonNode named = json_member(json_member(fleet, "models"), name);
    if (!cJSON_IsObject(fleet.json)) {
        json_fail(fleet, "must be an object");
    }
    asked->is_dry_run = json_bool(json_member(root, "dry_run"), false);
    asked->rebuild.version = json_count(json_member(root, "version"), 0, 1, UINT32_MAX);
    asked->rebuild.leave_out = read_span(json_member(root, "exclude"));
    asked->recipe = json_ok(root) ? recipe_read(named.json ? named : fleet, name) : NULL;
    asked->rebuild.recipe = asked->recipe;
    return asked->recipe != NULL;
}

/* Takes `outcome`, and frees the request. */
static void answer(RebuildRequest *asked, cJSON *outcome, const Error *failure) {
    Node *node = asked->node;
    if (failure) {
        http_answer_error(asked->request, failure);
    } else {
        KeptRowCounts counts = node_count_kept_rows(node, asked->recipe->name);
        cJSON *json = cJSON_CreateObject();
        json_add_count(json, "rows", counts.rows);
        json_add_count(json, "kept_rows", counts.rows - counts.lost);
        json_add_count(json, "lost_rows", counts.lost);
        cJSON_AddNumberToObject(json, "kept_since", record_log_stats(node->store.log).kept_since_s);
        cJSON_AddBoolToObject(json, "conflicts", agent_conflicts_with(node->agent, asked->recipe));
        cJSON_AddItemToObject(json, "outcome", outcome);
        if (asked->is_dry_run) {
            http_answer_json(asked->request, 200, json);
            cJSON_Delete(json);
        } else {
            commands_answer_once_saved(node, asked->request, json);
        }
    }
    recipe_free(asked->recipe);
    free(asked);
}

static void rehearse_batch(void *context) {
    RebuildRequest *asked = context;
    asked->goes_on = rehearsal_run(asked->rehearsal);
}

static void rehearse(void *context) {
    RebuildRequest *asked = context;
    Error error;
    if (asked->goes_on && !ingest_is_closed(asked->node->ingest)) {
        loop_work(asked->node->loop, rehearse_batch, rehearse, asked);
        return;
    }
    cJSON *outcome = rehearsal_finish(asked->rehearsal, &error);
    if (outcome && commands_are_taken(asked->node, &error)) {
        answer(asked, outcome, NULL);
    } else {
        cJSON_Delete(outcome);
        answer(asked, NULL, &error);
    }
}

void route_rebuild(void *context, HttpRequest *request) {
    Node *node = context;
    RebuildRequest *asked = mem_alloc(1, sizeof *asked);
    *asked = (RebuildRequest){node, request, .goes_on = true};
    const Rebuild *rebuild = &asked->rebuild;
    Error error;
    cJSON *body = http_body_json(request, &error);
    bool ok = body && read_request(asked, body, &error) && commands_are_taken(node, &error) &&
              (asked->is_dry_run ? agent_check_rebuild(node->agent, rebuild, &error)
                                 : agent_rebuild(node->agent, rebuild, clock_now(), &error));
    cJSON_Delete(body);
    bool counts = ok && asked->is_dry_run && rebuild->leave_out.from_s < rebuild->leave_out.to_s;
    if (counts && (asked->rehearsal = agent_rehearse(node->agent, rebuild, &error))) {
        rehearse(asked);
    } else {
        answer(asked, NULL, ok && !counts ? NULL : &error);
    }
}

void route_remove_model(void *context, HttpRequest *request) {
    Node *node = context;
    const char *name = http_query(request, "model");
    Error error;
    if (!commands_are_taken(node, &error) ||
        !agent_remove_model(node->agent, name, clock_now(), &error)) {
        http_answer_error(request, &error);
        return;
    }
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "removed", name);
    commands_answer_once_saved(node, request, json);
}

void route_renew(void *context, HttpRequest *request) {
    Node *node = context;
    const char *name = http_query(request, "model");
    Error error = {0};
    cJSON *wishes =
        http_body(request).size ? http_body_json(request, &error) : cJSON_CreateObject();
    cJSON *status = wishes && json_object(json_root(wishes, "", &error), "features count tune") &&
                            error.kind == ERROR_NONE && commands_are_taken(node, &error) &&
                            agent_renew(node->agent, name, wishes, clock_now(), &error)
                        ? agent_status(node->agent, name, &error)
                        : NULL;
    if (status) {
        http_answer_json(request, 200, json_get(status, "renewal"));
    } else {
        http_answer_error(request, &error);
    }
    cJSON_Delete(status);
    cJSON_Delete(wishes);
    node_pump(node);
}

void route_recipe(void *context, HttpRequest *request) {
    const Node *node = context;
    Error error;
    cJSON *recipe = agent_recipe(node->agent, http_query(request, "model"), &error);
    if (recipe) {
        http_answer_json(request, 200, recipe);
    } else {
        http_answer_error(request, &error);
    }
    cJSON_Delete(recipe);
}
