#include "daemon/learner/consensus/iterate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* When one agent trips the guard, its neighbours are within this factor of it. */
static const double NEARLY_DIVERGED = 1e4;

size_t iterate_message_bytes(const FeatureMap *map, const Learning *learning) {
    (void)learning;
    return features_width(map) * features_spec(map)->target_count * sizeof(double);
}

void iterate_init(Iterate *iterate, const Learner *learner) {
    size_t width = features_width(learner->map);
    size_t targets = learner->recipe->model.target_count;
    *iterate = (Iterate){
        .stepper = stepper_new(width, targets, learner_settings(learner)->step),
        .estimate = estimate_new(width, targets),
        .size = width * targets,
        .errors = mem_alloc((learner_settings(learner)->batch + 1) * targets, sizeof(double)),
    };
}

void iterate_free(Iterate *iterate) {
    pipeline_free(&iterate->pipeline);
    estimate_release(iterate->estimate);
    free(iterate->errors);
}

bool iterate_wants_record(const Learner *learner) {
    return pipeline_wants_record(&((const Iterate *)learner->learning)->pipeline);
}

void iterate_take_record(Learner *learner, ParsedRecord *record) {
    pipeline_take_record(&((Iterate *)learner->learning)->pipeline, learner, record);
}

const Estimate *iterate_estimate(const Learner *learner) {
    return ((const Iterate *)learner->learning)->estimate;
}

void iterate_learn(Iterate *iterate, Learner *learner, Batch rows, double *into) {
    size_t batch_rows = learner_settings(learner)->batch;
    size_t targets = iterate->stepper.target_count;
    double *squares = iterate->errors + batch_rows * targets;
    memset(squares, 0, targets * sizeof *squares);
    for (size_t first = 0; first < rows.rows; first += batch_rows) {
        Batch batch = {size_min(batch_rows, rows.rows - first),
                       rows.design + first * iterate->stepper.width,
                       rows.targets + first * targets};
        consensus_adapt(&iterate->stepper, batch, iterate->estimate->coefficients, into,
                        iterate->errors);
        for (size_t row = 0; row < batch.rows; row++) {
            for (size_t k = 0; k < targets; k++) {
                squares[k] +=
                    iterate->errors[row * targets + k] * iterate->errors[row * targets + k];
            }
        }
    }
    running_error_add(&learner->error, &learner->recipe->model, squares, rows.rows);
}

static void describe_divergence(const Iterate *iterate, char *text, size_t size) {
    if (iterate->stepper.step == 0) {
        snprintf(text, size, "the estimate diverged: the rows are too large for their scaling");
        return;
    }
    snprintf(text, size,
             "the estimate diverged under learning.step %g; a step of %g would work, and so would "
             "\"auto\": change it in the fleet file and restart the agents",
             iterate->stepper.step, iterate->suggested_step);
}

static void clear_estimate(Iterate *iterate, Learner *learner) {
    memset(iterate->estimate->coefficients, 0, iterate->size * sizeof(double));
    iterate->estimate->rows = iterate->borrowed_rows = 0;
    learner->error = (RunningError){0};
}

/* By Gershgorin's theorem. The eigenvalue itself would take seconds in a large fleet. */
static double lambda_min_bound(const Topology *topology) {
    double least = 1;
    for (size_t i = 0; i < topology->count; i++) {
        least = fmin(least, topology->weights[i * topology->count + i]);
    }
    return 2 * least - 1;
}

bool iterate_guard(Iterate *iterate, Learner *learner, const double *values) {
    if (!consensus_has_diverged(&iterate->stepper, values)) {
        return true;
    }
    iterate->has_diverged = true;
    iterate->suggested_step =
        consensus_safe_step(&iterate->stepper, lambda_min_bound(mesh_topology(learner->mesh)));
    clear_estimate(iterate, learner);
    describe_divergence(iterate, iterate->estimate->warning, sizeof iterate->estimate->warning);
    learner_notice(learner, true, "%s", iterate->estimate->warning);
    core_draw_ticket(learner->core);
    return false;
}

void iterate_count_rows(Iterate *iterate, const Learner *learner, uint64_t borrowed_rows) {
    iterate->borrowed_rows = size_max(iterate->borrowed_rows, borrowed_rows);
    if (!iterate->has_diverged) {
        iterate->estimate->rows =
            learner->rows_learned ? learner->rows_learned : iterate->borrowed_rows;
    }
}

bool iterate_read_values(const Iterate *iterate, WireReader *reader, double *values, Error *error) {
    wire_get_doubles(reader, values, iterate->size);
    /* A stepper that has seen no rows objects only to what would overflow. */
    Stepper lenient = stepper_new(iterate->stepper.width, iterate->stepper.target_count, 0);
    return !consensus_has_diverged(&lenient, values) ||
           error_set(error, ERROR_INVALID,
                     "its estimate holds NaN, or a number that is not finite");
}

void iterate_encode(const Iterate *iterate, Buffer *out) {
    pipeline_encode(&iterate->pipeline, out);
    stepper_encode(&iterate->stepper, out);
    wire_put_f64(out, iterate->stepper.step);
    wire_put_u8(out, iterate->has_diverged);
    wire_put_f64(out, iterate->suggested_step);
    wire_put_u64(out, iterate->borrowed_rows);
    wire_put_doubles(out, iterate->estimate->coefficients, iterate->size);
}

static bool was_blowing_up(const Iterate *iterate, double step) {
    Stepper stepper = iterate->stepper;
    stepper.step = step;
    stepper.peak_energy = fmax(stepper.peak_energy, 1) * NEARLY_DIVERGED * NEARLY_DIVERGED;
    return consensus_has_diverged(&stepper, iterate->estimate->coefficients);
}

bool iterate_decode(Iterate *iterate, Learner *learner, WireReader *reader) {
    Error ignored;
    pipeline_decode(&iterate->pipeline, learner, reader);
    stepper_decode(&iterate->stepper, reader);
    double step = wire_get_f64(reader);
    iterate->has_diverged = wire_get_u8(reader) != 0;
    iterate->suggested_step = wire_get_f64(reader);
    uint64_t borrowed_rows = wire_get_u64(reader);
    reader->failed |=
        !iterate_read_values(iterate, reader, iterate->estimate->coefficients, &ignored) ||
        !isfinite(iterate->suggested_step);
    bool is_dropped =
        step != iterate->stepper.step && (iterate->has_diverged || was_blowing_up(iterate, step));
    if (is_dropped) {
        iterate->has_diverged = false;
        clear_estimate(iterate, learner);
        learner_notice(learner, false,
                       "the step has changed, so the diverged estimate starts again");
    } else if (iterate->has_diverged) {
        describe_divergence(iterate, iterate->estimate->warning, sizeof iterate->estimate->warning);
    } else {
        iterate_count_rows(iterate, learner, borrowed_rows);
    }
    return is_dropped;
}

void iterate_report(const Iterate *iterate, AgentReport *report) {
    if (iterate->has_diverged) {
        report->has_diverged = true;
        report->suggested_step = iterate->suggested_step;
        describe_divergence(iterate, report->problem, sizeof report->problem);
    }
}
