/* Which models an agent has, and the edition of each that it follows. */
#include "daemon/agent/state.h"
#include "proto/base/names.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Slot *models_find(const Agent *agent, const char *name) {
    for (size_t i = 0; i < agent->slot_count; i++) {
        if (!name || strcmp(agent->slots[i]->name, name) == 0) {
            return agent->slots[i];
        }
    }
    return NULL;
}

Slot *models_add(Agent *agent, const char *name, Edition edition) {
    if (agent->slot_count == FLEET_MAX_MODELS) {
        cJSON_Delete(edition.json);
        return NULL;
    }
    Slot *slot = agent->slots[agent->slot_count++] = mem_alloc(1, sizeof *slot);
    snprintf(slot->name, sizeof slot->name, "%s", name);
    slot->edition = edition;
    slot->renewal = renewal_new();
    slot->recent_rows = cJSON_CreateArray();
    return slot;
}

static void slot_free(Slot *slot) {
    renewal_free(slot->renewal);
    learner_retire(slot->successor);
    seat_clear(&slot->current);
    seat_clear(&slot->outgoing);
    cJSON_Delete(slot->edition.json);
    cJSON_Delete(slot->outcome);
    cJSON_Delete(slot->recent_rows);
    row_counts_free(&slot->counts);
    stall_free(&slot->stall);
    free(slot);
}

void models_free(Agent *agent) {
    while (agent->slot_count) {
        slot_free(agent->slots[--agent->slot_count]);
    }
}

static void remove_slot(Agent *agent, Slot *slot) {
    core_notice(&agent->core, false, "removed the model %s", slot->name);
    size_t kept = 0;
    for (size_t i = 0; i < agent->slot_count; i++) {
        if (agent->slots[i] != slot) {
            agent->slots[kept++] = agent->slots[i];
        }
    }
    agent->slot_count = kept;
    slot_free(slot);
    core_draw_ticket(&agent->core);
}

static uint64_t hash_document(const Recipe *recipe) {
    Buffer text = {0};
    json_print(recipe->document, false, &text);
    uint64_t hash = wire_hash(buffer_slice(&text));
    buffer_free(&text);
    return hash;
}

void models_seed(Agent *agent) {
    const Fleet *fleet = agent->host.fleet;
    for (size_t i = 0; i < fleet->recipe_count; i++) {
        const Recipe *recipe = fleet->recipes[i];
        if (models_find(agent, recipe->name) || edition_find(agent->mesh, recipe->name).rank) {
            continue;
        }
        Slot *slot = models_add(agent, recipe->name, edition_seed(recipe_to_lasting_json(recipe)));
        if (slot) {
            slot->file_hash = hash_document(recipe);
            succession_demand(agent, slot);
        }
    }
}

static void fill_in(cJSON *document, const cJSON *stored, const char *section, const char *key) {
    const cJSON *value = json_get(json_get(stored, section), key);
    if (!cJSON_IsObject(json_get(document, section))) {
        json_set(document, section, cJSON_CreateObject());
    }
    if (value && !json_get(json_get(document, section), key)) {
        json_set(json_get(document, section), key, cJSON_Duplicate(value, true));
    }
}

/* Where the file names no method or features, it does not ask for others than the state has. */
static Recipe *read_over(const Recipe *file, const Recipe *given, Error *error) {
    cJSON *document = cJSON_Duplicate(file->document, true);
    fill_in(document, given->document, "learning", "method");
    fill_in(document, given->document, "model", "features");
    Recipe *recipe = recipe_from_json(document, file->name, error);
    cJSON_Delete(document);
    return recipe;
}

/* A file that has not changed since the last start says nothing new, though the fleet may have. */
void models_compare_file(Agent *agent, Slot *slot) {
    const Recipe *file = fleet_find_recipe(agent->host.fleet, slot->name);
    if (!file || hash_document(file) == slot->file_hash) {
        return;
    }
    Error error;
    Buffer why = {0};
    Recipe *given = edition_given(&slot->edition, slot->name, &error);
    Recipe *wanted = given ? read_over(file, given, &error) : NULL;
    if (wanted && !recipe_conflict(given, wanted, &why)) {
        edition_amend(&slot->edition, wanted);
        slot->file_hash = hash_document(file);
        core_draw_ticket(&agent->core);
    } else {
        snprintf(slot->mismatch, sizeof slot->mismatch,
                 "its state has another fingerprint or method than the fleet file (%.170s), and "
                 "stays in force until `meshfit rebuild`",
                 wanted ? buffer_slice(&why).data : error.message);
        core_notice(&agent->core, true, "model %s: %s", slot->name, slot->mismatch);
    }
    buffer_free(&why);
    recipe_free(wanted);
    recipe_free(given);
}

static void adopt(Agent *agent, Slot *slot, const char *name, Edition edition) {
    core_notice(&agent->core, false, "adopted version %" PRIu64 " of the model %s",
                edition_version(&edition), name);
    if (slot) {
        edition_keep_settings(&edition, &slot->edition, name);
        cJSON_Delete(slot->edition.json);
        slot->edition = edition;
    } else if (!(slot = models_add(agent, name, edition))) {
        core_notice(&agent->core, true, "it has no room for the model %s: the limit is %d", name,
                    FLEET_MAX_MODELS);
        return;
    }
    const Recipe *file = fleet_find_recipe(agent->host.fleet, name);
    if (file && (!edition_is_renewal(&edition) || edition_has_given(&edition, file))) {
        slot->file_hash = hash_document(file);
        slot->mismatch[0] = '\0';
    }
    succession_demand(agent, slot);
}

typedef struct {
    Agent *agent;
    NameList removed;
} Following;

static void follow(void *context, const Posting *posting) {
    Following *following = context;
    Agent *agent = following->agent;
    const char *name = edition_name(posting);
    Slot *slot = name ? models_find(agent, name) : NULL;
    if (!name ||
        (slot && slot->edition.rank == posting->rank && slot->edition.hash == posting->hash)) {
        return;
    }
    Edition edition;
    Error error;
    if (!edition_open(posting, &edition, &error)) {
        core_notice(&agent->core, true, "ignored a version of the model %s: %s", name,
                    error.message);
    } else if (edition_is_removal(&edition)) {
        cJSON_Delete(edition.json);
        if (slot && slot != agent->slots[0]) {
            name_list_add(&following->removed, name);
            remove_slot(agent, slot);
        }
    } else if (consent_covers(agent, name, &edition)) {
        adopt(agent, slot, name, edition);
    } else {
        cJSON_Delete(edition.json);
    }
}

void models_follow_board(Agent *agent) {
    Following following = {.agent = agent};
    board_visit(agent->mesh, agent->board_changes, follow, &following);
    for (size_t i = 0; i < following.removed.count; i++) {
        edition_clear_notes(agent->mesh, following.removed.items[i]);
    }
    name_list_free(&following.removed);
    agent->board_changes = board_changes(agent->mesh);
}

const char *agent_model_name(const Agent *agent, size_t index) {
    return index < agent->slot_count ? agent->slots[index]->name : NULL;
}

const Slot *models_require(const Agent *agent, const char *name, Error *error) {
    const Slot *slot = models_find(agent, name);
    if (!slot) {
        Buffer names = {0};
        for (size_t i = 0; i < agent->slot_count; i++) {
            buffer_printf(&names, "%s%s", i ? ", " : "", agent->slots[i]->name);
        }
        error_format(
            error, ERROR_NOT_FOUND,
            "agent %s has no model \"%.64s\"; it has %s. `meshfit apply` publishes a new one",
            agent->host.id, name, buffer_slice(&names).data);
        buffer_free(&names);
    } else if (!slot->current.learner && !slot->successor) {
        error_format(error, ERROR_CONFLICT, "agent %s cannot learn the model %s: %s",
                     agent->host.id, slot->name, slot->failure.message);
        slot = NULL;
    }
    return slot;
}

const Learner *agent_learner(const Agent *agent, const char *name, Error *error) {
    const Slot *slot = models_require(agent, name, error);
    if (slot && !slot->current.learner) {
        error_format(error, ERROR_UNAVAILABLE, "the model %s is still reading the kept rows",
                     slot->name);
    }
    return slot ? slot->current.learner : NULL;
}

const Learner *agent_serving(const Agent *agent, const char *name, Error *error) {
    return agent_learner(agent, name, error) ? slot_serving(models_find(agent, name)) : NULL;
}

cJSON *agent_recipe(const Agent *agent, const char *name, Error *error) {
    const Slot *slot = models_require(agent, name, error);
    Recipe *recipe = slot ? edition_recipe(&slot->edition, slot->name, error) : NULL;
    cJSON *json = recipe ? recipe_to_lasting_json(recipe) : NULL;
    if (json) {
        json_add_count(json, "version", edition_version(&slot->edition));
    }
    recipe_free(recipe);
    return json;
}
