/* A fleet in one process: the real agent core, on a simulated clock, network and disk. All that
 * happens follows from the seed. Agents are a0, a1, ..., and learn y from x1 and x2. */
#pragma once

#include "daemon/learner/terms.h"
#include "proto/base/random.h"
#include "proto/fleet/convergence.h"
#include "tests/sim/events.h"

typedef struct {
    double loss; /* each is a probability */
    double repeats;
    double failed_saves;
    uint64_t max_delay_ms; /* of a message, a job or a save; unequal delays reorder them */
    double bytes_per_ms;   /* of each exchange; 0 for no limit */
    bool ignores_keys;     /* a planted fault: a retried request is logged again */
    bool has_two_contents; /* a backup was restored, so a model may be wrong until it is at rest */
    /* Alters the frames that `tamperer` sends. */
    void (*tamper)(Buffer *frame);
    size_t tamperer;
} Faults;

/* What was acknowledged to senders under one incarnation and kept by its rebuilds, each row once.
 */
typedef struct {
    uint64_t incarnation;
    uint64_t generation;
    RowBlock rows;
    bool is_left_out; /* of an admm model: forgotten, or withheld */
} Life;

typedef struct {
    RowBlock rows;
    char key[24];
    double time_s;
    bool ends_stream;
    bool is_duplicate; /* of a retried request, by a planted fault */
    Buffer csv;        /* written from `rows` if it is left empty */
    Buffer text;
} Logged;

typedef struct {
    const Fleet *fleet;
    const FeatureMap *map;
    const char *id;
    Agent *agent; /* NULL while it is down */
    uint64_t run;
    unsigned side; /* of a partition */
    double clock_error_s;
    uint64_t *exchanges; /* the one under way with each peer, or 0 */
    bool is_hidden;      /* behind NAT: it dials, but cannot be dialled */
    uint64_t *lines;     /* for each peer, the run in which that lent a line, plus one; or 0 */
    uint64_t bytes_sent;
    uint64_t frames_sent;
    uint64_t bytes_saved;
    uint64_t saves;
    uint64_t estimates_sent; /* frames large enough to hold its coefficients, and their bytes */
    uint64_t estimate_bytes_sent;
    uint64_t checked_round;
    uint64_t crashes_side_by_side; /* that fell while two records were being learned at once */
    Buffer notices;
    LogSource source;
    const Learner *learner; /* of the default model, when it was last checked */

    /* Its disk. */
    size_t life; /* in the cluster's list; valid once there is a snapshot or an agent */
    Buffer snapshot;
    uint64_t covered; /* a restart is told of no record up to this one */
    uint64_t erased;
    Logged *log;
    size_t log_count;
    size_t log_capacity;
} Machine;

typedef struct Setup Setup;

typedef struct {
    Random random;
    Faults faults;
    uint64_t now_ms;
    Events events;
    Setup *setups;
    Machine *machines;
    size_t count;
    uint64_t runs;
    uint64_t rebuilds; /* that were put in force */
    uint64_t resets;
    uint64_t versions;    /* of models, published so far */
    double worst_verdict; /* the largest distance that counted as converged, in tolerances */
    Life *lives;
    size_t life_count;
    char failure[ERROR_MESSAGE_SIZE]; /* the first broken invariant; it stops the clock */
} Cluster;

/* cluster.c */

/* `overrides` replaces keys of the fleet file, as in test_fleet_new(). The method is exact unless
 * they name another. No agent is started. */
Cluster *cluster_new(uint64_t seed, size_t count, const char *overrides);
void cluster_free(Cluster *cluster);
/* Gives one machine a fleet file of its own, for `members` agents, from its next start on. */
void cluster_configure(Cluster *cluster, size_t machine, size_t members, const char *overrides);
/* Returns its index. */
size_t cluster_add_life(Cluster *cluster, uint64_t incarnation, uint64_t generation);
void cluster_fail(Cluster *cluster, const char *format, ...) PRINTF_LIKE(2, 3);
void cluster_run(Cluster *cluster, uint64_t duration_ms);
/* Judged as the coordinator does, over the newest topology that any agent holds. */
Verdict cluster_verdict(Cluster *cluster);
/* Tells every running agent that a wait is under way. */
void cluster_await(Cluster *cluster);
/* As `meshfit wait`: runs until the verdict is `converged`, for at most `limit_ms`. Else that is
 * the failure. */
bool cluster_converge(Cluster *cluster, uint64_t limit_ms);
/* Offers one agent a topology over the first `members` agents, as a coordinator that then dies. */
bool cluster_offer(Cluster *cluster, size_t machine, uint64_t version, size_t members,
                   const char *topology);

/* machine.c */

Instant machine_now(const Cluster *cluster, size_t machine);
void machine_start(Cluster *cluster, size_t index);
void machine_crash(Cluster *cluster, size_t index);
/* The machine must be down. */
void machine_lose_disk(Cluster *cluster, size_t index);
/* Sends new rows of y = slope x1 - x2 / 2 + noise. False if the agent does not take them now. */
bool machine_feed(Cluster *cluster, size_t index, size_t rows, double slope, bool ends_stream);
/* Sends the last request again, as a sender does that missed the answer. */
void machine_retry(Cluster *cluster, size_t index);
/* Carries out the agent's effects, and checks the invariants. */
void machine_settle(Cluster *cluster, size_t index);
void machine_handle(Cluster *cluster, Event *event);
/* Takes the record in as a request's. */
void machine_commit(Cluster *cluster, size_t index, Logged logged);
/* Of the default model. */
const Learner *machine_learner(const Cluster *cluster, size_t index);
const Estimate *machine_estimate(const Cluster *cluster, size_t index);

/* disk.c */

LogSource disk_source(Machine *machine);
/* `piece` is the record's text, unless that is empty. */
LogRecord disk_append(Machine *machine, Logged logged, Piece *piece);
LogRecord disk_record(const Machine *machine, uint64_t sequence);
void disk_drop_last_record(Machine *machine);
/* Replaces `rows` by those of the log that the learner is to have, each once. */
void disk_gather_rows(const Machine *machine, const Learner *learner, RowBlock *rows);

/* changes.c */

/* At this agent alone, perhaps without half a second of its rows. */
void change_rebuild(Cluster *cluster, size_t index, bool leaves_out);
/* For the whole fleet: the fleet file's model under that name, with these keys as its `learning`.
 */
void change_publish(Cluster *cluster, size_t index, const char *name, const char *learning);
void change_remove(Cluster *cluster, size_t index, const char *name);
void change_reset(Cluster *cluster, size_t index);

/* network.c */

/* The body of the first channel in a frame, with its terms. Empty if there is none. */
Slice cluster_first_body(const Buffer *bytes, Terms *terms);
uint64_t network_delay(Cluster *cluster);
void network_send(Cluster *cluster, size_t machine, size_t peer, Buffer frame);
void network_lend(Cluster *cluster, size_t machine, size_t peer);
void network_handle(Cluster *cluster, Event *event);
