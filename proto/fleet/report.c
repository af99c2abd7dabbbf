#include "proto/fleet/report.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/fit/learning_json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const PEER_STATE_NAMES[] = {"connecting", "up", "down", "refused", NULL};

static int compare_counts(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

int origin_compare(const Origin *a, const Origin *b) {
    int order = strcmp(a->id, b->id);
    return order ? order : compare_counts(a->incarnation, b->incarnation);
}

int origin_compare_versions(const Origin *a, const Origin *b) {
    int order = compare_counts(a->generation, b->generation);
    order = order ? order : compare_counts(a->rows, b->rows);
    return order ? order : compare_counts(a->checksum, b->checksum);
}

Origin report_own_origin(const AgentReport *report) {
    Origin origin = {
        .incarnation = report->incarnation, .generation = report->generation, .rows = report->rows};
    memcpy(origin.id, report->id, sizeof origin.id);
    return origin;
}

static bool same_penalty(const Penalty *a, const Penalty *b) {
    if (a->kind != b->kind || a->kind == PENALTY_NONE) {
        return a->kind == b->kind;
    }
    return a->rule == b->rule && (a->rule != LAMBDA_FIXED || a->lambda == b->lambda) &&
           (a->kind != PENALTY_POWER || a->s == b->s);
}

bool report_same_settings(const AgentReport *a, const AgentReport *b) {
    const Learning *x = &a->learning;
    const Learning *y = &b->learning;
    if (a->fingerprint != b->fingerprint || x->method != y->method) {
        return false;
    }
    if (!method_traits(x)->fits_pooled) {
        return x->schedule == y->schedule;
    }
    return same_penalty(&x->penalty, &y->penalty) && !learning_conflict(x, y);
}

static void add_text_or_null(cJSON *json, const char *key, const char *text) {
    cJSON_AddItemToObject(json, key, *text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

static void add_peers(cJSON *json, const char *key, const PeerReport *peers, size_t count) {
    cJSON *array = cJSON_AddArrayToObject(json, key);
    for (size_t i = 0; i < count; i++) {
        cJSON *entry = json_append_object(array);
        cJSON_AddStringToObject(entry, "id", peers[i].id);
        cJSON_AddStringToObject(entry, "state", PEER_STATE_NAMES[peers[i].state]);
        add_text_or_null(entry, "reason", peers[i].reason);
        json_add_count(entry, "bytes_sent", peers[i].bytes_sent);
        json_add_count(entry, "bytes_received", peers[i].bytes_received);
    }
}

static void add_origins(cJSON *json, const char *key, const Origin *origins, size_t count,
                        bool with_versions) {
    cJSON *array = cJSON_AddArrayToObject(json, key);
    for (size_t i = 0; i < count; i++) {
        cJSON *entry = json_append_object(array);
        cJSON_AddStringToObject(entry, "id", origins[i].id);
        json_add_hash(entry, "incarnation", origins[i].incarnation);
        if (with_versions) {
            json_add_count(entry, "generation", origins[i].generation);
            json_add_count(entry, "rows", origins[i].rows);
        }
    }
}

static void add_method_keys(cJSON *json, const AgentReport *report) {
    if (method_traits(&report->learning)->shares_sums) {
        add_origins(json, "origins", report->origins, report->origin_count, true);
        add_origins(json, "forgotten", report->forgotten, report->forgotten_count, false);
        cJSON_AddBoolToObject(json, "solving", report->is_solving);
        return;
    }
    if (method_traits(&report->learning)->approaches_fit) {
        add_origins(json, "forgotten", report->forgotten, report->forgotten_count, false);
        json_add_count(json, "contributed_rows", report->contributed_rows);
        json_set(json, "progress", progress_to_json(&report->progress));
        return;
    }
    cJSON_AddBoolToObject(json, "diverged", report->has_diverged);
    if (report->has_diverged) {
        cJSON_AddNumberToObject(json, "suggested_step", report->suggested_step);
    }
    if (learning_is_lockstep(&report->learning)) {
        json_add_count(json, "topology_round", report->topology_round);
        json_add_count(json, "pending_topology_version", report->pending_topology_version);
        add_text_or_null(json, "waiting_for", report->waiting_for);
        cJSON_AddBoolToObject(json, "stream_ended", report->stream_ended);
        cJSON_AddBoolToObject(json, "paused", report->is_paused);
    }
}

void report_add_health(const AgentReport *report, cJSON *json) {
    add_text_or_null(json, "health", report->learning.guard ? HEALTH_NAMES[report->health] : "");
    add_text_or_null(json, "health_reason", report->health_reason);
    json_add_count(json, "withheld", report->rows_withheld);
}

cJSON *report_to_json(const AgentReport *report) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "id", report->id);
    json_add_hash(json, "incarnation", report->incarnation);
    json_add_count(json, "generation", report->generation);
    json_add_hash(json, "fingerprint", report->fingerprint);
    json_add_count(json, "version", report->version);
    add_text_or_null(json, "change", report->change);
    cJSON_AddBoolToObject(json, "serves_old_version", report->serves_old_version);
    cJSON_AddStringToObject(json, "method", METHOD_NAMES[report->learning.method]);
    cJSON_AddItemToObject(json, "learning", learning_to_json(&report->learning));
    json_add_count(json, "rows", report->rows);
    json_add_count(json, "rows_learned", report->rows_learned);
    json_add_count(json, "rows_held_back", report->rows_held_back);
    json_add_count(json, "rows_deferred", report->rows_deferred);
    json_add_count(json, "rows_shared", report->rows_shared);
    json_add_count(json, "flush", report->flush.id);
    json_add_count(json, "rows_flushed", report->flush.rows);
    json_add_count(json, "model_rows", report->model_rows);
    json_add_count(json, "round", report->round);
    cJSON_AddBoolToObject(json, "is_forgotten", report->is_forgotten);
    cJSON_AddBoolToObject(json, "is_member", report->is_member);
    json_add_count(json, "topology_version", report->topology_version);
    json_add_hash(json, "topology_hash", report->topology_hash);
    cJSON_AddNumberToObject(json, "rmse", report->rmse);
    cJSON_AddNumberToObject(json, "past_rmse", report->past_rmse);
    if (report->log_loss > 0) {
        cJSON_AddNumberToObject(json, "log_loss", report->log_loss);
    }
    cJSON_AddBoolToObject(json, "drift", report->is_drifting);
    report_add_health(report, json);
    if (report->incidents) {
        json_add_hash(json, "ballots", report->ballots);
        cJSON_AddItemToObject(json, "incidents", cJSON_Duplicate(report->incidents, true));
    }
    if (report->is_releasing) {
        cJSON_AddTrueToObject(json, "releasing");
    }
    add_text_or_null(json, "problem", report->problem);
    add_peers(json, "peers", report->peers, report->peer_count);
    add_peers(json, "strangers", report->strangers, report->stranger_count);
    add_method_keys(json, report);
    if (report->learning.personal) {
        cJSON *personal = cJSON_AddObjectToObject(json, "personal");
        json_add_count(personal, "rows", report->personal.rows);
        json_add_count(personal, "series", report->personal.series);
        cJSON_AddBoolToObject(personal, "behind", report->personal.is_behind);
    }
    json_add_doubles(json, "probes", report->probes, report->probe_count);
    return json;
}

static bool get_flag(const cJSON *json, const char *key) {
    return cJSON_IsTrue(json_get(json, key));
}

static PeerReport *read_peers(JsonNode node, size_t *count) {
    *count = json_array(node, FLEET_MAX_AGENTS);
    PeerReport *peers = mem_alloc(*count, sizeof *peers);
    for (size_t i = 0; i < *count; i++) {
        JsonNode entry = json_element(node, i);
        PeerReport *peer = &peers[i];
        snprintf(peer->id, sizeof peer->id, "%s", json_get_text(entry.json, "id"));
        peer->state = json_choice(json_member(entry, "state"), PEER_STATE_NAMES, PEER_CONNECTING);
        snprintf(peer->reason, sizeof peer->reason, "%s", json_get_text(entry.json, "reason"));
        peer->bytes_sent = json_get_count(entry.json, "bytes_sent");
        peer->bytes_received = json_get_count(entry.json, "bytes_received");
    }
    return peers;
}

static Origin *read_origins(JsonNode node, size_t *count) {
    *count = json_array(node, SIZE_MAX);
    Origin *origins = mem_alloc(*count, sizeof *origins);
    const cJSON *entry = *count ? node.json->child : NULL;
    for (Origin *origin = origins; entry; entry = entry->next, origin++) {
        snprintf(origin->id, sizeof origin->id, "%s", json_get_text(entry, "id"));
        origin->incarnation = json_get_hash(entry, "incarnation");
        origin->generation = json_get_count(entry, "generation");
        origin->rows = json_get_count(entry, "rows");
    }
    return origins;
}

bool report_from_json(const cJSON *json, AgentReport *report, Error *error) {
    *report = (AgentReport){
        .incarnation = json_get_hash(json, "incarnation"),
        .generation = json_get_count(json, "generation"),
        .fingerprint = json_get_hash(json, "fingerprint"),
        .version = json_get_count(json, "version"),
        .serves_old_version = get_flag(json, "serves_old_version"),
        .rows = json_get_count(json, "rows"),
        .rows_learned = json_get_count(json, "rows_learned"),
        .rows_held_back = json_get_count(json, "rows_held_back"),
        .rows_deferred = json_get_count(json, "rows_deferred"),
        .rows_shared = json_get_count(json, "rows_shared"),
        .flush = {json_get_count(json, "flush"), json_get_count(json, "rows_flushed")},
        .model_rows = json_get_count(json, "model_rows"),
        .round = json_get_count(json, "round"),
        .is_forgotten = get_flag(json, "is_forgotten"),
        .is_member = get_flag(json, "is_member"),
        .topology_version = json_get_count(json, "topology_version"),
        .topology_hash = json_get_hash(json, "topology_hash"),
        .topology_round = json_get_count(json, "topology_round"),
        .pending_topology_version = json_get_count(json, "pending_topology_version"),
        .stream_ended = get_flag(json, "stream_ended"),
        .is_paused = get_flag(json, "paused"),
        .rmse = json_get_number(json, "rmse"),
        .log_loss = json_get_number(json, "log_loss"),
        .past_rmse = json_get_number(json, "past_rmse"),
        .is_drifting = get_flag(json, "drift"),
        .rows_withheld = json_get_count(json, "withheld"),
        .ballots = json_get_hash(json, "ballots"),
        .incidents = cJSON_Duplicate(json_get(json, "incidents"), true),
        .is_releasing = get_flag(json, "releasing"),
        .has_diverged = get_flag(json, "diverged"),
        .contributed_rows = json_get_count(json, "contributed_rows"),
        .progress = progress_from_json(json_get(json, "progress")),
        .is_solving = get_flag(json, "solving"),
    };
    const cJSON *personal = json_get(json, "personal");
    report->personal =
        (PersonalReport){json_get_count(personal, "rows"), json_get_count(personal, "series"),
                         get_flag(personal, "behind")};
    JsonNode root = json_root(json, "", error);
    const char *id = json_text(json_require(json_member(root, "id")), "");
    snprintf(report->id, sizeof report->id, "%s", id);
    snprintf(report->waiting_for, AGENT_ID_SIZE, "%s", json_get_text(json, "waiting_for"));
    snprintf(report->problem, sizeof report->problem, "%s", json_get_text(json, "problem"));
    snprintf(report->change, sizeof report->change, "%s", json_get_text(json, "change"));
    unsigned health = text_find(HEALTH_NAMES, json_get_text(json, "health"));
    report->health = HEALTH_NAMES[health] ? (Health)health : HEALTH_OK;
    snprintf(report->health_reason, REASON_SIZE, "%s", json_get_text(json, "health_reason"));
    report->learning = learning_read(json_require(json_member(root, "learning")));
    report->suggested_step = json_number(json_member(root, "suggested_step"), 0);
    report->peers = read_peers(json_member(root, "peers"), &report->peer_count);
    report->strangers = read_peers(json_member(root, "strangers"), &report->stranger_count);
    report->origins = read_origins(json_member(root, "origins"), &report->origin_count);
    report->forgotten = read_origins(json_member(root, "forgotten"), &report->forgotten_count);
    JsonNode probes = json_member(root, "probes");
    report->probe_count = json_array(probes, SIZE_MAX);
    report->probes = mem_alloc(report->probe_count, sizeof *report->probes);
    if (report->probe_count) {
        json_doubles(probes, report->probes, report->probe_count);
    }
    return json_ok(root);
}

void report_free(AgentReport *report) {
    free(report->peers);
    free(report->strangers);
    free(report->origins);
    free(report->forgotten);
    free(report->probes);
    cJSON_Delete(report->incidents);
    *report = (AgentReport){0};
}
