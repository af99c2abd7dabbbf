/* The owner's commands on models: add or change one, leave rows out, and remove one. */
#include "daemon/agent/state.h"
#include "daemon/learner/log_reader.h"

#include <stdlib.h>
#include <string.h>

static bool leaves_out(const Rebuild *rebuild) {
    return rebuild->leave_out.from_s < rebuild->leave_out.to_s;
}

static Ruling ruling_of(const Agent *agent, const Rebuild *rebuild) {
    return (Ruling){.through = agent->last_committed, .leave_out = rebuild->leave_out};
}

bool agent_check_rebuild(const Agent *agent, const Rebuild *rebuild, Error *error) {
    if (!models_find(agent, rebuild->recipe->name) && agent->slot_count == FLEET_MAX_MODELS) {
        return error_set(error, ERROR_TOO_LARGE, "a fleet has at most %d models", FLEET_MAX_MODELS);
    }
    return agent_check_recipe(rebuild->recipe, error) &&
           edition_check_size(rebuild->recipe, error) &&
           succession_keeps_forgetting(agent, rebuild->recipe, error) &&
           (!leaves_out(rebuild) || rulings_check_span(&agent->rulings, error));
}

bool agent_conflicts_with(const Agent *agent, const Recipe *recipe) {
    const Slot *slot = models_find(agent, recipe->name);
    Error ignored;
    Buffer why = {0};
    Recipe *given = slot ? edition_given(&slot->edition, slot->name, &ignored) : NULL;
    bool conflicts = slot && (!given || recipe_conflict(given, recipe, &why));
    recipe_free(given);
    buffer_free(&why);
    return conflicts;
}

bool agent_rebuild(Agent *agent, const Rebuild *rebuild, Instant now, Error *error) {
    agent->core.now = now;
    if (!agent_check_rebuild(agent, rebuild, error)) {
        return false;
    }
    const Recipe *recipe = rebuild->recipe;
    consent_give(agent, recipe);
    Slot *slot = models_find(agent, recipe->name);
    if (slot && rebuild->version == 0 && !agent_conflicts_with(agent, recipe)) {
        edition_amend(&slot->edition, recipe);
        succession_demand(agent, slot);
    } else if (!slot || rebuild->version == 0 || !edition_has_given(&slot->edition, recipe) ||
               edition_version(&slot->edition) < rebuild->version) {
        edition_publish(agent->mesh, recipe->name, slot ? &slot->edition : NULL, recipe,
                        rebuild->version);
    }
    if (leaves_out(rebuild)) {
        rulings_add(&agent->rulings, ruling_of(agent, rebuild));
        for (size_t i = 0; i < agent->slot_count; i++) {
            succession_demand(agent, agent->slots[i]);
        }
    }
    agent_settle(agent);
    return true;
}

bool agent_remove_model(Agent *agent, const char *name, Instant now, Error *error) {
    agent->core.now = now;
    const Slot *slot = models_find(agent, name);
    if (slot == agent->slots[0]) {
        return error_set(error, ERROR_CONFLICT, "the default model cannot be removed");
    }
    if (slot) {
        edition_publish(agent->mesh, name, &slot->edition, NULL, 0);
        agent_settle(agent);
    }
    return true;
}

struct Rehearsal {
    LogReader reader;
    ReadMemory memory;
    Rulings rulings;
    uint64_t last;
    Error failure;
};

Rehearsal *agent_rehearse(const Agent *agent, const Rebuild *rebuild, Error *error) {
    const Recipe *recipe = rebuild->recipe;
    const Slot *slot = models_find(agent, recipe->name);
    Recipe *in_force = slot && edition_has_given(&slot->edition, recipe)
                           ? edition_recipe(&slot->edition, slot->name, error)
                           : NULL;
    FeatureMap *map = parse_map_new(&(in_force ? in_force : recipe)->model, error);
    recipe_free(in_force);
    if (!map) {
        return NULL;
    }
    const LogSource *log = agent->host.log;
    Rehearsal *rehearsal = mem_alloc(1, sizeof *rehearsal);
    *rehearsal = (Rehearsal){
        .reader = {log, map, .rulings = &rehearsal->rulings, .memory = &rehearsal->memory,
                   .cursor = log_cursor_at(u64_max(log->hold(log->context), agent->first_record))},
        .memory = read_memory_new(features_spec(map)),
        .rulings = rulings_copy(&agent->rulings),
        .last = agent->last_committed,
    };
    if (leaves_out(rebuild)) {
        rulings_add(&rehearsal->rulings, ruling_of(agent, rebuild));
    }
    return rehearsal;
}

bool rehearsal_run(Rehearsal *rehearsal) {
    LogReader *reader = &rehearsal->reader;
    return reader->cursor.sequence <= rehearsal->last &&
           log_reader_next_batch(reader, rehearsal->last, NULL, NULL, &rehearsal->failure);
}

cJSON *rehearsal_finish(Rehearsal *rehearsal, Error *error) {
    LogReader *reader = &rehearsal->reader;
    *error = rehearsal->failure;
    cJSON *outcome = error->kind == ERROR_NONE ? log_reader_describe(reader) : NULL;
    reader->log->release(reader->log->context);
    features_release(reader->map);
    row_counts_free(&reader->counts);
    read_memory_free(&rehearsal->memory);
    rulings_free(&rehearsal->rulings);
    free(rehearsal);
    return outcome;
}
