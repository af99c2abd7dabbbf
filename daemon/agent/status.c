/* Views of an agent. */
#include "daemon/agent/state.h"
#include "proto/base/random.h"
#include "proto/features/scaling.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PROBE_SEED = 1 };

const Estimate *agent_estimate(const Agent *agent) {
    return agent->learner->estimate(agent);
}

Model *agent_model(const Agent *agent) {
    const Estimate *estimate = agent_estimate(agent);
    Estimate *copy = agent->learner->replaces_estimate ? NULL : estimate_copy(estimate);
    Model *model = model_new_personal(agent->map, copy ? copy : estimate, agent->personal.personal);
    estimate_release(copy);
    return model;
}

Topology *agent_topology(const Agent *agent) {
    return agent->topology;
}

/* Inputs spread evenly over one scale to either side of their centre. */
static RowBlock probe_rows(const ModelSpec *model) {
    RowBlock rows = block_new(model->input_count, model->target_count);
    block_extend(&rows, REPORT_PROBE_ROWS);
    Random random = random_new(PROBE_SEED, 0);
    for (size_t i = 0; i < REPORT_PROBE_ROWS * model->input_count; i++) {
        const ColumnSpec *input = &model->inputs[i % model->input_count];
        rows.inputs[i] = input->level_count
                             ? (double)random_below(&random, input->level_count)
                             : column_unscaled(input, 2 * random_uniform(&random) - 1);
    }
    return rows;
}

static void probe(const Agent *agent, const Estimate *estimate, AgentReport *report) {
    size_t width = estimate->width;
    RowBlock rows = probe_rows(&agent->fleet->recipe->model);
    double *design = mem_resize(NULL, rows.count * width, sizeof *design);
    features_map(agent->map, &rows, design);
    report->probe_count = rows.count * estimate->target_count;
    report->probes = mem_alloc(report->probe_count, sizeof *report->probes);
    for (size_t i = 0; i < report->probe_count; i++) {
        const double *features = design + i / estimate->target_count * width;
        const double *coefficients = estimate->coefficients + i % estimate->target_count * width;
        for (size_t j = 0; j < width; j++) {
            report->probes[i] += features[j] * coefficients[j];
        }
    }
    free(design);
    block_free(&rows);
}

static void report_peers(const Agent *agent, Instant now, AgentReport *report) {
    report->peers = mem_alloc(agent->peer_count, sizeof *report->peers);
    for (size_t i = 0; i < agent->peer_count; i++) {
        report->peers[report->peer_count++] = agent->peers[i].report;
    }
    report->strangers = mem_alloc(MAX_STRANGERS, sizeof *report->strangers);
    for (size_t i = 0; i < MAX_STRANGERS; i++) {
        if (agent->strangers[i].expires_ms > now.monotonic_ms) {
            report->strangers[report->stranger_count++] = agent->strangers[i].report;
        }
    }
}

AgentReport agent_report(const Agent *agent, Instant now) {
    const Estimate *estimate = agent_estimate(agent);
    AgentReport report = {
        .incarnation = agent->incarnation,
        .generation = agent->generation,
        .fingerprint = agent->fleet->recipe->fingerprint,
        .learning = *agent_settings(agent),
        .rows = agent->rows,
        .rows_learned = agent->rows_learned,
        .model_rows = estimate->rows,
        .round = agent->round,
        .flush = agent->flush,
        .is_forgotten = agent_is_forgotten(agent),
        .is_member = membership_has(agent->topology, agent->id),
        .topology_version = agent->in_force->version,
        .topology_hash = agent->in_force->hash,
        .topology_round = agent->changeover.round,
        .pending_topology_version =
            agent->topology == agent->in_force ? 0 : agent->topology->version,
        .rmse = running_error_recent(&agent->error),
        .past_rmse = running_error_past(&agent->error),
        .is_drifting = running_error_drifts(&agent->error),
        .log_loss = NAN,
    };
    /* The log loss swings with every rare event, so it shows no drift. */
    if (spec_class_count(&agent->fleet->recipe->model)) {
        report.log_loss = report.rmse * report.rmse;
        report.rmse = report.past_rmse = NAN;
        report.is_drifting = false;
    }
    memcpy(report.id, agent->id, sizeof report.id);
    if (!report.is_member) {
        snprintf(report.problem, sizeof report.problem,
                 "it is no member of topology version %" PRIu64 ": %s", agent->topology->version,
                 agent->is_retired ? "it is retired" : "`meshfit apply` has not published it");
    }
    report_peers(agent, now, &report);
    probe(agent, estimate, &report);
    personal_fitter_report(agent, &report);
    quarantine_report(agent, &report);
    agent->learner->report(agent, &report);
    return report;
}

cJSON *agent_status(const Agent *agent, Instant now) {
    AgentReport report = agent_report(agent, now);
    cJSON *json = report_to_json(&report);
    report_free(&report);
    return json;
}
