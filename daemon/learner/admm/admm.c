#include "daemon/learner/admm/admm.h"

#include <stdlib.h>
#include <string.h>

static void create(Learner *learner) {
    double lambda = learner_settings(learner)->penalty.lambda;
    VectorShape shape = vector_shape(learner->map);
    Admm *admm = mem_alloc(1, sizeof *admm);
    *admm = (Admm){
        .size = shape.size,
        .terms = (uint32_t)wire_hash((Slice){(const char *)&lambda, sizeof lambda}),
        .own = {.agents = 1, .places = 1, .unsettled = 1},
        .is_tree_stale = true,
        .threshold = threshold_new(shape.size, learner_settings(learner)->tolerance),
        .local = admm_local_new(learner->map),
        .trail = mem_alloc(shape.size, sizeof(double)),
        .theta = mem_alloc(shape.size, sizeof(double)),
        .estimate = estimate_new(shape.width, shape.outputs),
    };
    admm->estimate->epoch = ++admm->epoch;
    batches_init(&admm->batches, learner);
    learner->learning = admm;
}

static void destroy(Learner *learner) {
    Admm *admm = learner->learning;
    admm_free_edges(admm);
    origins_free(&admm->known);
    batches_free(&admm->batches);
    for (MomentsKind kind = 0; kind < MOMENTS_KINDS; kind++) {
        moments_release(admm->moments[kind]);
    }
    moments_release(admm->scale.metric);
    moments_release(admm->vectors_scale.metric);
    admm_local_free(admm->local);
    own_fit_set(&admm->own_fit, NULL);
    free(admm->trail);
    free(admm->start);
    free(admm->theta);
    capture_release(admm->stepped);
    capture_release(admm->fitted);
    estimate_release(admm->estimate);
    estimate_release(admm->own_estimate);
    free(admm);
}

static const Origins *known_origins(const Learner *learner) {
    return &((const Admm *)learner->learning)->known;
}

static const Estimate *estimate(const Learner *learner) {
    const Admm *admm = learner->learning;
    return admm->own_estimate ? admm->own_estimate : admm->estimate;
}

static const Estimate *fleet_estimate(const Learner *learner) {
    return batches_are_alone(learner) ? estimate(learner)
                                      : ((const Admm *)learner->learning)->estimate;
}

/* Rows count once the agent's own predictions have them. */
static void report_rows(const Learner *learner, AgentReport *report) {
    const Admm *admm = learner->learning;
    const Batches *batches = &admm->batches;
    bool contributes = !learner_is_forgotten(learner);
    uint64_t fitted = admm->fitted && contributes ? admm->fitted->log_rows : 0;
    uint64_t home = contributes ? batches_home_rows(batches, admm->fitted) : 0;
    report->progress.stand_in_rows = admm->standing.rows - admm->own.rows;
    if (batches_are_alone(learner) || batches->is_borrowed || batches->at_cut) {
        report->contributed_rows = batches_are_alone(learner) ? fitted : 0;
        return;
    }
    report->contributed_rows =
        admm->stepped == batches->shared ? admm->own.rows
        : admm->stepped ? u64_min(batches_counted_rows(learner, admm->stepped), admm->own.rows)
                        : 0;
    report->rows_held_back = batches_is_full(batches, admm->fitted) ? 0
                             : batches->shared                      ? home
                                                                    : fitted;
    report->rows_deferred = batches_may_wait(learner) && learner->rows > report->contributed_rows
                                ? learner->rows - report->contributed_rows
                                : 0;
}

static void report(const Learner *learner, AgentReport *report) {
    const Admm *admm = learner->learning;
    report->progress = admm->progress;
    report_rows(learner, report);
    bool is_heard = admm->progress.link_gap <= learner_settings(learner)->tolerance;
    report->rows_shared = is_heard ? report->contributed_rows : 0;
    report->progress.batch_rows = admm->batches.size;
    report->progress.is_revising = admm_has_revision_due(admm);
    free(report->probes);
    report->probe_count = COUNT_OF(admm->probes);
    report->probes = mem_copy(admm->probes, COUNT_OF(admm->probes), sizeof(double));
    report->forgotten = origins_copy(&learner->forgotten).items;
    report->forgotten_count = learner->forgotten.count;
    if (*admm->problem) {
        memcpy(report->problem, admm->problem, REASON_SIZE);
    }
}

static bool covers_members(const Learner *learner) {
    const Admm *admm = learner->learning;
    return admm->is_settled && admm->reached >= mesh_reached_count(learner->mesh);
}

/* The rows of each are not known here, so all count alike. */
static Absence absence(const Learner *learner) {
    const Totals *fleet = &((const Admm *)learner->learning)->tree.fleet;
    double places = fmax(round(fleet->places), 1);
    double present = fmin(fleet->agents, (double)mesh_reached_count(learner->mesh));
    return (Absence){fleet->rows ? fmax(1 - present / places, 0) : 0,
                     places > (double)mesh_topology(learner->mesh)->count};
}

static void on_topology(Learner *learner, bool is_forward) {
    (void)is_forward;
    admm_switch_edges(learner);
}

const MethodOps ADMM_METHOD = {
    .link_size = sizeof(AdmmPeer),
    .replaces_estimate = true,
    .message_bytes = admm_message_bytes,
    .create = create,
    .destroy = destroy,
    .wants_record = batches_want_record,
    .take_record = own_sums_take_record,
    .advance = admm_advance,
    .clear_link = admm_clear_link,
    .has_news = admm_has_news,
    .write_body = admm_write_body,
    .read_body = admm_read_body,
    .encode = admm_encode,
    .decode = admm_decode,
    .estimate = estimate,
    .report = report,
    .covers_members = covers_members,
    .fleet_estimate = fleet_estimate,
    .absence = absence,
    .stake = batches_stake,
    .follow = admm_follow,
    .known_origins = known_origins,
    .forget_origin = learner_forget_origin,
    .can_encode = own_sums_can_encode,
    .on_topology = on_topology,
};
