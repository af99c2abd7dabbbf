/* The topology that lockstep's rounds run under, which may lag behind the mesh's while the agents
 * vote on a round for the switch. An agent that missed a switch hears of it from a neighbour. */
#include "daemon/learner/consensus/lockstep.h"

void lockstep_switch(Learner *learner, Topology *topology, uint64_t round) {
    Rounds *rounds = learner->learning;
    Topology *newest = mesh_topology(learner->mesh);
    channel_pin(&learner->channel, topology_compare(topology, newest) == 0 ? newest : topology);
    rounds->switch_round = round;
    rounds->switch_ticket = core_draw_ticket(learner->core);
    lockstep_on_switch(learner);
}

/* No fleet has run rounds under a seed that gives way despite its hash, so none votes on it. */
void lockstep_on_topology(Learner *learner, bool is_forward) {
    if (is_forward && !learner->is_dormant) {
        lockstep_restart_vote(learner);
    } else {
        lockstep_switch(learner, mesh_topology(learner->mesh), 0);
    }
}

void lockstep_inherit(Learner *successor, const Learner *old) {
    Topology *topology = old ? lockstep_topology(old) : mesh_topology(successor->mesh);
    ((Rounds *)successor->learning)->is_established =
        old ? ((const Rounds *)old->learning)->is_established : topology->version > 1;
    lockstep_switch(successor, topology, 0);
}

void lockstep_encode_topology(const Learner *learner, Buffer *out) {
    const Rounds *rounds = learner->learning;
    wire_put_topology(out, lockstep_topology(learner));
    wire_put_u64(out, rounds->switch_round);
    wire_put_u8(out, rounds->is_established);
}

void lockstep_decode_topology(Learner *learner, WireReader *reader) {
    Rounds *rounds = learner->learning;
    Topology *topology = wire_get_topology(reader, mesh_topology(learner->mesh));
    if (topology) {
        channel_pin(&learner->channel, topology);
    }
    topology_release(topology);
    rounds->switch_round = wire_get_u64(reader);
    rounds->is_established = wire_get_u8(reader) != 0;
}

/* An agent that lost its disk starts from its fleet file. However that file's hash compares, the
 * topology under which the fleet has run rounds must win. */
static int compare_with_own(const Learner *learner, const TopologyNote *note) {
    int order = topology_note_compare(note, lockstep_topology(learner));
    if (order != 0 && note->is_shared != ((const Rounds *)learner->learning)->is_established) {
        return note->is_shared ? 1 : -1;
    }
    return order;
}

/* A switch that a crash could undo must not be announced. */
static bool may_announce(const Learner *learner) {
    return core_is_durable(learner->core, ((const Rounds *)learner->learning)->switch_ticket);
}

static bool is_behind(const Learner *learner, const RoundsLink *link) {
    return link->topology.theirs.version && compare_with_own(learner, &link->topology.theirs) < 0;
}

bool lockstep_has_topology_news(const Learner *learner, const RoundsLink *link) {
    const Rounds *rounds = learner->learning;
    return may_announce(learner) &&
           (link->topology.told_ticket != rounds->switch_ticket + 1 || is_behind(learner, link));
}

bool lockstep_is_in_step(const Learner *learner, const RoundsLink *link) {
    return may_announce(learner) &&
           topology_note_compare(&link->topology.theirs, lockstep_topology(learner)) == 0;
}

void lockstep_write_heading(const Learner *learner, RoundsLink *link, Buffer *out) {
    const Rounds *rounds = learner->learning;
    Buffer storage = {0};
    TopologyNote note = {.encoded = slice_of("")};
    if (may_announce(learner)) {
        note = topology_note_of(lockstep_topology(learner), rounds->is_established,
                                is_behind(learner, link) ? &storage : NULL);
        link->topology.told_ticket = rounds->switch_ticket + 1;
    }
    topology_note_encode(&note, out);
    wire_put_u64(out, rounds->switch_round);
    wire_put_u64(out, mesh_topology(learner->mesh)->version);
    wire_put_u64(out, mesh_topology(learner->mesh)->hash);
    buffer_free(&storage);
}

Heading lockstep_read_heading(WireReader *reader) {
    Heading heading = {.in_force = topology_note_decode(reader)};
    heading.switch_round = wire_get_u64(reader);
    heading.newest_version = wire_get_u64(reader);
    heading.newest_hash = wire_get_u64(reader);
    reader->failed |= heading.switch_round > MAX_ROUND;
    return heading;
}

bool lockstep_take_heading(Learner *learner, RoundsLink *link, const Heading *heading,
                           Error *error) {
    const TopologyNote *note = &heading->in_force;
    link->topology.theirs = (TopologyNote){note->version, note->hash, note->is_shared, {0}};
    if (note->encoded.size == 0 || compare_with_own(learner, note) <= 0 ||
        topology_note_compare(note, mesh_topology(learner->mesh)) > 0) {
        return true;
    }
    Topology *topology = topology_note_open(note, error);
    if (!topology) {
        return false;
    }
    ((Rounds *)learner->learning)->is_established = note->is_shared;
    lockstep_switch(learner, topology, heading->switch_round);
    topology_release(topology);
    return true;
}
