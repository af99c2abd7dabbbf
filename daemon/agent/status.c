/* What an agent says of its models. */
#include "daemon/agent/state.h"
#include "proto/fleet/targets.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const RowCounts *agent_counts(const Agent *agent, const char *name) {
    return &models_find(agent, name)->counts;
}

const Stall *agent_stall(const Agent *agent, const char *name) {
    return &models_find(agent, name)->stall;
}

const cJSON *agent_recent_rows(const Agent *agent, const char *name) {
    return models_find(agent, name)->recent_rows;
}

static const Learner *reporter(const Slot *slot) {
    return slot->current.learner ? slot->current.learner : slot->successor;
}

static AgentReport report_of(const Slot *slot) {
    AgentReport report = learner_report(reporter(slot));
    succession_report(slot, &report);
    renewal_report(slot, &report);
    return report;
}

AgentReport agent_report(const Agent *agent, const char *name) {
    return report_of(models_find(agent, name));
}

/* Takes `text`. */
static void add_warning(cJSON *warnings, char *text) {
    if (*text) {
        cJSON_AddItemToArray(warnings, cJSON_CreateString(text));
    }
    free(text);
}

static void warn_of_rows(const Slot *slot, cJSON *warnings) {
    const Learner *learner = slot->current.learner;
    const ModelSpec *spec = &learner_recipe(learner)->model;
    const RecentMap *memories = &learner_memory(learner)->streams;
    stall_warn(&slot->stall, spec, memories->count, warnings);
    bool is_full =
        memories->count == memories->max_count || memories->bytes > memories->max_bytes / 10 * 9;
    if (spec_has_series(spec) && is_full) {
        add_warning(warnings,
                    mem_printf("its %zu series fill the room for them (model.series.max), "
                               "so each new one costs the longest idle its lags",
                               memories->count));
    }
    const Error *failure = learner_progression(learner).failure;
    add_warning(warnings, mem_strdup(failure ? failure->message : ""));
}

static cJSON *gather_warnings(const Slot *slot) {
    cJSON *warnings = row_counts_warnings(&slot->counts);
    add_warning(warnings, mem_strdup(slot->mismatch));
    if (slot->outgoing.learner) {
        add_warning(warnings, mem_strdup("the version before serves until the new "
                                         "one has every member's rows"));
    }
    if (slot->current.learner) {
        warn_of_rows(slot, warnings);
        add_warning(warnings, mem_strdup(learner_estimate(slot_serving(slot))->warning));
    }
    return warnings;
}

static cJSON *status_of(const Agent *agent, const Slot *slot) {
    AgentReport report = report_of(slot);
    cJSON *status = report_to_json(&report);
    report_free(&report);
    cJSON_AddStringToObject(status, "model", slot->name);
    targets_describe(&learner_recipe(reporter(slot))->model, status);
    uint64_t since_s = learner_progression(reporter(slot)).first_time_s;
    cJSON_AddNumberToObject(status, "rows_since", since_s ? (double)since_s : NAN);
    json_set(status, "ingest", row_counts_to_json(&slot->counts));
    json_set(status, "rebuild", succession_status(agent, slot));
    json_set(status, "last_rebuild",
             slot->outcome ? cJSON_Duplicate(slot->outcome, true) : cJSON_CreateNull());
    json_set(status, "renewal", renewal_status(slot));
    json_set(status, "warnings", gather_warnings(slot));
    if (agent->host.complete_status) {
        agent->host.complete_status(agent->host.context, status);
    }
    return status;
}

cJSON *agent_status(const Agent *agent, const char *name, Error *error) {
    const Slot *slot = models_require(agent, name, error);
    if (!slot) {
        return NULL;
    }
    cJSON *status = status_of(agent, slot);
    cJSON *names = cJSON_AddArrayToObject(status, "models");
    cJSON *others =
        !name && agent->slot_count > 1 ? cJSON_AddArrayToObject(status, "other_models") : NULL;
    for (size_t i = 0; i < agent->slot_count; i++) {
        cJSON_AddItemToArray(names, cJSON_CreateString(agent->slots[i]->name));
        if (others && i > 0 && reporter(agent->slots[i])) {
            cJSON_AddItemToArray(others, status_of(agent, agent->slots[i]));
        }
    }
    return status;
}

static void hide_cells_of_model(cJSON *status) {
    static const char *const COUNTS[] = {"ingest", "last_rebuild"};
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
        if (cJSON_IsObject(json_get(status, COUNTS[i]))) {
            json_set(json_get(status, COUNTS[i]), "errors", cJSON_CreateArray());
        }
    }
    cJSON *warning = NULL;
    cJSON_ArrayForEach(warning, json_get(status, "warnings")) {
        char *quote = strstr(warning->valuestring, STALL_LAST_ERROR);
        if (quote) {
            *quote = '\0';
        }
    }
}

void agent_status_hide_cells(cJSON *status) {
    hide_cells_of_model(status);
    cJSON *other = NULL;
    cJSON_ArrayForEach(other, json_get(status, "other_models")) {
        hide_cells_of_model(other);
    }
}

void status_answer(Agent *agent, uint64_t inquiry, WireReader *question) {
    /* It travels in JSON, whose numbers hold 53 bits. */
    uint64_t flush = wire_get_u64(question) % (UINT64_C(1) << 54);
    agent_note_watcher(agent);
    if (flush) {
        agent_note_flush(agent, flush);
    }
    Error ignored;
    Buffer line = {0};
    cJSON *status = agent_status(agent, NULL, &ignored);
    agent_status_hide_cells(status);
    /* What only a person reads is not worth its bytes. */
    cJSON_DeleteItemFromObjectCaseSensitive(status, "last_rebuild");
    cJSON_DeleteItemFromObjectCaseSensitive(json_get(json_get(status, "renewal"), "last"),
                                            "columns");
    json_print(status, false, &line);
    buffer_append_text(&line, "\n");
    inquiry_answer(agent->mesh, inquiry, buffer_slice(&line));
    buffer_free(&line);
    cJSON_Delete(status);
}

uint64_t agent_inquire(Agent *agent, const char *const *ids, size_t count, uint64_t flush,
                       Instant now) {
    agent->core.now = now;
    Buffer question = {0};
    wire_put_u8(&question, QUESTION_STATUS);
    wire_put_u64(&question, flush);
    uint64_t inquiry =
        inquiry_start(agent->mesh, ids, count, buffer_slice(&question), INQUIRY_LIMIT_MS);
    buffer_free(&question);
    agent_settle(agent);
    return inquiry;
}

InquiryState agent_inquiry_state(Agent *agent, uint64_t id, Slice *answers) {
    return inquiry_state(agent->mesh, id, answers);
}
