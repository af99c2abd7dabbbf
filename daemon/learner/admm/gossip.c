/* What an admm agent tells a neighbour, and what it makes of the answer. */
#include "daemon/learner/admm/admm.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const double MIN_CLOCK_SKEW_S = 10;

size_t admm_message_bytes(const FeatureMap *map, const Learning *learning) {
    (void)learning;
    return vector_shape(map).size * sizeof(double) +
           MOMENTS_KINDS * moments_encoded_bytes(features_spec(map));
}

static RowClaim own_claim(const Learner *learner) {
    return (RowClaim){learner->incarnation, (uint32_t)learner->generation, learner->channel.session,
                      learner->rows};
}

void admm_clear_link(void *link) {
    for (MomentsKind kind = 0; kind < MOMENTS_KINDS; kind++) {
        moments_release(((AdmmPeer *)link)->told_moments[kind]);
    }
    memset(link, 0, sizeof(AdmmPeer));
}

static uint32_t forgotten_tag(const Learner *learner) {
    uint64_t tag = 0;
    for (size_t i = 0; i < learner->forgotten.count; i++) {
        const Origin *origin = &learner->forgotten.items[i];
        tag = tag * 31 + (wire_hash(slice_of(origin->id)) ^ origin->incarnation);
    }
    return (uint32_t)tag;
}

static bool is_owed_forgotten(const Learner *learner, const AdmmPeer *link) {
    uint32_t tag = forgotten_tag(learner);
    return link->forgotten_tag != tag && link->told_forgotten_tag != tag;
}

static bool is_owed_moments(const Learner *learner, const AdmmPeer *link, MomentsKind kind) {
    const Admm *admm = learner->learning;
    const TreeNote *note = &link->edge->note;
    const InputMoments *moments = admm->moments[kind];
    bool is_meant = kind == MOMENTS_OWN ||
                    (kind == MOMENTS_SUBTREE ? note == admm->tree.parent : note->is_child);
    return is_meant && link->note_number && moments_tag(moments) != link->moments_tags[kind] &&
           (kind == MOMENTS_METRIC || learner_is_awaited(learner) || !link->told_moments[kind] ||
            moments_have_turned(link->told_moments[kind], moments));
}

static bool is_owed_repeat(const Admm *admm, const AdmmPeer *link) {
    return link->edge->vectors.told && link->peer_tag != link->edge->told_tag &&
           !admm->is_restating && link->edge->scale_tag == admm->scale_tag;
}

/* A job that restates the vectors takes no new ones. */
static uint32_t open_scale_tag(const Admm *admm) {
    return admm->is_restating ? 0 : admm->scale_tag;
}

bool admm_has_news(Learner *learner, Peer *peer) {
    const Admm *admm = learner->learning;
    const AdmmPeer *link = peer->link;
    const Edge *edge = admm_edge(learner, peer);
    if (peer->weight == 0) {
        return false;
    }
    bool has_news = is_owed_repeat(admm, link) || admm_has_move(learner, edge) ||
                    is_owed_forgotten(learner, link) ||
                    (!admm->is_restating && link->told_scale_tag != admm->scale_tag);
    for (MomentsKind kind = 0; kind < MOMENTS_KINDS; kind++) {
        has_news |= is_owed_moments(learner, link, kind);
    }
    if (has_news) {
        return true;
    }
    TreeSetting setting = admm_tree_setting(learner);
    TreeNote note = admm_note(learner, edge);
    return tree_note_is_news(&link->told_note, &note, &setting, learner_is_awaited(learner));
}

/* From here on, the neighbour is taken to hold the vector as it will read it. */
static void commit_move(Learner *learner, Edge *edge) {
    Admm *admm = learner->learning;
    AdmmLink *vectors = &edge->vectors;
    for (size_t i = 0; i < admm->size; i++) {
        double value = fmax(fmin(vectors->next[i], ADMM_MAX_VALUE), -ADMM_MAX_VALUE);
        vectors->next[i] = vectors->needs_doubles ? value : (float)value;
    }
    admm_set_vector(admm, &vectors->told, &edge->told_tag, vectors->next);
    vectors->next = NULL;
    threshold_spend(&admm->threshold, 1 / (double)learner->channel.peer_count);
    admm->needs_step = true;
}

static void write_vector(Learner *learner, Peer *peer, BodyKind kind, Buffer *out) {
    const Admm *admm = learner->learning;
    AdmmPeer *link = peer->link;
    Edge *edge = admm_edge(learner, peer);
    bool has_move = admm_has_move(learner, edge);
    bool is_due = has_move || is_owed_repeat(admm, link);
    bool sends = is_due && peer_may_send(peer, admm->size * sizeof(float));
    if (kind == BODY_REQUEST) {
        link->was_denied = is_due && !sends;
    }
    if (sends && has_move) {
        commit_move(learner, edge);
    }
    if (sends) {
        link->told_number = admm->frames_written;
        link->peer_tag = edge->told_tag;
    }
    admm_put_vector(admm, sends ? edge->vectors.told : NULL, out);
}

static void write_moments(Learner *learner, AdmmPeer *link, MomentsKind kind, Buffer *out) {
    const Admm *admm = learner->learning;
    bool sends = is_owed_moments(learner, link, kind);
    wire_put_u32(out, moments_tag(link->edge->moments[kind]));
    wire_put_u8(out, sends);
    if (sends) {
        moments_encode(admm->moments[kind], out);
        admm_set_moments(&link->told_moments[kind], admm->moments[kind]);
        link->moments_tags[kind] = moments_tag(admm->moments[kind]);
        link->told_number = admm->frames_written;
    }
}

void admm_write_body(Learner *learner, Peer *peer, BodyKind kind, Buffer *out) {
    Admm *admm = learner->learning;
    AdmmPeer *link = peer->link;
    const Edge *edge = admm_edge(learner, peer);
    wire_put_u32(out, admm->terms);
    wire_put_u64(out, ++admm->frames_written);
    RowClaim claim = own_claim(learner);
    claim_encode(&claim, out);
    claim_encode(&link->echo, out);
    link->told_scale_tag = open_scale_tag(admm);
    wire_put_u32(out, link->told_scale_tag);
    wire_put_u32(out, edge->held_tag);
    link->told_note = admm_note(learner, edge);
    tree_note_encode(&link->told_note, features_spec(learner->map)->target_count, out);
    link->told_forgotten_tag = forgotten_tag(learner);
    wire_put_u32(out, link->told_forgotten_tag);
    bool is_known = link->told_forgotten_tag == link->forgotten_tag;
    origins_encode(is_known ? &(Origins){0} : &learner->forgotten, out);
    for (MomentsKind moments = 0; moments < MOMENTS_KINDS; moments++) {
        write_moments(learner, link, moments, out);
    }
    write_vector(learner, peer, kind, out);
    if (kind == BODY_REQUEST) {
        link->request_number = admm->frames_written;
    }
}

static bool parse_body(const Learner *learner, Slice bytes, AdmmBody *body, Error *error) {
    const Admm *admm = learner->learning;
    WireReader reader = {.rest = bytes};
    admm_body_decode(learner, &reader, body);
    if (!wire_finished(&reader)) {
        return error_set(error, ERROR_MALFORMED,
                         "its frame is damaged, or holds a number that is not finite");
    }
    if (body->terms != admm->terms) {
        return error_set(error, ERROR_CONFLICT, "its learning.penalty differs from this agent's");
    }
    /* All other rows would decay to that time, and vanish. */
    double ahead_s = body->note.totals.time_s - learner->core->now.wall_s;
    return ahead_s <= fmax(learner_settings(learner)->half_life.seconds, MIN_CLOCK_SKEW_S) ||
           error_set(error, ERROR_INVALID,
                     "it knows of rows from %.0f s in the future; check both clocks", ahead_s);
}

/* Whether the peer wrote this frame after our last vector or moments had arrived, or been lost. */
static bool answers_last_vector(const Peer *peer, BodyKind kind) {
    const AdmmPeer *link = peer->link;
    return kind == BODY_REPLY ? link->request_number >= link->told_number
                              : !peer_is_asked(peer) || link->request_number != link->told_number;
}

/* Sums stay at home, so nobody can give back the rows that a state folder has lost. */
static void tell_losses(Learner *learner, const Edge *edge, const AdmmBody *body) {
    Admm *admm = learner->learning;
    RowClaim own = own_claim(learner);
    const RowClaim *echo = &body->echo;
    if (echo->incarnation == own.incarnation && echo->generation >= own.generation &&
        echo->session != own.session && echo->rows > admm->rows_at_start &&
        !learner->is_replaying && !admm->lost_rows) {
        admm->lost_rows = echo->rows - admm->rows_at_start;
        learner_notice(learner, true,
                       "its state lacks %" PRIu64 " rows that it had before, as after restoring a "
                       "backup; they leave the model, so send them again",
                       admm->lost_rows);
    }
    if (edge->claim.rows && edge->claim.incarnation != body->claim.incarnation &&
        !origins_find(&learner->forgotten, &edge->origin)) {
        learner_notice(learner, true,
                       "peer %s has started afresh, so its %" PRIu64
                       " earlier rows leave the model",
                       edge->origin.id, edge->claim.rows);
    }
}

static void take_note(Learner *learner, Edge *edge, const AdmmBody *body) {
    Admm *admm = learner->learning;
    tell_losses(learner, edge, body);
    admm->needs_step |= !edge_is_live(edge);
    edge->stand_in_weight = 0;
    edge->scale_tag = body->scale_tag;
    edge->claim = body->claim;
    admm->is_tree_stale = edge->is_heard = true;
    edge->note = body->note;
    edge->origin.incarnation = body->claim.incarnation;
    edge->silent_since_ms = learner->core->now.monotonic_ms;
    if (admm->known.count < MAX_ORIGINS) {
        origins_put(&admm->known, &edge->origin);
    }
}

static void take_moments(Admm *admm, AdmmPeer *link, const AdmmBody *body, bool is_answer) {
    for (MomentsKind kind = 0; kind < MOMENTS_KINDS; kind++) {
        if (is_answer && body->moments_tags[kind] != link->moments_tags[kind]) {
            link->moments_tags[kind] = body->moments_tags[kind];
            admm_set_moments(&link->told_moments[kind], NULL);
        }
        if (body->has_moments[kind] && body->number > link->moments_numbers[kind]) {
            link->moments_numbers[kind] = body->number;
            admm_set_moments(&link->edge->moments[kind], body->moments[kind]);
            admm->is_tree_stale = true;
        }
    }
}

static void take_body(Learner *learner, Peer *peer, BodyKind kind, AdmmBody *body) {
    Admm *admm = learner->learning;
    AdmmPeer *link = peer->link;
    Edge *edge = admm_edge(learner, peer);
    bool is_answer = answers_last_vector(peer, kind);
    if (is_answer) {
        link->peer_tag = body->held_tag;
    }
    for (size_t i = 0; i < body->forgotten.count; i++) {
        learner_forget_origin(learner, &body->forgotten.items[i]);
    }
    if (body->number > link->note_number) {
        link->note_number = body->number;
        link->forgotten_tag = body->forgotten_tag;
        take_note(learner, edge, body);
    }
    take_moments(admm, link, body, is_answer);
    if (body->vector && body->number > link->vector_number && edge_is_live(edge) &&
        body->scale_tag && body->scale_tag == open_scale_tag(admm)) {
        link->vector_number = body->number;
        admm_set_vector(admm, &edge->vectors.held, &edge->held_tag, body->vector);
        body->vector = NULL;
        admm->needs_step = edge->is_fresh = true;
        core_note_change(learner->core);
    }
}

BodyOutcome admm_read_body(Learner *learner, Peer *peer, BodyKind kind, Slice bytes, Error *error) {
    AdmmBody body = {0};
    BodyOutcome outcome = BODY_REFUSED;
    if (parse_body(learner, bytes, &body, error)) {
        if (peer->weight > 0) {
            take_body(learner, peer, kind, &body);
            admm_update_tree(learner);
        }
        bool was_denied = kind == BODY_REPLY && ((const AdmmPeer *)peer->link)->was_denied;
        outcome = was_denied ? BODY_FRUITLESS : BODY_TAKEN;
    }
    admm_body_free(&body);
    return outcome;
}
