/* An admm agent's part of a snapshot, and what it passes on to a successor. */
#include "daemon/learner/admm/admm.h"

#include <cblas.h>
#include <stdlib.h>

/* In its place the first format had a flag, and so 0 or 1. */
enum { FORMAT = 2 };

static void encode_edge(const Learner *learner, const Edge *edge, Buffer *out) {
    const Admm *admm = learner->learning;
    origin_encode(&edge->origin, out);
    tree_note_encode(&edge->note, features_spec(learner->map)->target_count, out);
    claim_encode(&edge->claim, out);
    for (MomentsKind kind = 0; kind < MOMENTS_KINDS; kind++) {
        moments_encode(edge->moments[kind], out);
    }
    wire_put_f64(out, edge->vectors.strength);
    wire_put_f64(out, edge->stand_in_weight);
    wire_put_f64(out, edge->stand_in_time_s);
    admm_put_vector(admm, edge->vectors.held, out);
    admm_put_vector(admm, edge->vectors.told, out);
}

/* While a job restates the vectors, they are still under the scale before. */
static void encode_edges(const Learner *learner, Buffer *out) {
    const Admm *admm = learner->learning;
    wire_put_u8(out, admm->tree.fleet.scale);
    origins_encode(&admm->known, out);
    wire_put_f64(out, admm->vectors_scale.rows);
    wire_put_f64(out, admm->vectors_scale.lambda);
    wire_put_u32(out, admm->vectors_scale.agents);
    moments_encode(admm->vectors_scale.metric, out);
    wire_put_u8(out, admm->vectors_scale.softness);
    for (size_t i = 0; i < admm->edge_count; i++) {
        if (admm->edges[i]->is_heard) {
            wire_put_u8(out, true);
            encode_edge(learner, admm->edges[i], out);
        }
    }
    wire_put_u8(out, false);
}

void admm_encode(const Learner *learner, Buffer *out) {
    const Admm *admm = learner->learning;
    own_sums_encode(learner, out);
    wire_put_u8(out, FORMAT);
    wire_put_u8(out, (uint8_t)admm->own.unsettled);
    admm_put_vector(admm, admm->trail, out);
    batches_encode(learner, out);
    encode_edges(learner, out);
}

static double get_size(WireReader *reader) {
    double value = wire_get_f64(reader);
    reader->failed |= !(value >= 0 && value <= SUMS_MAX_VALUE);
    return reader->failed ? 0 : value;
}

static void decode_edge(Learner *learner, WireReader *reader, bool is_first_format) {
    Admm *admm = learner->learning;
    const ModelSpec *spec = features_spec(learner->map);
    Origin origin = origin_decode(reader);
    Edge *edge = admm_add_edge(admm, origin.id);
    edge->origin = origin;
    edge->is_heard = true;
    edge->note = tree_note_decode(reader, spec->target_count, is_first_format);
    if (!is_first_format) {
        edge->claim = claim_decode(reader);
        for (MomentsKind kind = 0; kind < MOMENTS_KINDS; kind++) {
            moments_release(edge->moments[kind]);
            edge->moments[kind] = moments_decode(reader, spec);
        }
        edge->vectors.strength = get_size(reader);
        edge->stand_in_weight = get_size(reader);
        edge->stand_in_time_s = get_size(reader);
    }
    admm_set_vector(admm, &edge->vectors.held, &edge->held_tag, admm_get_vector(admm, reader));
    admm_set_vector(admm, &edge->vectors.told, &edge->told_tag, admm_get_vector(admm, reader));
}

static void set_scale(Admm *admm, AdmmScale scale) {
    admm_scale_set(&admm->scale, scale);
    admm_scale_set(&admm->vectors_scale, scale);
    admm_set_moments(&admm->moments[MOMENTS_METRIC], scale.metric);
}

/* Its vectors were plain coefficients, whose middle is where the fleet stood. */
static void start_from_first_format(Learner *learner) {
    Admm *admm = learner->learning;
    double *start = mem_alloc(admm->size, sizeof *start);
    double ends = 0;
    for (size_t i = 0; i < admm->edge_count; i++) {
        Edge *edge = admm->edges[i];
        if (edge->vectors.held && edge->vectors.told && admm->batches.moments) {
            cblas_daxpy((int)admm->size, 1, edge->vectors.held, 1, start, 1);
            cblas_daxpy((int)admm->size, 1, edge->vectors.told, 1, start, 1);
            ends += 2;
        } else {
            admm_set_vector(admm, &edge->vectors.held, &edge->held_tag, NULL);
            admm_set_vector(admm, &edge->vectors.told, &edge->told_tag, NULL);
        }
    }
    cblas_dscal((int)admm->size, 1 / fmax(ends, 1), start, 1);
    admm->start = start;
    set_scale(admm, (AdmmScale){
                        ldexp(1, admm->tree.fleet.scale), learner_settings(learner)->penalty.lambda,
                        (uint32_t)mesh_topology(learner->mesh)->count, admm->batches.moments, 0});
}

static void decode_edges(Learner *learner, WireReader *reader, bool is_first_format) {
    Admm *admm = learner->learning;
    admm->tree.fleet.scale = wire_get_u8(reader);
    origins_free(&admm->known);
    admm->known = origins_decode(reader);
    if (!is_first_format) {
        AdmmScale scale = {.rows = get_size(reader)};
        scale.lambda = get_size(reader);
        scale.agents = wire_get_u32(reader);
        scale.metric = moments_decode(reader, features_spec(learner->map));
        scale.softness = wire_get_u8(reader);
        reader->failed |= scale.softness > MAX_SOFTNESS;
        reader->failed |= scale.metric && (scale.rows < 1 || scale.agents < 1 || scale.lambda == 0);
        set_scale(admm, scale);
        moments_release(scale.metric);
    }
    while (wire_get_u8(reader)) {
        decode_edge(learner, reader, is_first_format);
    }
    admm->is_tree_stale = admm->needs_step = true;
}

void admm_decode(Learner *learner, WireReader *reader) {
    Admm *admm = learner->learning;
    own_sums_decode(learner, reader);
    unsigned format = wire_get_u8(reader);
    bool is_first_format = format < FORMAT;
    admm->own.unsettled = (is_first_format ? format : wire_get_u8(reader)) != 0;
    free(admm->trail);
    admm->trail = admm_get_vector(admm, reader);
    reader->failed |= !admm->trail || format > FORMAT;
    if (reader->failed) {
        return;
    }
    batches_decode(learner, is_first_format ? NULL : reader);
    decode_edges(learner, reader, is_first_format);
    if (reader->failed) {
        return;
    }
    if (is_first_format) {
        start_from_first_format(learner);
    }
    admm->rows_at_start = learner->rows;
    admm_step_now(learner);
}

/* A dormant successor has heard from nobody and shared nothing, so no job has its vectors. */
void admm_follow(Learner *successor, const Learner *old, bool takes_over) {
    bool is_alike = takes_over && old->recipe->fingerprint == successor->recipe->fingerprint &&
                    !learning_conflict(learner_settings(old), learner_settings(successor));
    if (old->incarnation == successor->incarnation) {
        batches_follow(successor, old, is_alike);
    }
    if (is_alike) {
        Buffer edges = {0};
        encode_edges(old, &edges);
        decode_edges(successor, &(WireReader){.rest = buffer_slice(&edges)}, false);
        buffer_free(&edges);
        admm_switch_edges(successor);
    }
}
