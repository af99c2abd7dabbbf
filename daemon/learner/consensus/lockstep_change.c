/* Changing the topology at one round everywhere, with no coordinator.
 *
 * An agent that hears of a newer topology pauses, saves, and gossips the round it paused at. With
 * every member's vote in, each goes on to their maximum, which no agent has passed, and saves
 * again. Once all have arrived there durably, no crash can need the old neighbours any more, and
 * the new topology is in force. Anyone who missed that hears it from a neighbour's frame. */
#include "daemon/learner/consensus/lockstep.h"

#include <stdlib.h>

enum { VOTE_BYTES = 16 };

void lockstep_restart_vote(Learner *learner) {
    Rounds *rounds = learner->learning;
    free(rounds->votes);
    rounds->votes = NULL;
    rounds->paused_at = 0;
    rounds->starved_since_ms = 0;
    rounds->vote_count++;
    if (mesh_topology(learner->mesh) != lockstep_topology(learner)) {
        rounds->votes = mem_alloc(lockstep_topology(learner)->count, sizeof(Vote));
        rounds->paused_at = learner->round;
        rounds->vote_ticket = core_draw_ticket(learner->core);
    }
}

uint64_t lockstep_limit(const Learner *learner) {
    const Rounds *rounds = learner->learning;
    if (!rounds->votes) {
        return MAX_ROUND;
    }
    uint64_t limit = 0;
    for (size_t i = 0; i < lockstep_topology(learner)->count; i++) {
        if (rounds->votes[i].paused_at == 0) {
            return 0;
        }
        limit = size_max(limit, rounds->votes[i].paused_at - 1);
    }
    return limit;
}

const char *lockstep_missing_voter(const Learner *learner) {
    const Rounds *rounds = learner->learning;
    uint64_t limit = lockstep_limit(learner);
    for (size_t i = 0; rounds->votes && i < lockstep_topology(learner)->count; i++) {
        if (rounds->votes[i].paused_at == 0 || rounds->votes[i].arrived_at <= limit) {
            return lockstep_topology(learner)->members[i].id;
        }
    }
    return NULL;
}

static void merge(Rounds *rounds, size_t member, Vote vote) {
    Vote *held = &rounds->votes[member];
    if (vote.paused_at > held->paused_at || vote.arrived_at > held->arrived_at) {
        held->paused_at = size_max(held->paused_at, vote.paused_at);
        held->arrived_at = size_max(held->arrived_at, vote.arrived_at);
        rounds->vote_count++;
    }
}

void lockstep_count_votes(Learner *learner) {
    Rounds *rounds = learner->learning;
    if (!rounds->votes || !core_is_durable(learner->core, rounds->vote_ticket)) {
        return;
    }
    size_t self = member_find(lockstep_topology(learner)->members,
                              lockstep_topology(learner)->count, learner->id);
    if (self < lockstep_topology(learner)->count) {
        merge(rounds, self, (Vote){rounds->paused_at + 1, learner->saved.durable_round + 1});
    }
    if (!lockstep_missing_voter(learner)) {
        uint64_t round = lockstep_limit(learner);
        rounds->is_established = true;
        lockstep_switch(learner, mesh_topology(learner->mesh), round);
    }
}

void lockstep_write_votes(const Learner *learner, Buffer *out) {
    const Rounds *rounds = learner->learning;
    size_t count = rounds->votes ? lockstep_topology(learner)->count : 0;
    wire_put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        wire_put_u64(out, rounds->votes[i].paused_at);
        wire_put_u64(out, rounds->votes[i].arrived_at);
    }
}

void lockstep_read_votes(Learner *learner, WireReader *reader, bool is_taken) {
    Rounds *rounds = learner->learning;
    size_t count = wire_get_count(reader, VOTE_BYTES);
    for (size_t i = 0; i < count; i++) {
        Vote vote = {.paused_at = wire_get_u64(reader)};
        vote.arrived_at = wire_get_u64(reader);
        reader->failed |= vote.paused_at > MAX_ROUND || vote.arrived_at > MAX_ROUND;
        if (is_taken && rounds->votes && count == lockstep_topology(learner)->count) {
            merge(rounds, i, vote);
        }
    }
}
