/* The operations in which the methods differ. Nothing else of a method is seen outside its folder.
 * Each keeps its state in learner->learning, and its state for a peer in peer->link. */
#pragma once

#include "daemon/learner/learner.h"
#include "daemon/learner/origins.h"
#include "daemon/mesh/channel.h"

typedef struct {
    size_t link_size;
    bool replaces_estimate; /* and never changes one, so that models can share it */
    /* The largest piece that a frame must be able to carry. */
    size_t (*message_bytes)(const FeatureMap *map, const Learning *learning);
    void (*create)(Learner *learner);
    void (*destroy)(Learner *learner);

    bool (*wants_record)(const Learner *learner);
    /* Takes record->rows. */
    void (*take_record)(Learner *learner, ParsedRecord *record);
    /* Does whatever has become possible. It is called after every event. */
    void (*advance)(Learner *learner);

    /* Frees what the link holds, and zeroes it. */
    void (*clear_link)(void *link);
    bool (*has_news)(Learner *learner, Peer *peer);
    void (*write_body)(Learner *learner, Peer *peer, BodyKind kind, Buffer *out);
    BodyOutcome (*read_body)(Learner *learner, Peer *peer, BodyKind kind, Slice bytes,
                             Error *error);

    void (*encode)(const Learner *learner, Buffer *out);
    /* Fills a state from create(). Damage fails the reader. */
    void (*decode)(Learner *learner, WireReader *reader);

    const Estimate *(*estimate)(const Learner *learner);
    void (*report)(const Learner *learner, AgentReport *report);
    /* See learner_covers_members(). */
    bool (*covers_members)(const Learner *learner);

    /* The rest may be NULL. */

    /* Without the rows that stay home, where estimate() has those. */
    const Estimate *(*fleet_estimate)(const Learner *learner);
    /* See learner_follow(). Both are of this method. */
    void (*follow)(Learner *successor, const Learner *old, bool takes_over);
    /* See learner_absence(). */
    Absence (*absence)(const Learner *learner);
    /* See learner_stake(). */
    uint64_t (*stake)(const Learner *learner);
    /* The origins that `forget` can name here, and how one is forgotten: see
     * learner_forget_origin(). */
    const Origins *(*known_origins)(const Learner *learner);
    bool (*forget_origin)(Learner *learner, const Origin *origin);
    /* At the take-over. `old` is NULL when what it has learned does not fit the successor. */
    void (*inherit)(Learner *successor, const Learner *old);
    /* False while a job holds part of what a snapshot needs. */
    bool (*can_encode)(const Learner *learner);
    /* The request last written got no reply that could be taken. */
    void (*on_no_reply)(void *link);
    /* The peer has started again, and its link was cleared. `is_afresh` if it lost its past. */
    void (*on_restart)(Learner *learner, Peer *peer, bool is_afresh);
    /* As in ChannelOps. */
    void (*on_topology)(Learner *learner, bool is_forward);
    /* See learner_is_held_up() and learner_lacks_rows(). */
    bool (*is_held_up)(const Learner *learner);
    bool (*lacks_rows)(const Learner *learner);
} MethodOps;

extern const MethodOps EXACT_METHOD;
extern const MethodOps ADMM_METHOD;
extern const MethodOps LIVE_METHOD;
extern const MethodOps LOCKSTEP_METHOD;

const MethodOps *method_for(const Learning *learning);
