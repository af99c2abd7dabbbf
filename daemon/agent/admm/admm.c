#include "daemon/agent/admm/admm.h"

#include <stdlib.h>
#include <string.h>

static uint32_t hash_terms(const Fleet *fleet) {
    Buffer bytes = {0};
    wire_put_f64(&bytes, fleet->recipe->learning.penalty.lambda);
    buffer_append(&bytes, fleet->recipe->metric,
                  fleet->recipe->model.input_count * sizeof *fleet->recipe->metric);
    uint32_t hash = (uint32_t)wire_hash(buffer_slice(&bytes));
    buffer_free(&bytes);
    return hash;
}

static void create(Agent *agent) {
    const Fleet *fleet = agent->fleet;
    size_t size = admm_vector_size(agent->map);
    Admm *admm = mem_alloc(1, sizeof *admm);
    *admm = (Admm){
        .size = size,
        .terms = hash_terms(fleet),
        .own = {.agents = 1, .unsettled = 1},
        .is_tree_stale = true,
        .local = admm_local_new(agent->map, fleet->recipe->metric,
                                fleet->recipe->learning.penalty.lambda),
        .trail = mem_alloc(size, sizeof(double)),
        .estimate = estimate_new(features_width(agent->map), fleet->recipe->model.target_count),
    };
    agent->learning = admm;
}

static void destroy(Agent *agent) {
    Admm *admm = agent->learning;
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

static const Origins *known_origins(const Agent *agent) {
    return &((const Admm *)agent->learning)->known;
}

static void inherit(Agent *successor, const Agent *old) {
    if (old) {
        Buffer edges = {0};
        admm_encode_edges(old, &edges);
        admm_decode_edges(successor, &(WireReader){.rest = buffer_slice(&edges)});
        buffer_free(&edges);
    }
}

static void encode(const Agent *agent, Buffer *out) {
    const Admm *admm = agent->learning;
    own_sums_encode(agent, out);
    wire_put_u8(out, (uint8_t)admm->own.unsettled);
    admm_put_vector(admm, admm->trail, out);
    admm_encode_edges(agent, out);
}

static void decode(Agent *agent, WireReader *reader) {
    Admm *admm = agent->learning;
    own_sums_decode(agent, reader);
    admm->own.unsettled = wire_get_u8(reader) != 0;
    free(admm->trail);
    admm->trail = admm_get_vector(admm, reader);
    reader->failed |= !admm->trail;
    admm_decode_edges(agent, reader);
    if (!reader->failed) {
        peers_follow_topology(agent);
        admm_step_now(agent);
    }
}

static const Estimate *estimate(const Agent *agent) {
    return ((const Admm *)agent->learning)->estimate;
}

static void report(const Agent *agent, AgentReport *report) {
    const Admm *admm = agent->learning;
    report->progress = admm->progress;
    report->contributed_rows = admm->stepped_rows;
    report->forgotten = origins_copy(&agent->forgotten).items;
    report->forgotten_count = agent->forgotten.count;
    if (*admm->problem) {
        memcpy(report->problem, admm->problem, REASON_SIZE);
    }
}

static bool covers_members(const Agent *agent) {
    return ((const Admm *)agent->learning)->covers_members;
}

const Learner ADMM_LEARNER = {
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
    .forget_origin = agent_forget_origin,
    .inherit = inherit,
    .can_encode = own_sums_can_encode,
    .on_switch = admm_prune_edges,
};
