/* The `admm` method: an agent's sums stay at home, and neighbours exchange one vector each way.
 * proto/fit/admm/local.h has the mathematics.
 *
 * A message states what the receiver is to hold, not a change to it, and every frame names the
 * vector that its sender holds. So a repeat does nothing, and a loss is seen and made good. */
#pragma once

#include "daemon/learner/admm/threshold.h"
#include "daemon/learner/admm/totals.h"
#include "daemon/learner/state.h"
#include "proto/fit/admm/local.h"

/* What is kept of a neighbour, also through its restarts and ours. */
typedef struct {
    Origin origin; /* its id and incarnation */
    bool is_heard; /* it has a note, and has not been dropped since */
    TreeNote note;
    AdmmLink vectors; /* `next` is NULL once it is sent */
    uint32_t held_tag;
    uint32_t told_tag;
    bool is_fresh;    /* `held` is newer than the last step */
    bool is_expected; /* it was fresh at that step too, so it is likely to speak again */
    uint64_t silent_since_ms;
} Edge;

typedef struct {
    size_t size;    /* of a vector */
    uint32_t terms; /* a hash of the metric and the penalty, which neighbours must share */
    Edge **edges;
    size_t edge_count;
    Origins known; /* every neighbour that it has had, for `forget` */
    uint64_t frames_written;

    Totals own; /* of the sums that the next step will use */
    Tree tree;
    bool is_tree_stale;
    uint64_t grew_ms; /* when the fleet's rows last changed */

    bool is_revised;   /* the own sums have changed since, other than by new rows */
    bool has_new_sums; /* for the next step */
    Summary *new_sums; /* NULL for none */
    uint64_t capture_at_ms;

    AdmmLocal *local; /* a job's while is_stepping */
    double *trail;    /* see AdmmStep */
    bool is_stepping;
    bool needs_step;
    uint64_t stepped_ms;
    Threshold threshold;

    /* Of the last step. */
    Estimate *estimate;
    AdmmProgress progress;
    uint64_t stepped_rows; /* of its own; 0 once those have been revised */
    bool is_settled;       /* every agent that it counts has its rows in */
    char problem[REASON_SIZE];
} Admm;

typedef struct {
    Edge *edge;
    /* Frames are numbered by their writer, since a request and a reply may overtake each other. */
    uint64_t note_number; /* of its frame that last brought a note, or a vector */
    uint64_t vector_number;
    uint64_t request_number; /* of our last request */
    uint64_t told_number;    /* of our frame that last took a vector */
    bool must_repeat;        /* it does not hold what it was told */
    bool was_denied;         /* by the cap, in our request under way */
    TreeNote told_note;
    uint32_t forgotten_tag; /* of its forgotten origins */
    uint32_t told_forgotten_tag;
} AdmmPeer;

/* edges.c */

Edge *admm_edge(Learner *learner, Peer *peer);
/* Sets the vector and its tag. Takes `values`, which may be NULL. */
void admm_set_vector(const Admm *admm, double **vector, uint32_t *tag, double *values);
TreeSetting admm_tree_setting(const Learner *learner);
/* Drops neighbours that have been silent too long, and brings the tree up to date. */
void admm_tend_edges(Learner *learner);
/* Keeps the edges of the present peers alone. */
void admm_prune_edges(Learner *learner);
void admm_free_edges(Admm *admm);
void admm_encode_edges(const Learner *learner, Buffer *out);
void admm_decode_edges(Learner *learner, WireReader *reader);

/* step.c */

void admm_advance(Learner *learner);
/* On the calling thread, so that a restored agent serves its model from the start. */
void admm_step_now(Learner *learner);
/* Whether the neighbour is due a new vector. */
bool admm_has_move(const Learner *learner, const Edge *edge);

/* gossip.c */

size_t admm_message_bytes(const FeatureMap *map, const Learning *learning);
void admm_put_vector(const Admm *admm, const double *vector, Buffer *out);
/* For free(); NULL for none, or if the reader fails. */
double *admm_get_vector(const Admm *admm, WireReader *reader);
bool admm_has_news(Learner *learner, Peer *peer);
void admm_write_body(Learner *learner, Peer *peer, BodyKind kind, Buffer *out);
BodyOutcome admm_read_body(Learner *learner, Peer *peer, BodyKind kind, Slice bytes, Error *error);
