/* How a fleet gives a model its next version by itself. Whoever first sees that one is due leads a
 * shaping (proto/shape/shaping.h), with an inquiry for each round, and posts the result as an
 * edition. The board says where that stands, under "renewal/NAME":
 *
 *     {"leader": ID, "cause": "...", "edition": HASH}   while it runs; the last claim wins
 *     {"setbacks": 2}                                   in a row: too few answered, or no leader
 *     {"ended": 3, "rows_at_last": 8000, "last": {...}} of those that came to an end
 */
#include "daemon/agent/signs.h"
#include "daemon/agent/sitting.h"
#include "daemon/agent/state.h"
#include "proto/rows/formats/gunzip.h"
#include "proto/shape/wishes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUND_LIMIT_MS = 900000, /* for a small device with a long log; a dead one is noticed sooner */
    FIRST_PAUSE_MS = 500,
    MAX_PAUSE_DOUBLINGS = 10,
    MAX_LISTED_VERSIONS = 10,
    MAX_ANSWERS_BYTES = 256 << 20,
};

/* Names one shaping. A later one has a higher (rank, hash). */
typedef struct {
    uint64_t rank;
    uint64_t hash;
} Claim;

struct Renewal {
    /* What it last saw of the edition, and of the board. */
    uint64_t demand; /* the slot's, and 1 more */
    Recipe *recipe;  /* NULL if that cannot be read */
    bool renews;
    bool has_newest; /* it has not turned a later edition down */
    uint64_t board_changes;
    Claim posted;
    cJSON *state;
    uint64_t pause_until_ms;
    ShapingSigns signs;
    const char *due; /* why, or NULL */

    Shaping *shaping; /* while it leads */
    Claim led;
    uint64_t inquiry;

    Sitting *sitting;
    Claim sat;
    uint64_t sat_ms;
};

static int claim_compare(Claim a, Claim b) {
    return a.rank != b.rank ? (a.rank > b.rank) - (a.rank < b.rank)
                            : (a.hash > b.hash) - (a.hash < b.hash);
}

Renewal *renewal_new(void) {
    return mem_alloc(1, sizeof(Renewal));
}

static void stop_leading(Renewal *renewal) {
    shaping_free(renewal->shaping);
    renewal->shaping = NULL;
    renewal->inquiry = 0;
}

void renewal_leave(Renewal *renewal) {
    sitting_end(renewal->sitting);
    renewal->sitting = NULL;
}

void renewal_free(Renewal *renewal) {
    stop_leading(renewal);
    renewal_leave(renewal);
    recipe_free(renewal->recipe);
    cJSON_Delete(renewal->state);
    free(renewal);
}

/* The same at every agent, also for the edition of a fleet file. */
static uint64_t edition_mark(const Slot *slot) {
    return slot->edition.hash + slot->edition.rank + 1;
}

static uint64_t epoch_of(const Slot *slot) {
    return edition_mark(slot) + json_get_count(slot->renewal->state, "ended");
}

static bool is_about_edition(const Slot *slot) {
    return json_get_hash(slot->renewal->state, "edition") == edition_mark(slot);
}

/* "" if none runs. A claim for another edition is void. */
static const char *leader_of(const Slot *slot) {
    return is_about_edition(slot) ? json_get_text(slot->renewal->state, "leader") : "";
}

static char *key_of(const Slot *slot) {
    return mem_printf("renewal/%s", slot->name);
}

static void follow_edition(Slot *slot) {
    Renewal *renewal = slot->renewal;
    Error ignored;
    Wishes wishes = {0};
    recipe_free(renewal->recipe);
    renewal->demand = slot->demand + 1;
    renewal->recipe = edition_recipe(&slot->edition, slot->name, &ignored);
    renewal->renews = renewal->recipe && wishes_read(renewal->recipe, &wishes, &ignored) &&
                      (wishes.renews || recipe_is_bare(renewal->recipe));
    wishes_free(&wishes);
}

static void follow_state(const Agent *agent, const Slot *slot) {
    Renewal *renewal = slot->renewal;
    char *key = key_of(slot);
    Posting posting = board_find(agent->mesh, key);
    free(key);
    Claim posted = {posting.rank, posting.hash};
    if (claim_compare(posted, renewal->posted) == 0) {
        return;
    }
    Error ignored;
    cJSON_Delete(renewal->state);
    renewal->state = json_parse(posting.value, &ignored);
    renewal->posted = posted;
    uint64_t setbacks = u64_min(json_get_count(renewal->state, "setbacks"), MAX_PAUSE_DOUBLINGS);
    renewal->pause_until_ms =
        setbacks ? agent->core.now.monotonic_ms + ((uint64_t)FIRST_PAUSE_MS << setbacks) : 0;
}

static void follow_board(const Agent *agent, Slot *slot) {
    Renewal *renewal = slot->renewal;
    if (renewal->demand != slot->demand + 1) {
        follow_edition(slot);
    } else if (renewal->board_changes == board_changes(agent->mesh)) {
        return;
    }
    renewal->board_changes = board_changes(agent->mesh);
    renewal->has_newest = edition_find(agent->mesh, slot->name).hash == slot->edition.hash;
    follow_state(agent, slot);
    renewal->signs = (ShapingSigns){
        .rows_at_last =
            is_about_edition(slot) ? json_get_count(renewal->state, "rows_at_last") : 0};
    const Topology *topology = mesh_topology(agent->mesh);
    for (size_t i = 0; renewal->renews && i < topology->count; i++) {
        signs_add(agent->mesh, topology->members[i].id, renewal->recipe, epoch_of(slot),
                  &renewal->signs);
    }
    renewal->due = renewal->renews ? shaping_is_due(renewal->recipe, &renewal->signs) : NULL;
    if (renewal->shaping &&
        (claim_compare(renewal->posted, renewal->led) != 0 || !is_about_edition(slot))) {
        stop_leading(renewal);
    }
    int age = claim_compare(renewal->posted, renewal->sat);
    if (age > 0 || (age == 0 && !*leader_of(slot))) {
        renewal_leave(renewal);
    }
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
    char *key = key_of(slot);
    Buffer text = {0};
    json_print(state, false, &text);
    board_post(agent->mesh, key, slot->renewal->posted.rank + 1, buffer_slice(&text));
    buffer_free(&text);
    cJSON_Delete(state);
    free(key);
    follow_board(agent, slot);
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

void renewal_answer(Agent *agent, uint64_t inquiry, WireReader *reader) {
    char name[MODEL_NAME_SIZE];
    wire_get_text(reader, name, sizeof name);
    Claim claim = {.rank = wire_get_u64(reader)};
    claim.hash = wire_get_u64(reader);
    bool is_asked = wire_list_has(wire_get_slice(reader), agent->host.id);
    const Slot *slot = reader->failed ? NULL : models_find(agent, name);
    Renewal *renewal = slot ? slot->renewal : NULL;
    Buffer question = {0};
    Error ignored;
    if (renewal && is_asked && !agent->is_stopping && agent_accepts_rows(agent, &ignored) &&
        claim_compare(claim, renewal->sat) >= 0 && claim_compare(claim, renewal->posted) >= 0 &&
        gunzip(reader->rest, SHAPING_MAX_BYTES, &question, &ignored)) {
        if (!renewal->sitting || claim_compare(claim, renewal->sat) > 0) {
            renewal_leave(renewal);
            renewal->sitting = sitting_new(agent, slot->current.learner);
            renewal->sat = claim;
            renewal->sat_ms = agent->core.now.monotonic_ms;
        }
        sitting_answer(renewal->sitting, inquiry, buffer_slice(&question));
    } else {
        sitting_pass(agent, inquiry);
    }
    buffer_free(&question);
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
        signs_add(agent->mesh, id, renewal->recipe, 0, &present);
        if (answer.size && !shaping_take(renewal->shaping, id, answer, &error)) {
            core_notice(&agent->core, true, "left %s out of a renewal: %s", id, error.message);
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

static void advance_leader(Agent *agent, Slot *slot) {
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
    } else if (state == INQUIRY_LOST || shaping_advance(renewal->shaping)) {
        ask(agent, slot);
    } else {
        conclude(agent, slot);
    }
}

static bool is_settled(const Slot *slot) {
    return slot->current.learner && slot->demand == slot->met_demand;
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
        return is_settled(slot) && !is_any_running(agent) ? renewal->due : NULL;
    }
    mesh_survey(agent->mesh);
    size_t index = member_find(topology->members, topology->count, leader);
    bool is_lost = strcmp(leader, agent->host.id) == 0 || index == topology->count ||
                   !mesh_reaches(agent->mesh, index);
    return is_lost ? "the last renewal lost its leader" : NULL;
}

/* A leader may go before its claim has spread. A sitting for it would hold the log for good. */
static void drop_void_claim(const Agent *agent, const Slot *slot) {
    Renewal *renewal = slot->renewal;
    if (agent->core.now.monotonic_ms - renewal->sat_ms > ROUND_LIMIT_MS &&
        (claim_compare(renewal->sat, renewal->posted) > 0 ||
         (renewal->sitting && !*leader_of(slot)))) {
        renewal_leave(renewal);
        renewal->sat = renewal->posted;
    }
}

void renewal_advance(Agent *agent, Slot *slot) {
    Renewal *renewal = slot->renewal;
    if (agent->is_stopping) {
        stop_leading(renewal);
        renewal_leave(renewal);
        return;
    }
    follow_board(agent, slot);
    drop_void_claim(agent, slot);
    if (renewal->renews && is_settled(slot)) {
        signs_post(agent->mesh, agent->host.id, slot->current.learner, epoch_of(slot));
        follow_board(agent, slot);
    }
    const char *cause = renewal->shaping ? NULL : cause_to_lead(agent, slot);
    if (cause) {
        lead(agent, slot, renewal->recipe, cause);
    }
    if (renewal->shaping) {
        advance_leader(agent, slot);
    }
}

bool agent_renew(Agent *agent, const char *name, const cJSON *wishes, Instant now, Error *error) {
    agent->core.now = now;
    if (!models_require(agent, name, error) || !agent_accepts_rows(agent, error)) {
        return false;
    }
    Slot *slot = models_find(agent, name);
    follow_board(agent, slot);
    Recipe *present = edition_recipe(&slot->edition, slot->name, error);
    Recipe *wished = present ? wishes_apply(present, wishes, error) : NULL;
    bool is_sound = wished != NULL;
    if (is_sound) {
        lead(agent, slot, wished, "the owner asked for it");
        agent_settle(agent);
    }
    recipe_free(wished);
    recipe_free(present);
    return is_sound;
}

static const char *state_name(const Slot *slot) {
    const Renewal *renewal = slot->renewal;
    return *leader_of(slot)                                                 ? "running"
           : is_about_edition(slot) && json_get(renewal->state, "setbacks") ? "held_up"
           : renewal->due                                                   ? "due"
           : renewal->renews                                                ? "on"
                                                                            : "off";
}

cJSON *renewal_status(const Slot *slot) {
    const cJSON *state = slot->renewal->state;
    cJSON *status = cJSON_CreateObject();
    cJSON_AddStringToObject(status, "state", state_name(slot));
    json_add_count(status, "ended", json_get_count(state, "ended"));
    const cJSON *last = json_get(state, "last");
    json_set(status, "last", last ? cJSON_Duplicate(last, true) : cJSON_CreateNull());
    const cJSON *versions = json_get(state, "versions");
    json_set(status, "versions", versions ? cJSON_Duplicate(versions, true) : cJSON_CreateArray());
    return status;
}

void renewal_report(const Slot *slot, AgentReport *report) {
    const char *state = state_name(slot);
    if (!*report->change && (strcmp(state, "running") == 0 || strcmp(state, "due") == 0)) {
        snprintf(report->change, sizeof report->change, "is renewing the model with the fleet: %s",
                 *leader_of(slot) ? json_get_text(slot->renewal->state, "cause")
                                  : slot->renewal->due);
    }
}
