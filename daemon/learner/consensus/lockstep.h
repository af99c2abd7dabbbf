/* Lockstep consensus: the fleet computes the recursion round by round, through crashes.
 *
 * A round begins when the agent takes its batch and makes its message, and completes when every
 * neighbour's message is there. No round waits for the disk. After a crash the agent computes the
 * same rounds again from its last snapshot: its batches follow from the log, and its neighbours
 * keep their messages until it has durably passed them. */
#pragma once

#include "daemon/learner/consensus/iterate.h"
#include "proto/wire/frame.h"

/* One member's part in a change of topology. Each is a round plus one, or 0 while unknown. */
typedef struct {
    uint64_t paused_at;  /* when it heard of the change */
    uint64_t arrived_at; /* durably, since */
} Vote;

typedef struct {
    Iterate iterate;
    size_t message_bytes;
    size_t window; /* the most messages that the outbox keeps */
    bool has_begun;
    size_t batch_rows;  /* taken for this round, and not in the estimate until it completes */
    double *correction; /* this round's step on the batch */
    double *next;       /* scratch */
    bool is_restless;   /* the last round moved the estimate */
    Buffer outbox;      /* own messages, up to this round's once it has begun */

    /* Nothing in the log says how many rounds went by without rows. So the agent first promises,
     * durably, to take only empty batches before round `lease`. */
    uint64_t lease;
    uint64_t lease_floor; /* an earlier run may have sent empty rounds up to here */
    uint64_t lease_ticket;

    /* The rounds run under the topology that the channel is pinned to. */
    uint64_t switch_round;  /* the first under it */
    uint64_t switch_ticket; /* peers are not told of it until this is durable */
    bool is_established;    /* it is more than a fleet file's word */

    Vote *votes;         /* one for each member in force; NULL unless the topology is changing */
    uint64_t vote_count; /* changes to them, counted from 1 */
    uint64_t paused_at;  /* this agent's vote, which is shared once its ticket is durable */
    uint64_t vote_ticket;
    uint64_t starved_since_ms; /* without a batch during the change; 0 otherwise */
} Rounds;

/* What each end has last said of the topology of its rounds. It outlasts a switch. */
typedef struct {
    TopologyNote theirs;
    uint64_t told_ticket; /* our switch_ticket, plus one */
} TopologyLink;

typedef struct {
    TopologyLink topology;
    Buffer inbox;   /* its messages, from the agent's own round on */
    bool has_heard; /* the next three are known */
    uint64_t produced;
    uint64_t durable;
    uint64_t need;
    uint64_t floor; /* it lost its past, so it starts at this round */
    uint64_t told_produced;
    uint64_t told_durable;
    uint64_t told_votes;
    uint64_t pulled_need; /* what our request under way asks for, plus one; or 0 */
} RoundsLink;

static inline Topology *lockstep_topology(const Learner *learner) {
    return channel_topology(&learner->channel);
}

/* The first round whose message the agent has not made yet. */
static inline uint64_t lockstep_produced(const Learner *learner) {
    return learner->round + ((const Rounds *)learner->learning)->has_begun;
}

static inline uint64_t lockstep_oldest(const Learner *learner) {
    const Rounds *rounds = learner->learning;
    return lockstep_produced(learner) - rounds->outbox.size / rounds->message_bytes;
}

/* lockstep.c */

/* Drops what was meant for rounds under the topology before. */
void lockstep_on_switch(Learner *learner);
/* Goes on at a later round from a neighbour's estimate, when the messages before it are gone. */
void lockstep_skip_to(Learner *learner, uint64_t round, const double *estimate);

/* lockstep_topology.c */

/* The rounds go on under that topology, from `round` on. The learner gets a new list of peers. */
void lockstep_switch(Learner *learner, Topology *topology, uint64_t round);
void lockstep_on_topology(Learner *learner, bool is_forward);
void lockstep_inherit(Learner *successor, const Learner *old);
void lockstep_encode_topology(const Learner *learner, Buffer *out);
void lockstep_decode_topology(Learner *learner, WireReader *reader);

/* How a body starts. */
typedef struct {
    TopologyNote in_force; /* is_shared if it is established; version 0 until it is durable */
    uint64_t switch_round;
    uint64_t newest_version;
    uint64_t newest_hash;
} Heading;

bool lockstep_has_topology_news(const Learner *learner, const RoundsLink *link);
/* Whether both ends run under the same topology, and have said so. */
bool lockstep_is_in_step(const Learner *learner, const RoundsLink *link);
void lockstep_write_heading(const Learner *learner, RoundsLink *link, Buffer *out);
Heading lockstep_read_heading(WireReader *reader);
/* Switches if the peer is ahead. False if its topology is malformed. */
bool lockstep_take_heading(Learner *learner, RoundsLink *link, const Heading *heading,
                           Error *error);

/* lockstep_change.c */

/* Starts or drops the vote, as the agent's two topologies require. */
void lockstep_restart_vote(Learner *learner);
/* The agent may complete the rounds before this one. */
uint64_t lockstep_limit(const Learner *learner);
/* Records own progress in the vote, and switches once every member has arrived. */
void lockstep_count_votes(Learner *learner);
/* The member that the vote waits for, or NULL. */
const char *lockstep_missing_voter(const Learner *learner);
void lockstep_write_votes(const Learner *learner, Buffer *out);
/* Checks the votes, and takes them if `is_taken`. */
void lockstep_read_votes(Learner *learner, WireReader *reader, bool is_taken);

/* lockstep_gossip.c */

void lockstep_clear_link(void *state);
void lockstep_on_restart(Learner *learner, Peer *peer, bool is_afresh);
bool lockstep_has_news(Learner *learner, Peer *peer);
void lockstep_write_body(Learner *learner, Peer *peer, BodyKind kind, Buffer *out);
BodyOutcome lockstep_read_body(Learner *learner, Peer *peer, BodyKind kind, Slice bytes,
                               Error *error);
