#include "daemon/learner/admm/admm.h"

#include <stdlib.h>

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
        reader->failed |= !(fabs(vector[i]) <= ADMM_MAX_VALUE);
    }
    if (reader->failed) {
        free(vector);
        return NULL;
    }
    return vector;
}

void claim_encode(const RowClaim *claim, Buffer *out) {
    wire_put_u64(out, claim->incarnation);
    wire_put_u32(out, claim->generation);
    wire_put_u32(out, claim->session);
    wire_put_u64(out, claim->rows);
}

RowClaim claim_decode(WireReader *reader) {
    RowClaim claim = {.incarnation = wire_get_u64(reader)};
    claim.generation = wire_get_u32(reader);
    claim.session = wire_get_u32(reader);
    claim.rows = wire_get_u64(reader);
    return claim;
}

void admm_body_decode(const Learner *learner, WireReader *reader, AdmmBody *body) {
    const Admm *admm = learner->learning;
    body->terms = wire_get_u32(reader);
    body->number = wire_get_u64(reader);
    body->claim = claim_decode(reader);
    body->echo = claim_decode(reader);
    body->scale_tag = wire_get_u32(reader);
    body->held_tag = wire_get_u32(reader);
    body->note = tree_note_decode(reader, features_spec(learner->map)->target_count, false);
    body->forgotten_tag = wire_get_u32(reader);
    body->forgotten = origins_decode(reader);
    for (MomentsKind kind = 0; kind < MOMENTS_KINDS; kind++) {
        body->moments_tags[kind] = wire_get_u32(reader);
        body->has_moments[kind] = wire_get_u8(reader) != 0;
        body->moments[kind] =
            body->has_moments[kind] ? moments_decode(reader, features_spec(learner->map)) : NULL;
    }
    body->vector = admm_get_vector(admm, reader);
}

void admm_body_free(AdmmBody *body) {
    origins_free(&body->forgotten);
    for (MomentsKind moments = 0; moments < MOMENTS_KINDS; moments++) {
        moments_release(body->moments[moments]);
    }
    free(body->vector);
}
