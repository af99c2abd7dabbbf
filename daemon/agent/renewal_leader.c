/* Whether an agent leads a renewal, and its rounds if it does. */
#include "daemon/agent/renewal_state.h"
#include "proto/rows/formats/gunzip.h"
#include "proto/shape/wishes.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED_VERSIONS = 10, MAX_ANSWERS_BYTES = 256 << 20 };

void renewal_stop_leading(Renewal *renewal) {
    shaping_free(renewal->shaping);
    renewal->shaping = NULL;
    renewal->inquiry = 0;
}

/* The state as it is, with no leader, for post_state(). */
static cJSON *next_state(const Slot *slot) {
    const Renewal *renewal = slot->renewal;
    cJSON *state = cJSON_IsObject(renewal->state) ? cJSON_Duplicate(renewal->state, true)
                                                  : cJSON_CreateObject();
    cJSON_DeleteItemFromObjectCaseSensitive(state, "leader");
    cJSON_DeleteItemFromObjectCaseSensitive(state, "edition");
    json_add_hash(state, "edition", edition_mark(slot));
    json_set(state, "rows_at_last", cJSON_CreateNumber((double)renewal->signs.rows_at_last));
    return state;
}

/* Takes `state`. */
static void post_state(Agent *agent, Slot *slot, cJSON *state) {
    char *key = renewal_key(slot);
    Buffer text = {0};
    json_print(state, false, &text);
    board_post(agent->mesh, key, slot->renewal->posted.rank + 1, buffer_slice(&text));
    buffer_free(&text);
    cJSON_Delete(state);
    free(key);
    renewal_follow_board(agent, slot);
}

static void count_up(cJSON *state, const char *key) {
    json_set(state, key, cJSON_CreateNumber((double)json_get_count(state, key) + 1));
}

static void lead(Agent *agent, Slot *slot, const Recipe *recipe, const char *cause) {
    Renewal *renewal = slot->renewal;
    core_notice(&agent->core, false, "leads a renewal of the model %s: %s", slot->name, cause);
    cJSON *state = next_state(slot);
    if (*leader_of(slot)) {
        count_up(state, "setbacks");
    }
    json_set(state, "leader", cJSON_CreateString(agent->host.id));
    json_set(state, "cause", cJSON_CreateString(cause));
    post_state(agent, slot, state);
    renewal->led = renewal->posted;
    renewal->is_asked_for = false;
    renewal->shaping = shaping_new(recipe, mesh_topology(agent->mesh)->count);
}

/* Every member passes the question on, and says that it is there, but only those named work. */
static void ask(Agent *agent, const Slot *slot) {
    Renewal *renewal = slot->renewal;
    const Topology *topology = mesh_topology(agent->mesh);
    const char **ids = (const char **)mem_alloc(topology->count, sizeof *ids);
    Buffer question = {0};
    wire_put_u8(&question, QUESTION_SHAPING);
    wire_put_text(&question, slot->name);
    wire_put_u64(&question, renewal->led.rank);
    wire_put_u64(&question, renewal->led.hash);
    size_t start = wire_begin_slice(&question);
    for (size_t i = 0; i < topology->count; i++) {
        ids[i] = topology->members[i].id;
        if (shaping_asks(renewal->shaping, ids[i])) {
            wire_put_text(&question, ids[i]);
        }
    }
    wire_end_slice(&question, start);
    deflate_bytes(shaping_question(renewal->shaping), &question);
    renewal->inquiry =
        inquiry_start(agent->mesh, ids, topology->count, buffer_slice(&question), ROUND_LIMIT_MS);
    buffer_free(&question);
    free((void *)ids);
}

/* False unless those that answered have half of the fleet's rows. A few agents that are cut off
 * would otherwise shape the model for all. */
static bool take_answers(Agent *agent, const Slot *slot, Slice packed) {
    const Renewal *renewal = slot->renewal;
    Buffer answers = {0};
    Error error;
    ShapingSigns present = {0};
    WireReader reader = {.failed = !gunzip(packed, MAX_ANSWERS_BYTES, &answers, &error)};
    for (reader.rest = buffer_slice(&answers); reader.rest.size && !reader.failed;) {
        char id[AGENT_ID_SIZE];
        wire_get_text(&reader, id, sizeof id);
        Slice answer = wire_get_slice(&reader);
        uint64_t stake = wire_get_u64(&reader);
        signs_add(agent->mesh, id, renewal->recipe, 0, &present);
        if (answer.size && !shaping_take(renewal->shaping, id, answer, &error)) {
            core_notice(&agent->core, true, "left %s out of a renewal: %s", id, error.message);
        } else if (answer.size) {
            shaping_note_stake(renewal->shaping, id, stake);
        }
    }
    buffer_free(&answers);
    return recipe_is_bare(renewal->recipe) || 2 * present.rows >= renewal->signs.rows;
}

/* For the dashboard: each version's rows, and its held-out error while it was tuned. */
static void list_version(cJSON *state, const cJSON *last, double error) {
    if (!cJSON_IsArray(json_get(state, "versions"))) {
        json_set(state, "versions", cJSON_CreateArray());
    }
    cJSON *versions = json_get(state, "versions");
    if (cJSON_GetArraySize(versions) >= MAX_LISTED_VERSIONS) {
        cJSON_DeleteItemFromArray(versions, 0);
    }
    cJSON *entry = json_append_object(versions);
    json_add_count(entry, "version", json_get_count(last, "version"));
    json_add_count(entry, "rows", json_get_count(last, "rows"));
    cJSON_AddNumberToObject(entry, "error", error);
}

static void conclude(Agent *agent, Slot *slot) {
    Renewal *renewal = slot->renewal;
    const cJSON *shaped = shaping_recipe(renewal->shaping);
    cJSON *last = cJSON_Duplicate(shaping_report(renewal->shaping), true);
    core_notice(&agent->core, false, "the model %s is %s: %s", slot->name,
                json_get_text(last, "outcome"), json_get_text(last, "reason"));
    cJSON_AddStringToObject(last, "cause", json_get_text(renewal->state, "cause"));
    json_add_count(last, "version", edition_version(&slot->edition) + (shaped != NULL));
    json_add_count(last, "time", (uint64_t)agent->core.now.wall_s);
    double error = shaping_scores(renewal->shaping).model;
    uint64_t rows = shaped && recipe_is_bare(renewal->recipe) ? 0 : renewal->signs.rows;
    if (shaped) {
        edition_publish_renewal(agent->mesh, slot->name, &slot->edition, shaped);
        models_follow_board(agent);
    }
    cJSON *state = next_state(slot);
    cJSON_DeleteItemFromObjectCaseSensitive(state, "setbacks");
    count_up(state, "ended");
    json_set(state, "rows_at_last", cJSON_CreateNumber((double)rows));
    json_set(state, "last", last);
    if (shaped) {
        list_version(state, last, error);
    }
    post_state(agent, slot, state);
}

/* No trial can tell what a version would do to the region of an agent that takes no part. */
static bool would_lose_rows(Agent *agent, const Slot *slot) {
    mesh_survey(agent->mesh);
    return slot->current.learner &&
           learner_absence(slot->current.learner).share > SHAPING_MAX_LOST_SHARE;
}

static void advance_round(Agent *agent, Slot *slot) {
    Renewal *renewal = slot->renewal;
    Slice answers;
    InquiryState state = inquiry_state(agent->mesh, renewal->inquiry, &answers);
    if (state == INQUIRY_OPEN) {
        return;
    }
    if (state == INQUIRY_COMPLETE && !take_answers(agent, slot, answers)) {
        cJSON *next = next_state(slot);
        count_up(next, "setbacks");
        post_state(agent, slot, next);
    } else if (!renewal->is_asked_for && would_lose_rows(agent, slot)) {
        post_state(agent, slot, next_state(slot));
    } else if (state == INQUIRY_LOST || shaping_advance(renewal->shaping)) {
        ask(agent, slot);
    } else {
        conclude(agent, slot);
    }
}

/* Models on the same rows fall due together. Side by side, their shapings would take every thread
 * that ingest needs, and more inquiries than a mesh has room for. */
static bool is_any_running(const Agent *agent) {
    bool is_running = false;
    for (size_t i = 0; i < agent->slot_count; i++) {
        is_running |= agent->slots[i]->renewal->has_newest && *leader_of(agent->slots[i]);
    }
    return is_running;
}

/* Why this agent should lead now, or NULL. */
static const char *cause_to_lead(Agent *agent, const Slot *slot) {
    const Renewal *renewal = slot->renewal;
    const Topology *topology = mesh_topology(agent->mesh);
    const char *leader = leader_of(slot);
    if (!renewal->recipe || !renewal->has_newest ||
        agent->core.now.monotonic_ms < renewal->pause_until_ms || (!*leader && !renewal->due) ||
        !topology_has(topology, agent->host.id)) {
        return NULL;
    }
    if (!*leader) {
        return is_settled(slot) && !renewal->awaits_absent && !is_any_running(agent) ? renewal->due
                                                                                     : NULL;
    }
    mesh_survey(agent->mesh);
    size_t index = member_find(topology->members, topology->count, leader);
    bool is_lost = strcmp(leader, agent->host.id) == 0 || index == topology->count ||
                   !mesh_reaches(agent->mesh, index);
    return is_lost ? "the last renewal lost its leader" : NULL;
}

void renewal_advance_leader(Agent *agent, Slot *slot) {
    Renewal *renewal = slot->renewal;
    renewal->awaits_absent = renewal->due && would_lose_rows(agent, slot);
    const char *cause = renewal->shaping ? NULL : cause_to_lead(agent, slot);
    if (cause) {
        lead(agent, slot, renewal->recipe, cause);
    }
    if (renewal->shaping) {
        advance_round(agent, slot);
    }
}

bool agent_renew(Agent *agent, const char *name, const cJSON *wishes, Instant now, Error *error) {
    agent->core.now = now;
    if (!models_require(agent, name, error) || !agent_accepts_rows(agent, error)) {
        return false;
    }
    Slot *slot = models_find(agent, name);
    renewal_follow_board(agent, slot);
    Recipe *present = edition_recipe(&slot->edition, slot->name, error);
    Recipe *wished = present ? wishes_apply(present, wishes, error) : NULL;
    bool is_sound = wished != NULL;
    if (is_sound) {
        lead(agent, slot, wished, "the owner asked for it");
        slot->renewal->is_asked_for = true;
        shaping_insist(slot->renewal->shaping);
        agent_settle(agent);
    }
    recipe_free(wished);
    recipe_free(present);
    return is_sound;
}
