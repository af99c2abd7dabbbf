/* Views of a learner. */
#include "daemon/learner/state.h"
#include "proto/base/random.h"
#include "proto/features/scaling.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PROBE_SEED = 1 };

const Estimate *learner_estimate(const Learner *learner) {
    return learner->method->estimate(learner);
}

static const Estimate *fleet_estimate(const Learner *learner) {
    const MethodOps *method = learner->method;
    return (method->fleet_estimate ? method->fleet_estimate : method->estimate)(learner);
}

/* Rows that stay home reach predictions as a personal model does. */
Model *learner_model(const Learner *learner) {
    const Estimate *own = learner_estimate(learner);
    const Estimate *estimate = fleet_estimate(learner)->rows ? fleet_estimate(learner) : own;
    Personal *personal = learner->personal.personal || estimate == own
                             ? personal_retain(learner->personal.personal)
                             : personal_new(estimate_retain(own));
    Estimate *copy = learner->method->replaces_estimate ? NULL : estimate_copy(estimate);
    Model *model = model_new_tracked(learner->map, copy ? copy : estimate, personal,
                                     learner->own_sums ? learner->own_sums->tracks : NULL);
    personal_release(personal);
    estimate_release(copy);
    return model;
}

const Recipe *learner_recipe(const Learner *learner) {
    return learner->recipe;
}

const FeatureMap *learner_map(const Learner *learner) {
    return learner->map;
}

uint64_t learner_version(const Learner *learner) {
    return learner->version;
}

const ReadMemory *learner_memory(const Learner *learner) {
    return &learner->backlog.memory;
}

Progression learner_progression(const Learner *learner) {
    const Backlog *backlog = &learner->backlog;
    return (Progression){
        .first_record = learner->first_record,
        .first_time_s = backlog->first_time_s,
        .last_read = learner->last_committed,
        .last_learned = learner->last_learned,
        .read_bytes = backlog->read_bytes,
        .backlog_bytes = backlog->read_bytes - backlog->delivered_bytes,
        .rows = learner->rows,
        .rows_before = learner->rows_read_before,
        .is_reading = backlog->is_reading,
        .failure = backlog->failure.kind == ERROR_NONE ? NULL : &backlog->failure,
    };
}

bool learner_check_yield(const Learner *learner, Error *error) {
    return log_reader_check_yield(&learner->backlog.head, error);
}

cJSON *learner_describe_reading(const Learner *learner) {
    return log_reader_describe(&learner->backlog.head);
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

static void probe(const Learner *learner, const Estimate *estimate, AgentReport *report) {
    size_t width = estimate->width;
    RowBlock rows = probe_rows(&learner->recipe->model);
    double *design = mem_resize(NULL, rows.count * width, sizeof *design);
    features_map(learner->map, &rows, design);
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

AgentReport learner_report(const Learner *learner) {
    const Topology *topology = mesh_topology(learner->mesh);
    const Topology *in_force = channel_topology(&learner->channel);
    const Estimate *estimate = fleet_estimate(learner);
    AgentReport report = {
        .incarnation = learner->incarnation,
        .generation = learner->generation,
        .fingerprint = learner->recipe->fingerprint,
        .learning = *learner_settings(learner),
        .rows = learner->rows,
        .rows_learned = learner->rows_learned,
        .model_rows = estimate->rows,
        .round = learner->round,
        .flush = learner->flush,
        .is_forgotten = learner_is_forgotten(learner),
        .version = learner->version,
        .is_member = topology_has(topology, learner->id),
        .topology_version = in_force->version,
        .topology_hash = in_force->hash,
        .pending_topology_version = topology == in_force ? 0 : topology->version,
        .peers = channel_report(&learner->channel),
        .peer_count = learner->channel.peer_count,
        .rmse = running_error_recent(&learner->error),
        .past_rmse = running_error_past(&learner->error),
        .is_drifting = running_error_drifts(&learner->error),
        .log_loss = NAN,
    };
    /* The log loss swings with every rare event, so it shows no drift. */
    if (spec_class_count(&learner->recipe->model)) {
        report.log_loss = report.rmse * report.rmse;
        report.rmse = report.past_rmse = NAN;
        report.is_drifting = false;
    }
    snprintf(report.id, sizeof report.id, "%s", learner->id);
    if (!report.is_member) {
        snprintf(report.problem, sizeof report.problem,
                 "it is no member of topology version %" PRIu64 ": %s", topology->version,
                 mesh_membership(learner->mesh).is_retired
                     ? "it is retired"
                     : "`meshfit apply` has not published it");
    }
    report.strangers = mesh_strangers(learner->mesh, &report.stranger_count);
    probe(learner, estimate, &report);
    personal_fitter_report(learner, &report);
    quarantine_report(learner, &report);
    learner->method->report(learner, &report);
    return report;
}
