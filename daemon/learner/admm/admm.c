#include "daemon/learner/admm/admm.h"

#include <stdlib.h>
#include <string.h>

static uint32_t hash_terms(const Recipe *recipe) {
    Buffer bytes = {0};
    wire_put_f64(&bytes, recipe->learning.penalty.lambda);
    buffer_append(&bytes, recipe->metric, recipe->model.input_count * sizeof *recipe->metric);
    uint32_t hash = (uint32_t)wire_hash(buffer_slice(&bytes));
    buffer_free(&bytes);
    return hash;
}

static void create(Learner *learner) {
    const Recipe *recipe = learner->recipe;
    size_t size = admm_vector_size(learner->map);
    Admm *admm = mem_alloc(1, sizeof *admm);
    *admm = (Admm){
        .size = size,
        .terms = hash_terms(recipe),
        .own = {.agents = 1, .unsettled = 1},
        .is_tree_stale = true,
        .local = admm_local_new(learner->map, recipe->metric, recipe->learning.penalty.lambda),
        .trail = mem_alloc(size, sizeof(double)),
        .estimate = estimate_new(features_width(learner->map), recipe->model.target_count),
    };
    learner->learning = admm;
}

static void destroy(Learner *learner) {
    Admm *admm = learner->learning;
    admm_free_edges(admm);
    origins_free(&admm->known);
    summary_free(admm->new_sums);
    admm_local_free(admm->local);
    free(admm->trail);
    estimate_release(admm->estimate);
    free(admm);
}

static void clear_link(void *link) {
    memset(link, 0, sizeof(AdmmPeer));
}

static const Origins *known_origins(const Learner *learner) {
    return &((const Admm *)learner->learning)->known;
}

static void inherit(Learner *successor, const Learner *old) {
    if (old) {
        Buffer edges = {0};
        admm_encode_edges(old, &edges);
        admm_decode_edges(successor, &(WireReader){.rest = buffer_slice(&edges)});
        buffer_free(&edges);
    }
    admm_prune_edges(successor);
}

static void on_topology(Learner *learner, bool is_forward) {
    (void)is_forward;
    admm_prune_edges(learner);
}

static void encode(const Learner *learner, Buffer *out) {
    const Admm *admm = learner->learning;
    own_sums_encode(learner, out);
    wire_put_u8(out, (uint8_t)admm->own.unsettled);
    admm_put_vector(admm, admm->trail, out);
    admm_encode_edges(learner, out);
}

static void decode(Learner *learner, WireReader *reader) {
    Admm *admm = learner->learning;
    own_sums_decode(learner, reader);
    admm->own.unsettled = wire_get_u8(reader) != 0;
    free(admm->trail);
    admm->trail = admm_get_vector(admm, reader);
    reader->failed |= !admm->trail;
    admm_decode_edges(learner, reader);
    if (!reader->failed) {
        admm_step_now(learner);
    }
}

static const Estimate *estimate(const Learner *learner) {
    return ((const Admm *)learner->learning)->estimate;
}

static void report(const Learner *learner, AgentReport *report) {
    const Admm *admm = learner->learning;
    report->progress = admm->progress;
    report->contributed_rows = admm->stepped_rows;
    report->forgotten = origins_copy(&learner->forgotten).items;
    report->forgotten_count = learner->forgotten.count;
    if (*admm->problem) {
        memcpy(report->problem, admm->problem, REASON_SIZE);
    }
}

static bool covers_members(const Learner *learner) {
    const Admm *admm = learner->learning;
    return admm->is_settled && admm->progress.agents >= mesh_reached_count(learner->mesh);
}

const MethodOps ADMM_METHOD = {
    .link_size = sizeof(AdmmPeer),
    .replaces_estimate = true,
    .message_bytes = admm_message_bytes,
    .create = create,
    .destroy = destroy,
    .wants_record = own_sums_want_record,
    .take_record = own_sums_take_record,
    .advance = admm_advance,
    .clear_link = clear_link,
    .has_news = admm_has_news,
    .write_body = admm_write_body,
    .read_body = admm_read_body,
    .encode = encode,
    .decode = decode,
    .estimate = estimate,
    .report = report,
    .covers_members = covers_members,
    .known_origins = known_origins,
    .forget_origin = learner_forget_origin,
    .inherit = inherit,
    .can_encode = own_sums_can_encode,
    .on_topology = on_topology,
};
