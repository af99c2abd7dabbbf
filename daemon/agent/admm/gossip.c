/* Body: a hash of the metric and the penalty, the frame's number, the sender's incarnation, the tag
 * of the vector that it holds, its TreeNote, the tag of its forgotten origins, those origins if the
 * receiver's tag differs, and a vector. A vector starts with the bytes in a number: 0, 4 or 8. */
#include "daemon/agent/admm/admm.h"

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

static uint32_t forgotten_tag(const Agent *agent) {
    uint64_t tag = 0;
    for (size_t i = 0; i < agent->forgotten.count; i++) {
        const Origin *origin = &agent->forgotten.items[i];
        tag = tag * 31 + (wire_hash(slice_of(origin->id)) ^ origin->incarnation);
    }
    return (uint32_t)tag;
}

static bool is_owed_forgotten(const Agent *agent, const AdmmPeer *link) {
    uint32_t tag = forgotten_tag(agent);
    return link->forgotten_tag != tag && link->told_forgotten_tag != tag;
}

bool admm_has_news(Agent *agent, Peer *peer) {
    const Admm *admm = agent->learning;
    const AdmmPeer *link = peer->link;
    const Edge *edge = admm_edge(agent, peer);
    if (link->must_repeat || admm_has_move(agent, edge) || is_owed_forgotten(agent, link)) {
        return true;
    }
    TreeSetting setting = admm_tree_setting(agent);
    TreeNote note = tree_note(&admm->tree, &edge->note);
    return tree_note_is_news(&link->told_note, &note, &setting, agent_is_awaited(agent));
}

/* From here on, the neighbour is taken to hold the vector as it will read it. */
static void commit_move(Agent *agent, Edge *edge) {
    Admm *admm = agent->learning;
    AdmmLink *vectors = &edge->vectors;
    for (size_t i = 0; i < admm->size; i++) {
        double value = fmax(fmin(vectors->next[i], MAX_VALUE), -MAX_VALUE);
        vectors->next[i] = vectors->needs_doubles ? value : (float)value;
    }
    admm_set_vector(admm, &vectors->told, &edge->told_tag, vectors->next);
    vectors->next = NULL;
    threshold_spend(&admm->threshold, 1 / (double)agent->peer_count);
    admm->needs_step = true;
}

static void write_vector(Agent *agent, Peer *peer, BodyKind kind, Buffer *out) {
    const Admm *admm = agent->learning;
    AdmmPeer *link = peer->link;
    Edge *edge = admm_edge(agent, peer);
    bool has_move = admm_has_move(agent, edge);
    link->must_repeat &= edge->vectors.told != NULL;
    bool is_due = has_move || link->must_repeat;
    bool sends = is_due && peer_may_send(agent, peer, admm->size * sizeof(float));
    if (kind == BODY_REQUEST) {
        link->was_denied = is_due && !sends;
    }
    if (sends && has_move) {
        commit_move(agent, edge);
    }
    if (sends) {
        link->told_number = admm->frames_written;
        link->must_repeat = false;
    }
    admm_put_vector(admm, sends ? edge->vectors.told : NULL, out);
}

void admm_write_body(Agent *agent, Peer *peer, BodyKind kind, Buffer *out) {
    Admm *admm = agent->learning;
    AdmmPeer *link = peer->link;
    const Edge *edge = admm_edge(agent, peer);
    wire_put_u32(out, admm->terms);
    wire_put_u64(out, ++admm->frames_written);
    wire_put_u64(out, agent->incarnation);
    wire_put_u32(out, edge->held_tag);
    link->told_note = tree_note(&admm->tree, &edge->note);
    tree_note_encode(&link->told_note, agent->fleet->recipe->model.target_count, out);
    link->told_forgotten_tag = forgotten_tag(agent);
    wire_put_u32(out, link->told_forgotten_tag);
    bool is_known = link->told_forgotten_tag == link->forgotten_tag;
    origins_encode(is_known ? &(Origins){0} : &agent->forgotten, out);
    write_vector(agent, peer, kind, out);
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

static bool parse_body(const Agent *agent, Slice bytes, Body *body, Error *error) {
    const Admm *admm = agent->learning;
    WireReader reader = {.rest = bytes};
    uint32_t terms = wire_get_u32(&reader);
    body->number = wire_get_u64(&reader);
    body->incarnation = wire_get_u64(&reader);
    body->held_tag = wire_get_u32(&reader);
    body->note = tree_note_decode(&reader, agent->fleet->recipe->model.target_count);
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
    double ahead_s = body->note.totals.time_s - agent->now.wall_s;
    return ahead_s <= fmax(agent_settings(agent)->half_life.seconds, MIN_CLOCK_SKEW_S) ||
           error_set(error, ERROR_INVALID,
                     "it knows of rows from %.0f s in the future; check both clocks", ahead_s);
}

/* Whether the peer wrote this frame after our last vector had arrived, or been lost. */
static bool answers_last_vector(const Peer *peer, BodyKind kind) {
    const AdmmPeer *link = peer->link;
    return kind == BODY_REPLY ? link->request_number >= link->told_number
                              : !peer->is_dialling || link->request_number != link->told_number;
}

static void take_note(Agent *agent, Edge *edge, const Body *body) {
    Admm *admm = agent->learning;
    admm->needs_step |= !edge->is_heard;
    admm->is_tree_stale = edge->is_heard = true;
    edge->note = body->note;
    edge->origin.incarnation = body->incarnation;
    edge->silent_since_ms = agent->now.monotonic_ms;
    if (admm->known.count < MAX_ORIGINS) {
        origins_put(&admm->known, &edge->origin);
    }
}

static void take_body(Agent *agent, Peer *peer, BodyKind kind, Body *body) {
    Admm *admm = agent->learning;
    AdmmPeer *link = peer->link;
    Edge *edge = admm_edge(agent, peer);
    if (answers_last_vector(peer, kind)) {
        link->must_repeat = edge->vectors.told && body->held_tag != edge->told_tag;
    }
    for (size_t i = 0; i < body->forgotten.count; i++) {
        agent_forget_origin(agent, &body->forgotten.items[i]);
    }
    if (body->number > link->note_number) {
        link->note_number = body->number;
        link->forgotten_tag = body->forgotten_tag;
        take_note(agent, edge, body);
    }
    if (body->vector && body->number > link->vector_number && edge->is_heard) {
        link->vector_number = body->number;
        admm_set_vector(admm, &edge->vectors.held, &edge->held_tag, body->vector);
        body->vector = NULL;
        admm->needs_step = edge->is_fresh = true;
        saver_note_change(agent);
    }
}

BodyOutcome admm_read_body(Agent *agent, Peer *peer, BodyKind kind, const Frame *frame,
                           Error *error) {
    Body body = {0};
    BodyOutcome outcome = BODY_REFUSED;
    if (parse_body(agent, frame->body, &body, error)) {
        take_body(agent, peer, kind, &body);
        bool was_denied = kind == BODY_REPLY && ((const AdmmPeer *)peer->link)->was_denied;
        outcome = was_denied ? BODY_FRUITLESS : BODY_TAKEN;
    }
    origins_free(&body.forgotten);
    free(body.vector);
    return outcome;
}
