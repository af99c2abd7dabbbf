/* Body: a hash of the metric and the penalty, the frame's number, the sender's incarnation, the tag
 * of the vector that it holds, its TreeNote, the tag of its forgotten origins, those origins if the
 * receiver's tag differs, and a vector. A vector starts with the bytes in a number: 0, 4 or 8. */
#include "daemon/learner/admm/admm.h"

#include <stdlib.h>
#include <string.h>

static const double MIN_CLOCK_SKEW_S = 10;
/* Within single precision, and beyond any sound coefficient. */
static const double MAX_VALUE = 1e38;

size_t admm_message_bytes(const FeatureMap *map, const Learning *learning) {
    (void)learning;
    return admm_vector_size(map) * sizeof(double);
}

static size_t number_bytes(const Admm *admm, const double *vector) {
    for (size_t i = 0; i < admm->size; i++) {
        if ((double)(float)vector[i] != vector[i]) {
            return sizeof(double);
        }
    }
    return sizeof(float);
}

void admm_put_vector(const Admm *admm, const double *vector, Buffer *out) {
    size_t bytes = vector ? number_bytes(admm, vector) : 0;
    wire_put_u8(out, (uint8_t)bytes);
    for (size_t i = 0; bytes == sizeof(float) && i < admm->size; i++) {
        wire_put_f32(out, (float)vector[i]);
    }
    if (bytes == sizeof(double)) {
        wire_put_doubles(out, vector, admm->size);
    }
}

double *admm_get_vector(const Admm *admm, WireReader *reader) {
    size_t bytes = wire_get_u8(reader);
    reader->failed |= bytes != 0 && bytes != sizeof(float) && bytes != sizeof(double);
    if (bytes == 0) {
        return NULL;
    }
    double *vector = mem_alloc(admm->size, sizeof *vector);
    for (size_t i = 0; i < admm->size; i++) {
        vector[i] = bytes == sizeof(float) ? wire_get_f32(reader) : wire_get_f64(reader);
        reader->failed |= !(fabs(vector[i]) <= MAX_VALUE);
    }
    if (reader->failed) {
        free(vector);
        return NULL;
    }
    return vector;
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

bool admm_has_news(Learner *learner, Peer *peer) {
    const Admm *admm = learner->learning;
    const AdmmPeer *link = peer->link;
    const Edge *edge = admm_edge(learner, peer);
    if (link->must_repeat || admm_has_move(learner, edge) || is_owed_forgotten(learner, link)) {
        return true;
    }
    TreeSetting setting = admm_tree_setting(learner);
    TreeNote note = tree_note(&admm->tree, &edge->note);
    return tree_note_is_news(&link->told_note, &note, &setting, learner_is_awaited(learner));
}

/* From here on, the neighbour is taken to hold the vector as it will read it. */
static void commit_move(Learner *learner, Edge *edge) {
    Admm *admm = learner->learning;
    AdmmLink *vectors = &edge->vectors;
    for (size_t i = 0; i < admm->size; i++) {
        double value = fmax(fmin(vectors->next[i], MAX_VALUE), -MAX_VALUE);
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
    link->must_repeat &= edge->vectors.told != NULL;
    bool is_due = has_move || link->must_repeat;
    bool sends = is_due && peer_may_send(peer, admm->size * sizeof(float));
    if (kind == BODY_REQUEST) {
        link->was_denied = is_due && !sends;
    }
    if (sends && has_move) {
        commit_move(learner, edge);
    }
    if (sends) {
        link->told_number = admm->frames_written;
        link->must_repeat = false;
    }
    admm_put_vector(admm, sends ? edge->vectors.told : NULL, out);
}

void admm_write_body(Learner *learner, Peer *peer, BodyKind kind, Buffer *out) {
    Admm *admm = learner->learning;
    AdmmPeer *link = peer->link;
    const Edge *edge = admm_edge(learner, peer);
    wire_put_u32(out, admm->terms);
    wire_put_u64(out, ++admm->frames_written);
    wire_put_u64(out, learner->incarnation);
    wire_put_u32(out, edge->held_tag);
    link->told_note = tree_note(&admm->tree, &edge->note);
    tree_note_encode(&link->told_note, learner->recipe->model.target_count, out);
    link->told_forgotten_tag = forgotten_tag(learner);
    wire_put_u32(out, link->told_forgotten_tag);
    bool is_known = link->told_forgotten_tag == link->forgotten_tag;
    origins_encode(is_known ? &(Origins){0} : &learner->forgotten, out);
    write_vector(learner, peer, kind, out);
    if (kind == BODY_REQUEST) {
        link->request_number = admm->frames_written;
    }
}

typedef struct {
    uint64_t number;
    uint64_t incarnation;
    uint32_t held_tag;
    TreeNote note;
    uint32_t forgotten_tag;
    Origins forgotten;
    double *vector;
} Body;

static bool parse_body(const Learner *learner, Slice bytes, Body *body, Error *error) {
    const Admm *admm = learner->learning;
    WireReader reader = {.rest = bytes};
    uint32_t terms = wire_get_u32(&reader);
    body->number = wire_get_u64(&reader);
    body->incarnation = wire_get_u64(&reader);
    body->held_tag = wire_get_u32(&reader);
    body->note = tree_note_decode(&reader, learner->recipe->model.target_count);
    body->forgotten_tag = wire_get_u32(&reader);
    body->forgotten = origins_decode(&reader);
    body->vector = admm_get_vector(admm, &reader);
    if (!wire_finished(&reader)) {
        return error_set(error, ERROR_MALFORMED,
                         "its frame is damaged, or holds a number that is not finite");
    }
    if (terms != admm->terms) {
        return error_set(error, ERROR_CONFLICT,
                         "its learning.penalty or learning.metric differs from this agent's");
    }
    /* All other rows would decay to that time, and vanish. */
    double ahead_s = body->note.totals.time_s - learner->core->now.wall_s;
    return ahead_s <= fmax(learner_settings(learner)->half_life.seconds, MIN_CLOCK_SKEW_S) ||
           error_set(error, ERROR_INVALID,
                     "it knows of rows from %.0f s in the future; check both clocks", ahead_s);
}

/* Whether the peer wrote this frame after our last vector had arrived, or been lost. */
static bool answers_last_vector(const Peer *peer, BodyKind kind) {
    const AdmmPeer *link = peer->link;
    return kind == BODY_REPLY ? link->request_number >= link->told_number
                              : !peer_is_asked(peer) || link->request_number != link->told_number;
}

static void take_note(Learner *learner, Edge *edge, const Body *body) {
    Admm *admm = learner->learning;
    admm->needs_step |= !edge->is_heard;
    admm->is_tree_stale = edge->is_heard = true;
    edge->note = body->note;
    edge->origin.incarnation = body->incarnation;
    edge->silent_since_ms = learner->core->now.monotonic_ms;
    if (admm->known.count < MAX_ORIGINS) {
        origins_put(&admm->known, &edge->origin);
    }
}

static void take_body(Learner *learner, Peer *peer, BodyKind kind, Body *body) {
    Admm *admm = learner->learning;
    AdmmPeer *link = peer->link;
    Edge *edge = admm_edge(learner, peer);
    if (answers_last_vector(peer, kind)) {
        link->must_repeat = edge->vectors.told && body->held_tag != edge->told_tag;
    }
    for (size_t i = 0; i < body->forgotten.count; i++) {
        learner_forget_origin(learner, &body->forgotten.items[i]);
    }
    if (body->number > link->note_number) {
        link->note_number = body->number;
        link->forgotten_tag = body->forgotten_tag;
        take_note(learner, edge, body);
    }
    if (body->vector && body->number > link->vector_number && edge->is_heard) {
        link->vector_number = body->number;
        admm_set_vector(admm, &edge->vectors.held, &edge->held_tag, body->vector);
        body->vector = NULL;
        admm->needs_step = edge->is_fresh = true;
        core_note_change(learner->core);
    }
}

BodyOutcome admm_read_body(Learner *learner, Peer *peer, BodyKind kind, Slice bytes, Error *error) {
    Body body = {0};
    BodyOutcome outcome = BODY_REFUSED;
    if (parse_body(learner, bytes, &body, error)) {
        take_body(learner, peer, kind, &body);
        bool was_denied = kind == BODY_REPLY && ((const AdmmPeer *)peer->link)->was_denied;
        outcome = was_denied ? BODY_FRUITLESS : BODY_TAKEN;
    }
    origins_free(&body.forgotten);
    free(body.vector);
    return outcome;
}
