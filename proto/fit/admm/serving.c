#include "proto/fit/admm/serving.h"

#include "proto/base/memory.h"
#include "proto/fit/exact/levels.h"
#include "proto/fit/held_out.h"
#include "proto/fit/loss.h"

#include <cblas.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Less than this share of the fleet's weight is rounding. */
static const double MIN_OTHERS_SHARE = 1e-6;
/* Rows of classes weigh next to nothing where the model is sure of them, and would hold nothing.
 * This keeps a fit near theta all the same. */
static const double MIN_WEIGHT_PER_ROW = 0.02;
static const double STALE_SHARE = 0.05;

static void set_coefficients(const VectorShape *shape, const double *theta, Estimate *estimate) {
    size_t full = shape->outputs * shape->width;
    memcpy(estimate->coefficients, theta, full * sizeof *theta);
    free(estimate->linear);
    estimate->linear = estimate->domain && shape->linear_width
                           ? mem_copy(theta + full, shape->size - full, sizeof *theta)
                           : NULL;
}

static Domain *find_domain(const AdmmLocal *local, const InputMoments *moments) {
    double edge = features_spec(local->map)->edge;
    const Summary *rows = summary_of_inputs(local->made_up);
    if (edge <= 0) {
        return NULL;
    }
    return features_linear_count(local->map)
               ? moments_domain(moments ? moments : local->scale.metric, local->map)
               : domain_new(local->map, rows->means, rows->gram, rows->weight, edge);
}

/* The error on new rows is that of generalised cross-validation. How it grows with the predicted
 * level is known from the own rows alone. */
static void add_spreads(const AdmmLocal *local, const FleetFit *fit, Estimate *estimate) {
    static const double NO_BINS[BIN_NUMBERS] = {0};
    const Summary *own = fit->shared.sums;
    double variances[SPEC_MAX_TARGETS];
    double freedom = fit->weight - local->parameters;
    estimate->spreads = freedom >= 1 ? mem_alloc(estimate->target_count, sizeof(Spread)) : NULL;
    for (size_t t = 0; t < estimate->target_count; t++) {
        variances[t] = fit->squared_errors[t] / freedom;
        if (estimate->spreads) {
            estimate->spreads[t].degrees_of_freedom = freedom;
            levels_to_knots(own ? own->bins + t * BIN_NUMBERS : NO_BINS,
                            variances[t] * fit->weight / freedom, &estimate->spreads[t]);
        }
    }
    held_out_widen(features_spec(local->map), variances, estimate);
    if (!estimate->spreads || fit->weight <= (double)estimate->width) {
        snprintf(estimate->warning, sizeof estimate->warning,
                 "too few rows: %.0f for %zu coefficients%s", fit->weight, estimate->width,
                 estimate->spreads ? "" : "; no intervals");
    }
}

Estimate *serving_fleet_estimate(const AdmmLocal *local, const FleetFit *fit) {
    Estimate *estimate = estimate_new(local->shape.width, local->shape.outputs);
    estimate->rows = fit->rows;
    if (fit->rows == 0) {
        return estimate;
    }
    for (size_t t = 0; t < estimate->target_count; t++) {
        estimate->lambda[t] = local->scale.lambda;
    }
    estimate->domain = find_domain(local, fit->moments);
    set_coefficients(&local->shape, fit->theta, estimate);
    if (loss_of(features_spec(local->map))->is_quadratic) {
        add_spreads(local, fit, estimate);
    }
    return estimate;
}

void own_fit_set(OwnFit *own, const Summary *sums) {
    free(own->factor);
    *own = (OwnFit){.sums = sums, .decay = 1};
}

static double others_weight(const FleetFit *fit) {
    double weight = fit->weight - weighted_rows(fit->shared);
    return weight > MIN_OTHERS_SHARE * fit->weight ? weight : 0;
}

bool serving_has_others(const FleetFit *fit) {
    return others_weight(fit) > 0;
}

/* sum += sign (b - G theta) */
static void add_pull(const VectorShape *shape, Weighted rows, double sign, const double *theta,
                     double *sum) {
    equations_add_cross(shape, (Weighted){rows.sums, sign * rows.factor}, sum);
    equations_multiply(shape, (Weighted){rows.sums, -sign * rows.factor}, theta, sum);
}

/* One Newton step on the pooled loss, from theta. Only the own part of its slope has changed. */
Estimate *serving_own_estimate(const AdmmLocal *local, const FleetFit *fit, const Estimate *fleet,
                               OwnFit *own) {
    const VectorShape *shape = &local->shape;
    Weighted all = {own->sums, own->decay};
    double others = others_weight(fit) / fmax(own->decay, SUMS_MIN_WEIGHT);
    if (!own->factor || fabs(others - own->others) > STALE_SHARE * own->others) {
        own->others = others;
        own->factor = mem_resize(own->factor, triangle_size(shape->width), sizeof(double));
        MatrixTerms terms = {all, admm_made_up(local, others_weight(fit)), local->scale.lambda};
        if (!equations_factor(shape, &terms, own->factor)) {
            free(own->factor);
            own->factor = NULL;
            return NULL;
        }
    }
    double *theta = mem_alloc(shape->size, sizeof *theta);
    add_pull(shape, all, 1, fit->theta, theta);
    add_pull(shape, fit->shared, -1, fit->theta, theta);
    equations_apply(shape, OVER_L, own->factor, theta);
    equations_apply(shape, OVER_L_TRANSPOSED, own->factor, theta);
    cblas_daxpy((int)shape->size, 1, fit->theta, 1, theta, 1);
    Estimate *estimate = sums_can_hold(theta, shape->size) ? estimate_copy(fleet) : NULL;
    if (estimate) {
        set_coefficients(shape, theta, estimate);
    }
    free(theta);
    return estimate;
}

Summary *serving_others(const AdmmLocal *local, const FleetFit *fit) {
    const VectorShape *shape = &local->shape;
    if (others_weight(fit) == 0) {
        return NULL;
    }
    double least =
        fit->moments ? MIN_WEIGHT_PER_ROW * fit->moments->weight / local->scale.agents : 0;
    Summary *others = summary_copy(local->made_up);
    summary_decay(others, admm_made_up(local, fmax(others_weight(fit), least)).factor);
    double *cross = mem_alloc(shape->size, sizeof *cross);
    equations_multiply(shape, (Weighted){others, 1}, fit->theta, cross);
    equations_add_penalty(shape, local->scale.lambda, fit->theta, cross);
    add_pull(shape, fit->shared, -1, fit->theta, cross);
    for (size_t t = 0; t < shape->outputs; t++) {
        const double *part = cross + t * shape->width;
        double total = shape->intercept ? *part : 0;
        double *centred = others->cross + t * others->columns;
        others->means[others->columns + t] = total / others->weight;
        memcpy(centred, part + shape->intercept, others->columns * sizeof *centred);
        cblas_daxpy((int)others->columns, -total, others->means, 1, centred, 1);
    }
    free(cross);
    return others;
}
