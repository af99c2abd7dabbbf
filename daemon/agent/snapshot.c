/* An agent's whole state as bytes: whose it is, the mesh's, the log's, then each model's. */
#include "daemon/agent/state.h"
#include "proto/wire/frame.h"

#include <inttypes.h>
#include <string.h>

static const uint32_t MAGIC = 0x4e53464d; /* "MFSN" */
enum { SNAPSHOT_VERSION = 2 };

static void put_slot(const Slot *slot, Buffer *out) {
    wire_put_text(out, slot->name);
    wire_put_json(out, slot->edition.json);
    wire_put_u64(out, slot->edition.rank);
    wire_put_u64(out, slot->edition.hash);
    wire_put_u64(out, slot->file_hash);
    wire_put_u8(out, slot->demand != slot->met_demand);
    wire_put_slice(out, buffer_slice(&slot->current.staged));
    wire_put_slice(out, buffer_slice(&slot->outgoing.staged));
}

void snapshot_encode(const Agent *agent, Buffer *out) {
    Membership membership = mesh_membership(agent->mesh);
    wire_put_u32(out, MAGIC);
    wire_put_u32(out, SNAPSHOT_VERSION);
    wire_put_text(out, agent->host.id);
    wire_put_u64(out, agent->incarnation);
    wire_put_topology(out, membership.topology);
    wire_put_u8(out, membership.has_joined);
    wire_put_u8(out, membership.is_retired);
    board_encode(agent->mesh, out);
    wire_put_u64(out, agent->first_record);
    wire_put_u64(out, agent->last_committed);
    answers_encode(&agent->answers, out);
    rulings_encode(&agent->rulings, out);
    wire_put_u32(out, (uint32_t)agent->slot_count);
    for (size_t i = 0; i < agent->slot_count; i++) {
        put_slot(agent->slots[i], out);
    }
}

bool snapshot_fail_damaged(Error *error) {
    return error_set(error, ERROR_MALFORMED, "the snapshot is damaged or cut short");
}

static bool get_seat(Agent *agent, const Slot *slot, Slice part, Seat *seat, Error *error) {
    Error ignored;
    if (part.size) {
        seat->learner =
            learner_decode(&agent->home, slot->name,
                           edition_recipe(&slot->edition, slot->name, &ignored), part, error);
    }
    return part.size == 0 || seat->learner;
}

static bool get_slot(Agent *agent, WireReader *reader, Error *error) {
    char name[MODEL_NAME_SIZE];
    wire_get_text(reader, name, sizeof name);
    Edition edition = {.json = wire_get_json(reader)};
    edition.rank = wire_get_u64(reader);
    edition.hash = wire_get_u64(reader);
    Slot *slot = models_add(agent, name, edition);
    if (!slot || reader->failed) {
        return snapshot_fail_damaged(error);
    }
    slot->file_hash = wire_get_u64(reader);
    slot->demand = wire_get_u8(reader);
    Slice current = wire_get_slice(reader);
    Slice outgoing = wire_get_slice(reader);
    if (current.size == 0 && (outgoing.size || agent->slot_count == 1 || slot->demand == 0)) {
        return snapshot_fail_damaged(error);
    }
    models_compare_file(agent, slot);
    return get_seat(agent, slot, current, &slot->current, error) &&
           get_seat(agent, slot, outgoing, &slot->outgoing, error);
}

static bool get_state(Agent *agent, WireReader *reader, Error *error) {
    agent->incarnation = wire_get_u64(reader);
    Membership membership = {.topology = wire_get_topology(reader, agent->host.fleet->topology)};
    membership.has_joined = wire_get_u8(reader) != 0;
    membership.is_retired = wire_get_u8(reader) != 0;
    if (!membership.topology) {
        return snapshot_fail_damaged(error);
    }
    mesh_resume(agent->mesh, membership);
    topology_release(membership.topology);
    board_decode(agent->mesh, reader);
    agent->first_record = wire_get_u64(reader);
    agent->last_committed = wire_get_u64(reader);
    answers_decode(&agent->answers, reader);
    agent->rulings = rulings_decode(reader);
    for (size_t count = wire_get_count(reader, 1); count > 0; count--) {
        if (!get_slot(agent, reader, error)) {
            return false;
        }
    }
    return (wire_finished(reader) && agent->slot_count > 0 && agent->first_record > 0) ||
           snapshot_fail_damaged(error);
}

static bool check_label(WireReader *reader, const char *id, uint32_t *version, Error *error) {
    if (wire_get_u32(reader) != MAGIC) {
        return error_set(error, ERROR_MALFORMED, "this is not a snapshot of a meshfit agent");
    }
    *version = wire_get_u32(reader);
    if (!reader->failed && (*version == 0 || *version > SNAPSHOT_VERSION)) {
        return error_set(error, ERROR_MALFORMED,
                         "the snapshot has format %" PRIu32 "; this release reads up to %d",
                         *version, SNAPSHOT_VERSION);
    }
    char owner[AGENT_ID_SIZE];
    wire_get_id(reader, owner);
    return reader->failed ? snapshot_fail_damaged(error)
                          : strcmp(owner, id) == 0 ||
                                error_set(error, ERROR_CONFLICT,
                                          "the state belongs to agent %s, not to %s", owner, id);
}

Agent *agent_restore(const AgentHost *host, Slice snapshot, const cJSON *manifest, Instant now,
                     Error *error) {
    WireReader reader = {.rest = snapshot};
    uint32_t version = 0;
    if (!check_label(&reader, host->id, &version, error)) {
        return NULL;
    }
    Agent *agent = agent_create(host, wire_hash(snapshot), now);
    if (!(version == 1 ? snapshot_decode_format_1(agent, &reader, manifest, error)
                       : get_state(agent, &reader, error))) {
        agent_free(agent);
        return NULL;
    }
    return agent;
}

void agent_replay(Agent *agent, const LogRecord *record) {
    if (record->sequence > agent->last_committed) {
        agent_note_record(agent, record);
    }
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        if (record->sequence == learner_progression(seat->learner).last_read + 1) {
            learner_commit(seat->learner, record, NULL);
        }
    }
}

void agent_resume(Agent *agent, Instant now) {
    agent->core.now = now;
    agent->core.is_dirty = false;
    for (size_t i = 0; i < agent->slot_count; i++) {
        const Slot *slot = agent->slots[i];
        if (slot->current.learner) {
            learner_resume(slot->current.learner, true);
        }
        if (slot->outgoing.learner) {
            learner_resume(slot->outgoing.learner, false);
        }
    }
    models_seed(agent);
    agent_settle(agent);
}
