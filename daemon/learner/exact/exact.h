/* The `exact` method: each agent sums the newest summary of every origin, and solves. */
#pragma once

#include "daemon/learner/exact/salvage.h"

/* A solve's result. */
typedef struct {
    Estimate *estimate;
    Origins covered;
    Origins forgotten;
} Solution;

/* All zero under a quadratic loss. */
typedef struct {
    Summary *others;  /* the rest of the fleet at the last solve, until the accumulator takes it */
    bool needs_check; /* whether the agent's sums still hold at the model */
    bool is_checking;
    unsigned count; /* since the model had `fleet_rows` */
    uint64_t fleet_rows;
} Revisions;

typedef struct {
    /* The agent's own sums are captured as a summary at a point where they may be shared, and are
     * published into the summaries. */
    uint64_t shareable_rows; /* at the last record that made up learning.min_new_rows */
    uint64_t planned_rows;   /* the same, once the job under way is done */
    Blob *captured;
    uint64_t captured_rows;
    uint64_t captured_sequence; /* the capture is the newest shareable up to this record */
    uint64_t published_ms;
    double max_age_s; /* that of learning.publish, or its default */
    Allowance early;  /* publications ahead of learning.publish's growth and age */
    Origin echo;      /* the latest version of its own origin that a peer has named */
    Salvage salvage;
    Revisions revisions;

    SummarySet summaries;
    Buffer digest; /* the summaries' origins and checksums, then the forgotten; empty when stale */
    uint64_t digest_hash;
    uint64_t changed_ms;
    char overflow[REASON_SIZE]; /* what MAX_ORIGINS has kept out, if anything */

    Solution *solution;
    bool is_solving;
    bool needs_solve;
    uint64_t solve_ms; /* how long the last took */
    Allowance solve_time;
    char problem[REASON_SIZE];
} Exact;

typedef struct {
    uint64_t peer_hash;  /* of the digest that the peer last said it has */
    uint64_t known_hash; /* of its digest that `offers` came from */
    uint64_t peer_knows; /* the hash of our digest that it last said it has seen */
    uint64_t told_hash;  /* what we last told it ours is */
    Origins offers;      /* versions that it holds and we may lack */
    size_t next_offer;   /* where to start asking, so that no origin starves the rest */
    Origins asked;       /* in our request under way */
    bool is_pulling;     /* that request expects summaries or a digest */
    Origins wanted;      /* in its request being answered */
} ExactLink;

/* exact.c */

/* Call after any change to the summaries or the forgotten set. */
void exact_note_change(Learner *learner);
/* Whether that version is newer than the one held. If there is no room for it, says so instead. */
bool exact_can_take(Learner *learner, const Origin *origin);
/* Adds an origin to the forgotten set, and drops its summary. False when the set is full. */
bool exact_forget_origin(Learner *learner, const Origin *origin);

/* publish.c */

void exact_init_publisher(Learner *learner);
void exact_learn(Learner *learner);
/* The accepted rows that learning.publish lets wait. */
uint64_t exact_deferred_rows(const Learner *learner);

/* revise.c */

/* Takes the sums of all other origins. */
void revisions_note_solve(Learner *learner, Summary *others);
/* While no job is learning. */
void revisions_plan(Learner *learner, LearnPlan *plan);
void revisions_note_learned(Learner *learner);

/* solve.c */

void exact_init_solver(Learner *learner);
void exact_solve(Learner *learner);
/* On the calling thread, so that a restored agent serves its model from the start. */
void exact_solve_now(Learner *learner);
void solution_free(Solution *solution);

/* gossip.c */

void exact_clear_link(void *state);
void exact_on_no_reply(void *state);
bool exact_has_news(Learner *learner, Peer *peer);
void exact_write_body(Learner *learner, Peer *peer, BodyKind kind, Buffer *out);
BodyOutcome exact_read_body(Learner *learner, Peer *peer, BodyKind kind, Slice bytes, Error *error);
/* Checks an origin's encoded summary, and gives its time. */
bool exact_check_summary(const Learner *learner, const Origin *origin, Slice bytes, double *time_s,
                         Error *error);
