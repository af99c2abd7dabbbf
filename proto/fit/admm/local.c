#include "proto/fit/admm/local.h"

#include "proto/base/memory.h"
#include "proto/base/random.h"

#include <cblas.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SKETCH_SEED = 1 };
/* Below 1, the iteration survives lost and late messages. */
static const double RELAXATION = 0.9;
/* From exact answers to enough vectors, a neighbour could work out G, and from that any row that
 * alone sets a column. So a message carries noise of this share of its move, which drowns one row's
 * part in the answer, and is gone at rest. */
static const double NOISE_SHARE = 0.2;
/* Towards zero, until a neighbour has spoken. A fit of the own rows alone is wild where no row
 * lies, and that is just where steps are slowest to undo it. */
static const double FIRST_STRENGTH = 0.05;
static const double TRAIL_PACE = 0.25;
static const double MAX_ROUNDING_SHARE = 0.02;

uint32_t admm_scale_tag(const AdmmScale *scale) {
    Buffer bytes = {0};
    wire_put_f64(&bytes, scale->rows);
    wire_put_f64(&bytes, scale->lambda);
    wire_put_u32(&bytes, scale->agents);
    wire_put_u32(&bytes, moments_tag(scale->metric));
    wire_put_u8(&bytes, scale->softness);
    uint32_t tag = (uint32_t)wire_hash(buffer_slice(&bytes));
    buffer_free(&bytes);
    return tag;
}

void admm_scale_set(AdmmScale *scale, AdmmScale value) {
    moments_retain(value.metric);
    moments_release(scale->metric);
    *scale = value;
}

AdmmLocal *admm_local_new(const FeatureMap *map) {
    AdmmLocal local = {.map = map, .shape = vector_shape(map), .strength = -1};
    return mem_copy(&local, 1, sizeof local);
}

void admm_local_free(AdmmLocal *local) {
    moments_release(local->scale.metric);
    summary_free(local->made_up);
    free(local->metric_factor);
    free(local->factor);
    free(local);
}

Weighted admm_made_up(const AdmmLocal *local, double weight) {
    return (Weighted){local->made_up, weight / fmax(local->made_up->weight, SUMS_MIN_WEIGHT)};
}

static double penalty_share(const AdmmLocal *local) {
    return local->scale.lambda / local->scale.agents;
}

static MatrixTerms metric_terms(const AdmmLocal *local, double strength) {
    return (MatrixTerms){.made_up = admm_made_up(local, strength * local->scale.rows),
                         .penalty = strength * penalty_share(local)};
}

static double *new_factor(const AdmmLocal *local) {
    return mem_resize(NULL, triangle_size(local->shape.width), sizeof(double));
}

/* At rest, the middle of a link's two vectors is theta, and half their difference is how hard the
 * neighbour pulls. Both are kept, so a new scale or strength moves no prediction. */
static void restate(const AdmmLocal *local, const double *old_factor, AdmmLink *link) {
    const VectorShape *shape = &local->shape;
    bool has_both = link->held && link->told;
    double *middle = link->held ? link->held : link->told;
    double *pull = link->told;
    for (size_t i = 0; has_both && i < shape->size; i++) {
        double half = (middle[i] - pull[i]) / 2;
        middle[i] -= half;
        pull[i] = half * link->former_strength / link->strength;
    }
    if (middle && old_factor) {
        equations_apply(shape, OVER_L_TRANSPOSED, old_factor, middle);
        equations_apply(shape, TIMES_L_TRANSPOSED, local->metric_factor, middle);
    }
    if (has_both && old_factor) {
        equations_apply(shape, TIMES_L, old_factor, pull);
        equations_apply(shape, OVER_L, local->metric_factor, pull);
    }
    for (size_t i = 0; has_both && i < shape->size; i++) {
        double half = pull[i];
        pull[i] = middle[i] - half;
        middle[i] += half;
    }
}

/* Returns the former L, if there is a new one. */
static double *rescale(AdmmLocal *local, AdmmScale scale) {
    if (local->metric_factor && admm_scale_tag(&scale) == admm_scale_tag(&local->scale)) {
        return NULL;
    }
    if (moments_tag(scale.metric) != moments_tag(local->scale.metric)) {
        summary_free(local->made_up);
        local->made_up = made_up_sums(scale.metric, local->map);
    }
    admm_scale_set(&local->scale, scale);
    double *old_factor = local->metric_factor;
    local->metric_factor = new_factor(local);
    local->strength = -1;
    /* The made-up rows' jitter keeps this one from failing. */
    MatrixTerms terms = metric_terms(local, 1);
    equations_factor(&local->shape, &terms, local->metric_factor);
    local->parameters =
        (double)local->shape.width -
        penalty_share(local) * equations_inverse_trace(&local->shape, local->metric_factor);
    return old_factor;
}

static double pulling_strength(const AdmmStep *step) {
    double strength = 0;
    for (const AdmmLink *link = step->links; link < step->links + step->link_count; link++) {
        strength += link->held ? link->strength * link->decay : 0;
    }
    return strength;
}

/* Shares the pull that holds the own rows at `start` evenly among the links. */
static void rest_at_start(const AdmmLocal *local, AdmmStep *step) {
    const VectorShape *shape = &local->shape;
    double *middle = mem_copy(step->start, shape->size, sizeof *middle);
    double *pull = mem_alloc(shape->size, sizeof *pull);
    equations_multiply(shape, step->own, middle, pull);
    equations_add_cross(shape, (Weighted){step->own.sums, -step->own.factor}, pull);
    equations_add_penalty(shape, penalty_share(local), middle, pull);
    equations_apply(shape, OVER_L, local->metric_factor, pull);
    equations_apply(shape, TIMES_L_TRANSPOSED, local->metric_factor, middle);
    double strength = pulling_strength(step);
    for (AdmmLink *link = step->links; link < step->links + step->link_count; link++) {
        for (size_t i = 0; link->held && link->told && i < shape->size; i++) {
            link->held[i] = middle[i] + pull[i] / strength;
            link->told[i] = middle[i] - pull[i] / strength;
        }
    }
    free(pull);
    free(middle);
}

static bool prepare(AdmmLocal *local, AdmmStep *step) {
    double *old_factor = rescale(local, step->scale);
    for (AdmmLink *link = step->links; link < step->links + step->link_count; link++) {
        if (old_factor || link->former_strength != link->strength) {
            restate(local, old_factor, link);
        }
    }
    free(old_factor);
    if (step->start) {
        rest_at_start(local, step);
    }
    double strength = pulling_strength(step);
    if (strength == 0 && (step->link_count > 0 || weighted_rows(step->own) == 0)) {
        strength = FIRST_STRENGTH;
    }
    if (!step->has_new_sums && local->strength == strength && local->decay == step->own.factor) {
        return true;
    }
    MatrixTerms terms = metric_terms(local, strength);
    terms.own = step->own;
    terms.penalty += penalty_share(local);
    local->factor = local->factor ? local->factor : new_factor(local);
    local->decay = step->own.factor;
    local->strength = equations_factor(&local->shape, &terms, local->factor) ? strength : -1;
    return local->strength >= 0;
}

static void solve(const AdmmLocal *local, AdmmStep *step) {
    const VectorShape *shape = &local->shape;
    double *theta = step->theta;
    memset(theta, 0, shape->size * sizeof *theta);
    for (const AdmmLink *link = step->links; link < step->links + step->link_count; link++) {
        if (link->held) {
            cblas_daxpy((int)shape->size, link->strength * link->decay, link->held, 1, theta, 1);
        }
    }
    equations_apply(shape, TIMES_L, local->metric_factor, theta);
    equations_add_cross(shape, step->own, theta);
    equations_apply(shape, OVER_L, local->factor, theta);
    equations_apply(shape, OVER_L_TRANSPOSED, local->factor, theta);
}

/* sketch += scale times the vector, folded with random signs, which keeps its length on average. */
static void fold(const double *vector, size_t size, double scale, double *sketch) {
    Random random = random_new(SKETCH_SEED, 0);
    for (size_t i = 0; i < size; i++) {
        sketch[i % PROGRESS_SKETCH_SIZE] +=
            (random_bits(&random) >> 63 ? scale : -scale) * vector[i];
    }
}

/* v' G v, with the penalty if asked. `scratch` is a vector. */
static double own_square(const AdmmLocal *local, const AdmmStep *step, const double *vector,
                         double penalty, double *scratch) {
    memset(scratch, 0, local->shape.size * sizeof *scratch);
    equations_multiply(&local->shape, step->own, vector, scratch);
    equations_add_penalty(&local->shape, penalty, vector, scratch);
    return fmax(cblas_ddot((int)local->shape.size, vector, 1, scratch, 1), 0);
}

static double own_unit_rows(const AdmmStep *step) {
    const Summary *sums = step->own.sums;
    return sums ? step->own.factor * summary_of_inputs(sums)->weight : 0;
}

typedef struct {
    double *position; /* L' theta */
    double *change;
    double *scratch;
    Random random;
} Planning;

/* A move counts by the metric or by the own rows, whichever makes more of it. */
static void plan_message(const AdmmLocal *local, AdmmStep *step, AdmmLink *link, Planning *plan) {
    size_t size = local->shape.size;
    double outputs = (double)local->shape.outputs;
    double *change = plan->change;
    for (size_t i = 0; i < size; i++) {
        double aim = link->held ? 2 * plan->position[i] - link->held[i] : plan->position[i];
        change[i] = link->told ? aim - link->told[i] : aim;
    }
    double length = cblas_dnrm2((int)size, change, 1);
    double noise = step->secret ? NOISE_SHARE * length * sqrt(12 / (double)size) : 0;
    for (size_t i = 0; i < size; i++) {
        change[i] += noise * (random_uniform(&plan->random) - 0.5);
        link->next[i] = link->told ? link->told[i] + RELAXATION * change[i] : change[i];
    }
    fold(change, size, link->strength / (2 * sqrt(outputs)), step->progress.gradient);
    link->needs_doubles =
        FLT_EPSILON * cblas_dnrm2((int)size, link->next, 1) > MAX_ROUNDING_SHARE * length;
    equations_apply(&local->shape, OVER_L_TRANSPOSED, local->metric_factor, change);
    double gap = sqrt(own_square(local, step, change, 0, plan->scratch) /
                      (outputs * fmax(own_unit_rows(step), step->unit_rows)));
    link->move = fmax(gap, length / sqrt(outputs * step->unit_rows));
    step->progress.link_gap = fmax(step->progress.link_gap, link->held && link->told ? gap : 1);
}

/* From what the neighbours know already, since theta itself is free of noise. */
static void probe(const AdmmLocal *local, AdmmStep *step, const double *position) {
    size_t size = local->shape.size;
    double unit = sqrt(PROGRESS_SKETCH_SIZE / ((double)local->shape.outputs * step->unit_rows));
    double ends = 0;
    for (const AdmmLink *link = step->links; link < step->links + step->link_count; link++) {
        if (link->next && link->held && link->told) {
            fold(link->held, size, unit, step->probes);
            fold(link->next, size, unit, step->probes);
            ends += 2;
        }
    }
    if (ends > 0) {
        cblas_dscal(PROGRESS_SKETCH_SIZE, 1 / ends, step->probes, 1);
    } else if (!step->secret) {
        fold(position, size, unit, step->probes);
    }
}

static void measure_curvature(const AdmmLocal *local, AdmmStep *step, Planning *plan) {
    size_t size = local->shape.size;
    double *way = plan->change;
    for (size_t i = 0; i < size; i++) {
        way[i] = step->theta[i] - step->trail[i];
        step->trail[i] += TRAIL_PACE * way[i];
    }
    step->progress.curvature = own_square(local, step, way, penalty_share(local), plan->scratch);
    equations_apply(&local->shape, TIMES_L_TRANSPOSED, local->metric_factor, way);
    step->progress.metric_curvature = cblas_ddot((int)size, way, 1, way, 1);
}

static double unscaled_squares(const ModelSpec *spec, Weighted own) {
    double mean = 0;
    for (size_t t = 0; own.sums && !own.sums->unweighted && t < spec->target_count; t++) {
        if (spec->targets[t].scale != 1) {
            return 0;
        }
        mean += own.factor * own.sums->squares[t] / (double)spec->target_count;
    }
    return mean;
}

bool admm_step(AdmmLocal *local, AdmmStep *step, Error *error) {
    const VectorShape *shape = &local->shape;
    if (!prepare(local, step)) {
        return error_set(error, ERROR_INVALID,
                         "its sums are singular to rounding: raise learning.penalty.lambda, or use "
                         "the exact method");
    }
    solve(local, step);
    if (!sums_can_hold(step->theta, shape->size)) {
        return error_set(error, ERROR_INVALID,
                         "the fit overflows: give the columns a center and a scale that suit them");
    }
    step->progress =
        (AdmmProgress){.weight = own_unit_rows(step),
                       .unscaled_squares = unscaled_squares(features_spec(local->map), step->own)};
    double *vectors = mem_resize(NULL, 3 * shape->size, sizeof *vectors);
    Planning plan = {vectors, vectors + shape->size, vectors + 2 * shape->size,
                     random_new(step->secret, 0)};
    memcpy(plan.position, step->theta, shape->size * sizeof(double));
    equations_apply(shape, TIMES_L_TRANSPOSED, local->metric_factor, plan.position);
    for (AdmmLink *link = step->links; link < step->links + step->link_count; link++) {
        if (link->next) {
            plan_message(local, step, link, &plan);
        }
    }
    probe(local, step, plan.position);
    measure_curvature(local, step, &plan);
    for (size_t t = 0; t < shape->outputs; t++) {
        step->squared_errors[t] = equations_squared_error(shape, step->own, step->theta, t);
    }
    free(vectors);
    return true;
}
