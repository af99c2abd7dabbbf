/* An agent's whole state as bytes: a label, the common state, then the learner's. */
#include "daemon/agent/state.h"
#include "proto/features/spec_json.h"
#include "proto/fit/learning_json.h"

#include <inttypes.h>
#include <string.h>

static const uint32_t MAGIC = 0x4e53464d; /* "MFSN" */
enum { SNAPSHOT_VERSION = 1 };

static void put_json(Buffer *out, cJSON *json) {
    Buffer text = {0};
    json_print(json, false, &text);
    wire_put_slice(out, buffer_slice(&text));
    buffer_free(&text);
    cJSON_Delete(json);
}

void snapshot_write_label(const Agent *agent, Buffer *out) {
    wire_put_u32(out, MAGIC);
    wire_put_u32(out, SNAPSHOT_VERSION);
    wire_put_text(out, agent->id);
    wire_put_u64(out, agent->fleet->recipe->fingerprint);
    put_json(out, spec_to_json(&agent->fleet->recipe->model));
    put_json(out, learning_to_json(agent_settings(agent)));
}

static void put_topology(Buffer *out, const Topology *topology) {
    Buffer encoded = {0};
    topology_encode(topology, &encoded);
    wire_put_slice(out, buffer_slice(&encoded));
    buffer_free(&encoded);
}

void snapshot_encode(const Agent *agent, Buffer *out) {
    buffer_append(out, agent->label.data, agent->label.size);
    const uint64_t counts[] = {
        agent->incarnation,     agent->generation,   agent->take_over_sequence,
        agent->last_committed,  agent->last_learned, agent->rows,
        agent->rows_learned,    agent->rows_at_end,  agent->round,
        agent->changeover.round};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        wire_put_u64(out, counts[i]);
    }
    const bool flags[] = {agent->is_dormant, agent->has_end, agent->changeover.is_established,
                          agent->has_joined, agent->is_retired};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        wire_put_u8(out, flags[i]);
    }
    put_topology(out, agent->topology);
    wire_put_u8(out, agent->in_force != agent->topology);
    if (agent->in_force != agent->topology) {
        put_topology(out, agent->in_force);
    }
    answers_encode(&agent->answers, out);
    recent_map_encode(&agent->streams, out);
    origins_encode(&agent->forgotten, out);
    running_error_encode(&agent->error, out);
    agent->learner->encode(agent, out);
    if (agent_settings(agent)->personal) {
        kept_rows_encode(agent->own_sums->kept, out);
    }
    if (agent_settings(agent)->guard) {
        guard_encode(agent->own_sums->guard, out);
    }
}

/* Whose state a snapshot is, and the `model` and `learning` objects it was made under. */
typedef struct {
    char id[AGENT_ID_SIZE];
    uint64_t fingerprint;
    cJSON *model;
    cJSON *learning;
} SnapshotLabel;

static bool fail_damaged(Error *error) {
    return error_set(error, ERROR_MALFORMED, "the snapshot is damaged or cut short");
}

static void free_label(SnapshotLabel *label) {
    cJSON_Delete(label->model);
    cJSON_Delete(label->learning);
    label->model = label->learning = NULL;
}

static bool read_label(WireReader *reader, SnapshotLabel *label, Error *error) {
    *label = (SnapshotLabel){0};
    if (wire_get_u32(reader) != MAGIC) {
        return error_set(error, ERROR_MALFORMED, "this is not a snapshot of a meshfit agent");
    }
    uint32_t version = wire_get_u32(reader);
    if (!reader->failed && version != SNAPSHOT_VERSION) {
        return error_set(error, ERROR_MALFORMED,
                         "the snapshot has format %" PRIu32 "; this release reads %d", version,
                         SNAPSHOT_VERSION);
    }
    wire_get_text(reader, label->id, sizeof label->id);
    label->fingerprint = wire_get_u64(reader);
    label->model = json_parse(wire_get_slice(reader), error);
    label->learning = json_parse(wire_get_slice(reader), error);
    if (reader->failed || !label->model || !label->learning || !member_id_check(label->id, error)) {
        free_label(label);
        return fail_damaged(error);
    }
    return true;
}

static void describe_model(const SnapshotLabel *label, const Fleet *fleet, Buffer *out) {
    Error error;
    JsonNode node = json_root(label->model, "model", &error);
    ModelSpec stored = {0};
    spec_read(node, &stored);
    if (json_ok(node)) {
        buffer_append_text(out, ": ");
        spec_describe_difference(&stored, &fleet->recipe->model, out);
    }
    spec_free(&stored);
}

static bool check_label(const SnapshotLabel *label, const Fleet *fleet, const char *id,
                        Error *error) {
    if (strcmp(label->id, id) != 0) {
        return error_set(error, ERROR_CONFLICT, "the state belongs to agent %s, not to %s",
                         label->id, id);
    }
    JsonNode node = json_root(label->learning, "learning", error);
    Learning learning = learning_read(node);
    if (!json_ok(node)) {
        return fail_damaged(error);
    }
    Terms stored = terms_of(label->fingerprint, &learning);
    Terms wanted = terms_of(fleet->recipe->fingerprint, &fleet->recipe->learning);
    Error difference;
    if (terms_match(&stored, &wanted, &difference)) {
        return true;
    }
    Buffer details = {0};
    if (label->fingerprint != fleet->recipe->fingerprint) {
        describe_model(label, fleet, &details);
    }
    error_format(error, ERROR_CONFLICT,
                 "the state does not fit the fleet file: %s%.350s. Nothing was changed. Start the "
                 "agent with the fleet file it had, then run `meshfit rebuild -c %s`",
                 difference.message, buffer_slice(&details).data, fleet->path);
    buffer_free(&details);
    return false;
}

/* Shares the fleet file's copy where it can: the weights of a large fleet take megabytes. */
static Topology *get_topology(const Agent *agent, WireReader *reader) {
    Error ignored;
    Topology *topology = topology_decode(wire_get_slice(reader), &ignored);
    reader->failed |= !topology;
    if (!topology || topology_compare(topology, agent->fleet->topology) == 0) {
        topology_release(topology);
        return topology_retain(agent->fleet->topology);
    }
    return topology;
}

static void get_state(Agent *agent, WireReader *reader) {
    uint64_t *counts[] = {&agent->incarnation,     &agent->generation,   &agent->take_over_sequence,
                          &agent->last_committed,  &agent->last_learned, &agent->rows,
                          &agent->rows_learned,    &agent->rows_at_end,  &agent->round,
                          &agent->changeover.round};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        *counts[i] = wire_get_u64(reader);
    }
    bool *flags[] = {&agent->is_dormant, &agent->has_end, &agent->changeover.is_established,
                     &agent->has_joined, &agent->is_retired};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        *flags[i] = wire_get_u8(reader) != 0;
    }
    agent->topology = get_topology(agent, reader);
    agent->in_force =
        wire_get_u8(reader) ? get_topology(agent, reader) : topology_retain(agent->topology);
    answers_decode(&agent->answers, reader);
    recent_map_decode(&agent->streams, reader);
    agent->forgotten = origins_decode(reader);
    running_error_decode(&agent->error, reader);
    reader->failed |= agent->last_learned > agent->last_committed ||
                      agent->rows_learned > agent->rows || agent->rows_at_end > agent->rows ||
                      agent->round > MAX_ROUND ||
                      (agent->in_force != agent->topology && !agent->learner->on_topology);
    if (!reader->failed) {
        agent->learner->decode(agent, reader);
    }
}

/* learning.personal may have been turned on or off since. */
static void get_kept_rows(Agent *agent, WireReader *reader) {
    KeptRows *kept = kept_rows_new(features_spec(agent->map), agent_settings(agent)->half_life);
    kept_rows_decode(agent_settings(agent)->personal ? agent->own_sums->kept : kept, reader);
    kept_rows_free(kept);
}

/* So may learning.guard. */
static void get_guard(Agent *agent, WireReader *reader) {
    Guard *unused = guard_new(agent->map);
    guard_decode(agent_settings(agent)->guard ? agent->own_sums->guard : unused, reader);
    guard_free(unused);
}

Agent *agent_restore(const Fleet *fleet, const FeatureMap *map, const char *id, Slice snapshot,
                     Instant now, Error *error) {
    WireReader reader = {.rest = snapshot};
    SnapshotLabel label;
    bool fits = read_label(&reader, &label, error) && check_label(&label, fleet, id, error);
    bool has_kept_rows = cJSON_IsTrue(json_get(label.learning, "personal"));
    bool has_guard = cJSON_IsTrue(json_get(label.learning, "guard"));
    free_label(&label);
    Agent *agent = fits ? agent_create(fleet, map, id, now, error) : NULL;
    if (!agent) {
        return NULL;
    }
    get_state(agent, &reader);
    if (has_kept_rows) {
        get_kept_rows(agent, &reader);
    }
    if (has_guard) {
        get_guard(agent, &reader);
    }
    if (!wire_finished(&reader)) {
        agent_free(agent);
        fail_damaged(error);
        return NULL;
    }
    agent->is_replaying = true;
    agent->last_delivered = agent->last_learned;
    agent->saver.rows_saved = agent->rows_learned;
    agent->saver.records_saved = agent->last_learned;
    agent->saver.durable_round = agent->round;
    agent->saver.last_bytes = snapshot.size;
    membership_compare_file(agent);
    personal_fitter_fit_now(agent);
    agent_start(agent);
    return agent;
}
