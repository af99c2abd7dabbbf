/* The `admm` method: an agent's sums stay at home, and neighbours exchange one vector each way.
 * proto/fit/admm/local.h has the mathematics.
 *
 * A message states what the receiver is to hold, not a change to it, and every frame names what its
 * sender holds. So a repeat does nothing, and a loss is seen and made good. */
#pragma once

#include "daemon/learner/admm/batches.h"
#include "daemon/learner/admm/threshold.h"
#include "daemon/learner/admm/totals.h"
#include "proto/fit/admm/serving.h"

/* The moments that one neighbour tells another. */
typedef enum {
    MOMENTS_OWN,     /* to all: of the rows that the sender stands for */
    MOMENTS_SUBTREE, /* to its parent */
    MOMENTS_FLEET,   /* to its children */
    MOMENTS_METRIC,  /* likewise: the fleet's, as they were when the root last took them up */
    MOMENTS_KINDS,
} MomentsKind;

/* How many rows one run of an agent has said that it holds. */
typedef struct {
    uint64_t incarnation;
    uint32_t generation;
    uint32_t session;
    uint64_t rows;
} RowClaim;

/* What is kept of a neighbour, also through its restarts and ours. */
typedef struct {
    Origin origin; /* its id and incarnation */
    bool is_heard; /* it has a note, and has not been dropped since */
    bool is_up;
    TreeNote note;
    InputMoments *moments[MOMENTS_KINDS];
    RowClaim claim;
    uint32_t scale_tag; /* that it works under */
    AdmmLink vectors;   /* under the scale in force; `next` is NULL once it is sent */
    uint32_t held_tag;
    uint32_t told_tag;
    bool is_fresh;    /* `held` is newer than the last step */
    bool is_expected; /* it was fresh at that step too, so it is likely to speak again */
    uint64_t silent_since_ms;
    /* Above 0 once it is out of reach or retired. Its last vector then goes on pulling, as rows of
     * this weight at that time would, and its stake counts as this agent's. */
    double stand_in_weight;
    double stand_in_time_s;
    uint64_t missed_ms; /* when it was last out of the whole fleet's reach */
} Edge;

/* Sums of classes hold near the model that they were taken at, so they are checked as it moves. */
typedef struct {
    bool is_due;
    unsigned steps; /* since the last check */
    double probes[PROGRESS_SKETCH_SIZE];
    unsigned count; /* of revisions, since the fleet had `fleet_rows` */
    uint64_t fleet_rows;
    uint64_t wait_id;
    bool is_unsaved; /* a restart would bring back sums that no longer hold */
} Revisions;

typedef struct {
    size_t size;    /* of a vector */
    uint32_t terms; /* a hash of the penalty, which neighbours must share */
    Batches batches;
    Edge **edges;
    size_t edge_count;
    Origins known; /* every neighbour that it has had, for `forget` */
    uint64_t frames_written;
    uint64_t rows_at_start;
    uint64_t lost_rows; /* that a neighbour knows it had before that start */

    Totals own;      /* of the shared sums */
    Totals standing; /* those, and the stakes of the neighbours that it stands in for */
    Tree tree;
    InputMoments *moments[MOMENTS_KINDS];
    uint64_t moments_key; /* of what they were mixed from */
    bool is_tree_stale;
    uint64_t grew_ms; /* when the fleet's rows last changed */

    AdmmScale scale;         /* in force */
    AdmmScale vectors_scale; /* the same, but while a job restates them */
    uint32_t scale_tag;
    uint32_t wanted_tag; /* of the tree's, which has been the same since `wanted_ms` */
    uint64_t wanted_ms;

    /* A job's while is_working. */
    AdmmLocal *local;
    OwnFit own_fit;

    double *trail; /* see AdmmStep */
    double *start; /* likewise */
    bool is_working;
    bool is_restating; /* the job has the links' vectors */
    bool has_new_sums;
    bool needs_step;
    uint64_t stepped_ms;
    Threshold threshold;
    Revisions revisions;

    /* Of the last step. */
    double *theta;
    Capture *stepped;
    Estimate *estimate;
    AdmmProgress progress;
    double probes[PROGRESS_SKETCH_SIZE];
    uint32_t reached; /* agents */
    bool is_settled;  /* each of those has its rows in */
    char problem[REASON_SIZE];

    uint64_t epoch; /* see Estimate */
    double epoch_probes[PROGRESS_SKETCH_SIZE];

    Capture *fitted;        /* the rows that the agent's own predictions use */
    Estimate *own_estimate; /* NULL while the fleet's has them all */
} Admm;

typedef struct {
    Edge *edge;
    /* Frames are numbered by their writer, since a request and a reply may overtake each other. */
    uint64_t note_number; /* of its frame that last brought a note, a vector, or moments */
    uint64_t vector_number;
    uint64_t moments_numbers[MOMENTS_KINDS];
    uint64_t request_number; /* of our last request */
    uint64_t told_number;    /* of our frame that last took a vector or moments */
    uint32_t peer_tag;       /* of the vector that it holds, or is about to */
    bool was_denied;         /* by the cap, in our request under way */
    TreeNote told_note;
    uint32_t told_scale_tag;
    InputMoments *told_moments[MOMENTS_KINDS]; /* NULL where it may hold others */
    uint32_t moments_tags[MOMENTS_KINDS];      /* of those that it holds */
    RowClaim echo;                             /* its claim from before this link began */
    uint32_t forgotten_tag;                    /* of its forgotten origins */
    uint32_t told_forgotten_tag;
} AdmmPeer;

/* edges.c */

/* NULL if there is none. */
Edge *admm_find_edge(const Admm *admm, const char *id);
Edge *admm_add_edge(Admm *admm, const char id[AGENT_ID_SIZE]);
Edge *admm_edge(Learner *learner, Peer *peer);
/* NULL unless it is a neighbour in this channel's topology. Another model may keep others. */
const Peer *admm_linked_peer(const Learner *learner, const Edge *edge);
bool admm_has_edges(const Learner *learner);
/* Sets the vector and its tag. Takes `values`, which may be NULL. */
void admm_set_vector(const Admm *admm, double **vector, uint32_t *tag, double *values);
/* Holds a reference to `moments`, which may be NULL. */
void admm_set_moments(InputMoments **place, const InputMoments *moments);
/* Stands in for neighbours that are gone, and drops those that need it no more. */
void admm_tend_edges(Learner *learner);
/* After a new topology. */
void admm_switch_edges(Learner *learner);
void admm_free_edges(Admm *admm);

static inline bool edge_is_live(const Edge *edge) {
    return edge->is_heard && edge->stand_in_weight == 0;
}

/* fleet_sums.c */

TreeSetting admm_tree_setting(const Learner *learner);
/* Brings the tree and its moments up to date, if they are stale. */
void admm_update_tree(Learner *learner);
TreeNote admm_note(const Learner *learner, const Edge *edge);
/* The scale that the root has chosen. */
AdmmScale admm_wanted_scale(const Learner *learner);

/* step.c */

void admm_advance(Learner *learner);
/* On the calling thread, so that a restored agent serves its model from the start. */
void admm_step_now(Learner *learner);
/* Whether the neighbour is due a new vector. */
bool admm_has_move(const Learner *learner, const Edge *edge);
/* Whether the latest capture has yet to reach the agent's own estimate. */
bool admm_is_fitting_own(const Learner *learner);

/* job.c */

/* With no step, it only brings the agent's own estimate up to date. */
Job *admm_begin_job(Learner *learner, bool steps);
bool admm_has_revision_due(const Admm *admm);

/* body.c */

/* Within single precision, and beyond any sound vector. */
#define ADMM_MAX_VALUE 1e38

/* Body: a hash of the penalty, the frame's number, the sender's claim and its echo of the
 * receiver's, the tags of its scale and of the vector that it holds, its TreeNote, the tag of its
 * forgotten origins, and those origins if the receiver's tag differs. Then, for each kind of
 * moments, the tag of those that it holds and perhaps new ones. Last comes a vector, which starts
 * with the bytes in a number: 0, 4 or 8. */
typedef struct {
    uint32_t terms;
    uint64_t number;
    RowClaim claim;
    RowClaim echo;
    uint32_t scale_tag;
    uint32_t held_tag;
    TreeNote note;
    uint32_t forgotten_tag;
    Origins forgotten;
    uint32_t moments_tags[MOMENTS_KINDS];
    bool has_moments[MOMENTS_KINDS];
    InputMoments *moments[MOMENTS_KINDS];
    double *vector;
} AdmmBody;

/* `body` starts as {0}. Free it also if the reader fails. */
void admm_body_decode(const Learner *learner, WireReader *reader, AdmmBody *body);
void admm_body_free(AdmmBody *body);
void admm_put_vector(const Admm *admm, const double *vector, Buffer *out);
/* For free(); NULL for none, or if the reader fails. */
double *admm_get_vector(const Admm *admm, WireReader *reader);
void claim_encode(const RowClaim *claim, Buffer *out);
RowClaim claim_decode(WireReader *reader);

/* gossip.c */

size_t admm_message_bytes(const FeatureMap *map, const Learning *learning);
void admm_clear_link(void *link);
bool admm_has_news(Learner *learner, Peer *peer);
void admm_write_body(Learner *learner, Peer *peer, BodyKind kind, Buffer *out);
BodyOutcome admm_read_body(Learner *learner, Peer *peer, BodyKind kind, Slice bytes, Error *error);

/* stored.c */

void admm_encode(const Learner *learner, Buffer *out);
void admm_decode(Learner *learner, WireReader *reader);
void admm_follow(Learner *successor, const Learner *old, bool takes_over);
