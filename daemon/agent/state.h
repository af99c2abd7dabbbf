/* The inside of an agent, for the files of this folder alone. */
#pragma once

#include "daemon/agent/allowance.h"
#include "daemon/agent/answers.h"
#include "daemon/agent/inquiries.h"
#include "daemon/agent/learner.h"
#include "daemon/agent/origins.h"
#include "daemon/agent/own_sums.h"
#include "daemon/agent/personal_fitter.h"
#include "daemon/agent/quarantine.h"
#include "daemon/agent/running_error.h"
#include "proto/base/memory.h"

enum { MAX_STRANGERS = 4, STRANGER_MEMORY_MS = 30000 };

/* Rounds travel in JSON, whose numbers hold 53 bits. */
#define MAX_ROUND (UINT64_C(1) << 53)

typedef struct {
    PeerReport report;
    uint64_t expires_ms;
} Stranger;

/* The first member of each kind of job. */
struct AgentJob {
    void (*run)(AgentJob *job);
    void (*finish)(Agent *agent, AgentJob *job);
    /* Follows finish(), or stands in for both when the agent is freed first. May be NULL. */
    void (*release)(AgentJob *job);
    const GiveWay *give_way; /* for run() */
};

/* A ticket stands for the state at the time it was drawn, and is durable once a snapshot made
 * since then is. */
typedef struct {
    uint64_t last_ticket;
    uint64_t saving_ticket;
    uint64_t durable_ticket;
    bool is_saving;
    bool is_wanted; /* soon, though nothing waits on a ticket */
    uint64_t retry_at_ms;
    bool is_dirty; /* there are changes that can wait */
    uint64_t dirty_since_ms;
    uint64_t changed_ms;
    uint64_t rows_saved;
    uint64_t records_saved;
    size_t last_bytes;
    Allowance writes; /* bytes, for snapshots that can wait */
    uint64_t saving_round;
    uint64_t durable_round; /* no restart goes back beyond it */
} Saver;

/* How the topology in force came to be so. Only lockstep sets a round, or establishes one. */
typedef struct {
    uint64_t round;
    uint64_t ticket;     /* peers are not told until this is durable */
    bool is_established; /* see Frame */
} Changeover;

struct Agent {
    const Fleet *fleet;
    const FeatureMap *map;
    const Learner *learner;
    void *learning;
    OwnSums *own_sums; /* NULL unless the method fits the pooled rows */
    Instant now;
    Terms terms;
    Buffer label; /* how every snapshot starts */

    char id[AGENT_ID_SIZE];
    uint64_t incarnation;
    uint64_t generation;
    uint64_t identity_ticket; /* nothing is published under the two above until this is durable */
    uint64_t session;
    bool is_dormant;             /* a successor before its take-over */
    uint64_t take_over_sequence; /* the last record that it had then */
    bool is_replaying;           /* restored, and perhaps not yet told of every record */

    uint64_t last_committed;
    uint64_t last_delivered;
    uint64_t last_learned; /* the last record with no row left to learn */
    uint64_t rows;
    uint64_t rows_learned;
    uint64_t round;       /* solves, live steps, or lockstep rounds completed */
    bool has_end;         /* some record has ended the stream */
    uint64_t rows_at_end; /* `rows` after the last that did */
    Answers answers;
    RecentMap streams;
    PersonalFitter personal;
    Quarantine quarantine;
    RunningError error;
    Origins forgotten;

    Topology *topology; /* the newest known */
    Topology *in_force; /* the same, unless lockstep is still changing over */
    Changeover changeover;
    bool has_joined; /* it has gossiped with a member */
    bool is_retired;
    bool is_applicant; /* not yet published, so its peers are those of its fleet file */

    Peer *peers;
    size_t peer_count;
    Stranger strangers[MAX_STRANGERS];
    Allowance bandwidth;
    Inquiries inquiries;

    Flush flush;
    uint64_t flush_heard_ms;
    uint64_t awaited_until_ms;

    Saver saver;
    AgentEffect *effects; /* at most a few for each peer, since the host drains them */
    size_t effect_count;
    size_t effects_taken;
    size_t effect_capacity;
};

static inline const Learning *agent_settings(const Agent *agent) {
    return &agent->fleet->recipe->learning;
}

/* agent.c */

/* With no topology, identity or peers yet. */
Agent *agent_create(const Fleet *fleet, const FeatureMap *map, const char *id, Instant now,
                    Error *error);
/* Finishes what agent_create() began, once topology and identity are set. */
void agent_start(Agent *agent);
/* Does all that the last event has made possible. */
void agent_settle(Agent *agent);
/* Its own origin, at the given number of rows. */
Origin agent_origin(const Agent *agent, uint64_t rows);

/* forgetting.c */

bool agent_is_forgotten(const Agent *agent);
/* Adds to agent->forgotten. False when that is full. */
bool agent_forget_origin(Agent *agent, const Origin *origin);
/* agent_flush(), from inside another event. */
void agent_note_flush(Agent *agent, uint64_t id);
/* Whether someone has lately said that they wait for the fleet. */
bool agent_is_awaited(const Agent *agent);

/* effects.c */

void agent_emit(Agent *agent, const AgentEffect *effect);
void agent_notice(Agent *agent, bool is_warning, const char *format, ...) PRINTF_LIKE(3, 4);
void agent_start_job(Agent *agent, AgentJob *job);
void agent_unlink(Agent *agent, const Member *peer);
void agent_drop_effects(Agent *agent);

/* saver.c */

void saver_init(Agent *agent);
/* Asks for a snapshot now, and returns its ticket. */
uint64_t saver_draw_ticket(Agent *agent);
bool saver_is_durable(const Agent *agent, uint64_t ticket);
/* Notes a change that can wait, since the log or the peers could supply it again. */
void saver_note_change(Agent *agent);
void saver_advance(Agent *agent);

/* snapshot.c */

void snapshot_write_label(const Agent *agent, Buffer *out);
void snapshot_encode(const Agent *agent, Buffer *out);

/* membership.c */

bool membership_has(const Topology *topology, const char *id);
/* Takes the reference. */
void membership_adopt(Agent *agent, Topology *topology);
/* Takes the reference, and makes the topology the one in force from `round` on. */
void membership_switch(Agent *agent, Topology *topology, uint64_t round);
/* Says so if the fleet file holds another topology than the agent does. */
void membership_compare_file(Agent *agent);
/* Fills the frame's notes. Topologies that `peer` lacks are encoded into `storage`. */
void membership_write(const Agent *agent, const Peer *peer, Frame *frame, Buffer storage[2]);
/* Adopts what is newer in the frame. A sender that is not confirmed may be a stray process with a
 * fleet file of its own, so from it only a higher version counts. */
bool membership_read(Agent *agent, const Frame *frame, bool is_confirmed, Error *error);
void membership_note_peer_topology(Peer *peer, const Frame *frame);
bool membership_has_news(const Agent *agent, const Peer *peer);

/* gossip.c */

/* Appends the frame for `receiver`, of which the caller has set the body and what concerns the
 * link. */
void gossip_write(const Agent *agent, const Peer *receiver, Frame *frame, Buffer *out);
/* Takes what a frame of the confirmed peer holds beside its topologies and its body. */
void gossip_read(Agent *agent, Peer *peer, const Frame *frame);

/* gossip_ask.c */

void gossip_dial(Agent *agent);
