#include "proto/shape/trial.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/fit/accumulator.h"
#include "proto/fit/loss.h"
#include "proto/model/model.h"
#include "proto/shape/tune/tune.h"

#include <math.h>
#include <stdlib.h>

enum { FITTED_ROWS = 12000 };

/* One site's fit of a tenth of its rows cannot tell versions apart that are closer than this. */
static const double AS_GOOD = 1.01;
/* Any new sample reaches a little further. */
static const double WIDER_REACH = 1.05;
/* So that one wild reading decides nothing: in scales of the target, and as a probability. */
static const double LARGEST_MISS = 5;
static const double LEAST_PROBABILITY = 1e-4;

Familiar familiar_rows(const ModelSpec *spec, const RowBlock *rows) {
    Familiar familiar = {0};
    for (size_t i = 0; i < rows->count; i++) {
        bool is_known = true;
        bool is_within = true;
        for (size_t j = 0; j < spec->input_count; j++) {
            const ColumnSpec *input = &spec->inputs[j];
            double value = rows->inputs[i * rows->input_count + j];
            if (input->level_count) {
                is_known &= value < (double)input->level_count;
            } else {
                double scaled = column_scaled(input, value);
                is_within &= scaled >= input->reach[0] && scaled <= input->reach[1];
            }
        }
        familiar.known += is_known;
        familiar.within += is_known && is_within;
    }
    return familiar;
}

static Model *fit(const Recipe *recipe, const Sample *learned) {
    Sample kept = sample_without_far_off(learned, &recipe->model);
    Sample few = sample_thin(&kept, FITTED_ROWS);
    Learning learning = {.penalty = recipe->learning.penalty};
    if (!method_traits(&recipe->learning)->fits_pooled) {
        learning.penalty.kind = PENALTY_RIDGE;
    }
    learning.penalty.lambda /= sample_penalty_factor(&few, 0);
    Error ignored;
    FeatureMap *map = features_new(&recipe->model, &ignored);
    Model *model = NULL;
    if (map) {
        Accumulator *accumulator = accumulator_new(map, &learning);
        accumulator_add(accumulator, &few.rows, 0, NULL, NULL);
        accumulator_settle(accumulator);
        Summary *summary = accumulator_summary(accumulator);
        Estimate *estimate = summary_solve(summary, map, &learning, &ignored);
        model = estimate ? model_new(map, estimate) : NULL;
        estimate_release(estimate);
        summary_free(summary);
        accumulator_free(accumulator);
    }
    features_release(map);
    sample_free(&few);
    sample_free(&kept);
    return model;
}

/* Squared errors in the scales of `judge`, or log losses. A row with no answer gets the worst. */
static double loss_on(const Model *model, const ModelSpec *judge, const RowBlock *rows) {
    Predictions predictions = {0};
    Error ignored;
    bool ok = model && model_predict(model, rows, 0, &predictions, &ignored);
    double sum = 0;
    for (size_t at = 0; at < rows->count * rows->target_count; at++) {
        const ColumnSpec *target = &judge->targets[at % rows->target_count];
        if (target->level_count) {
            size_t place = ok ? at * spec_class_count(model->spec) + (size_t)rows->targets[at] : 0;
            sum -= log(fmax(ok ? predictions.probabilities[place] : 0, LEAST_PROBABILITY));
        } else {
            double value = ok ? predictions.values[at] : NAN;
            double miss = column_scaled(target, value) - column_scaled(target, rows->targets[at]);
            sum += pow(fmin(fabs(miss), LARGEST_MISS), 2);
        }
    }
    predictions_free(&predictions);
    return sum;
}

static double score_side(const Recipe *recipe, const ModelSpec *judge, const Sample *sample,
                         double *scored_rows) {
    size_t count = sample->rows.count;
    bool *marks = mem_alloc(2 * count, sizeof *marks);
    for (size_t i = 0; i < count; i++) {
        marks[i] = site_sets_aside(sample, i);
        marks[count + i] = !marks[i];
    }
    Sample held = sample_select(sample, marks);
    Sample learned = sample_select(sample, marks + count);
    *scored_rows = held.rows.count >= SAMPLE_LEAST_SHARED ? (double)held.rows.count : 0;
    Model *model = *scored_rows > 0 ? fit(recipe, &learned) : NULL;
    double loss = *scored_rows > 0 ? loss_on(model, judge, &held.rows) : 0;
    model_release(model);
    sample_free(&learned);
    sample_free(&held);
    free(marks);
    return loss;
}

TrialSums trial_sums(const Recipe *const sides[TRIAL_SIDES],
                     const Sample *const samples[TRIAL_SIDES]) {
    const ModelSpec *old = &sides[TRIAL_OLD]->model;
    const ModelSpec *judge = &sides[TRIAL_NEW]->model;
    bool is_alike = samples[TRIAL_OLD]->total_rows == samples[TRIAL_NEW]->total_rows &&
                    old->target_count == judge->target_count &&
                    !spec_class_count(old) == !spec_class_count(judge);
    TrialSums sums = {0};
    for (size_t side = 0; side < TRIAL_SIDES; side++) {
        const Sample *sample = samples[side];
        Familiar familiar = familiar_rows(&sides[side]->model, &sample->rows);
        double each = (double)sample->total_rows / (double)size_max(sample->rows.count, 1);
        sums.learned[side] = (double)sample->total_rows;
        sums.known[side] = round(each * (double)familiar.known);
        sums.within[side] = round(each * (double)familiar.within);
        if (is_alike) {
            sums.loss[side] = score_side(sides[side], judge, sample, &sums.scored_rows);
        }
    }
    return sums;
}

void trial_add(TrialSums *total, const TrialSums *more) {
    for (size_t side = 0; side < TRIAL_SIDES; side++) {
        total->learned[side] += more->learned[side];
        total->known[side] += more->known[side];
        total->within[side] += more->within[side];
        total->loss[side] += more->loss[side];
    }
    total->scored_rows += more->scored_rows;
}

bool trial_is_won(const TrialSums *total, const ModelSpec *spec, Buffer *why) {
    double learned = total->learned[TRIAL_NEW] - total->learned[TRIAL_OLD];
    double more = fmax(learned, total->known[TRIAL_NEW] - total->known[TRIAL_OLD]);
    if (total->within[TRIAL_NEW] > WIDER_REACH * total->within[TRIAL_OLD]) {
        more = total->within[TRIAL_NEW] - total->within[TRIAL_OLD];
    }
    if (more > 0) {
        buffer_printf(why, "the new version can use %.0f rows that the old one cannot", more);
        return true;
    }
    if (total->scored_rows <= 0) {
        buffer_printf(why, learned < 0
                               ? "the new version could use fewer rows"
                               : "there are too few rows for a trial, and the new version is "
                                 "made from more");
        return learned == 0;
    }
    const Loss *loss = loss_of(spec);
    double ratio = loss->score(total->loss[TRIAL_NEW] + 1e-9 * total->scored_rows) /
                   loss->score(total->loss[TRIAL_OLD] + 1e-9 * total->scored_rows);
    buffer_printf(why,
                  "on %.0f rows set aside, the new version has %.2f times the %s of the old one",
                  total->scored_rows, ratio, loss->score_title);
    return ratio <= AS_GOOD;
}
