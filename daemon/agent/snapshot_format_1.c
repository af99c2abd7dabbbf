/* Snapshots of format 1, in which an agent and its one learner were the same thing. */
#include "daemon/agent/state.h"
#include "proto/wire/frame.h"

#include <math.h>

/* The owner's settings, under the model and method that the state was in fact learned with. */
static cJSON *recover_given(const cJSON *settings, const cJSON *model, const cJSON *learning) {
    cJSON *given = cJSON_CreateObject();
    const cJSON *written = json_get(settings, "learning");
    json_set(given, "model", cJSON_Duplicate(model, true));
    json_set(given, "learning",
             cJSON_IsObject(written) ? cJSON_Duplicate(written, true) : cJSON_CreateObject());
    json_set(json_get(given, "learning"), "method",
             cJSON_CreateString(json_get_text(learning, "method")));
    return given;
}

/* Under that format an absent method was exact. */
static void resume_rebuild(Agent *agent, Slot *slot, const cJSON *intent) {
    const cJSON *settings = json_get(intent, "fleet");
    cJSON *learning = cJSON_CreateObject();
    const char *method = json_get_text(json_get(settings, "learning"), "method");
    cJSON_AddStringToObject(learning, "method", *method ? method : METHOD_NAMES[METHOD_EXACT]);
    json_set(slot->edition.json, "given",
             recover_given(settings, json_get(settings, "model"), learning));
    cJSON_Delete(learning);
    const cJSON *exclude = json_get(intent, "exclude");
    if (cJSON_IsObject(exclude)) {
        /* fmax() and fmin() pass over an end that is absent. */
        TimeSpan span = {.from_s = fmax(json_get_number(exclude, "from"), -INFINITY),
                         .to_s = fmin(json_get_number(exclude, "to"), INFINITY)};
        rulings_add(&agent->rulings, (Ruling){.through = agent->last_committed, .leave_out = span});
    }
    slot->demand = 1;
}

/* Returns the topology in force, or NULL. */
static Topology *get_counts(Agent *agent, WireReader *reader, LearnerFormat1 *head) {
    uint64_t rows = 0;
    uint64_t *counts[] = {&head->incarnation,     &head->generation,   &head->take_over_sequence,
                          &agent->last_committed, &head->last_learned, &rows,
                          &head->rows_learned,    &head->rows_at_end,  &head->round,
                          &head->switch_round};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        *counts[i] = wire_get_u64(reader);
    }
    agent->incarnation = head->incarnation;
    Membership membership;
    bool is_dormant = false;
    bool *flags[] = {&is_dormant, &head->has_end, &head->is_established, &membership.has_joined,
                     &membership.is_retired};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        *flags[i] = wire_get_u8(reader) != 0;
    }
    membership.topology = wire_get_topology(reader, agent->host.fleet->topology);
    if (!membership.topology) {
        return NULL;
    }
    mesh_resume(agent->mesh, membership);
    topology_release(membership.topology);
    return wire_get_u8(reader) ? wire_get_topology(reader, agent_topology(agent))
                               : topology_retain(agent_topology(agent));
}

bool snapshot_decode_format_1(Agent *agent, WireReader *reader, const cJSON *manifest,
                              Error *error) {
    wire_get_u64(reader); /* the fingerprint, which follows from the model */
    cJSON *model = wire_get_json(reader);
    cJSON *learning = wire_get_json(reader);
    if (reader->failed) {
        cJSON_Delete(model);
        return snapshot_fail_damaged(error);
    }
    LearnerFormat1 head = {.has_kept_rows = cJSON_IsTrue(json_get(learning, "personal")),
                           .has_guard = cJSON_IsTrue(json_get(learning, "guard"))};
    Slot *slot =
        models_add(agent, DEFAULT_MODEL_NAME,
                   edition_seed(recover_given(json_get(manifest, "settings"), model, learning)));
    cJSON_Delete(model);
    cJSON_Delete(learning);
    Topology *in_force = get_counts(agent, reader, &head);
    head.in_force = in_force;
    answers_decode(&agent->answers, reader);
    if (reader->failed) {
        snapshot_fail_damaged(error);
    } else if ((head.recipe = edition_recipe(&slot->edition, slot->name, error))) {
        if (cJSON_IsObject(json_get(manifest, "rebuild"))) {
            resume_rebuild(agent, slot, json_get(manifest, "rebuild"));
        }
        models_compare_file(agent, slot);
        slot->current.learner = learner_decode_format_1(
            &agent->home, &head, edition_recipe(&slot->edition, slot->name, error), reader, error);
    }
    topology_release(in_force);
    return slot->current.learner != NULL;
}
