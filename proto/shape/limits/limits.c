#include "proto/shape/limits/limits.h"

#include "proto/base/memory.h"
#include "proto/fit/accumulator.h"
#include "proto/fit/method.h"
#include "proto/shape/limits/later_errors.h"
#include "proto/shape/tune/tune.h"

#include <stdlib.h>

/* The streams are cut into so many parts. Each of the last three is predicted by those before it.
 */
enum { PARTS = 8, FIRST_SCORED = 5 };

static void cut_sample(const Sample *sample, HoldOut hold_out, RowBlock *parts) {
    Folds folds = sample_folds(sample, hold_out, PARTS);
    for (size_t i = 0; i < PARTS; i++) {
        parts[i] = block_new(sample->rows.input_count, sample->rows.target_count);
    }
    for (size_t i = 0; i < sample->rows.count; i++) {
        RowBlock row = block_view(&sample->rows, i, 1);
        block_append(&parts[folds.of_row[i]], &row);
    }
    free(folds.of_row);
}

static Model *solve(Accumulator *accumulator, const FeatureMap *map, const Learning *learning) {
    accumulator_settle(accumulator);
    Summary *summary = accumulator_summary(accumulator);
    Error ignored;
    Estimate *estimate = summary_solve(summary, map, learning, &ignored);
    Model *model = estimate ? model_new(map, estimate) : NULL;
    estimate_release(estimate);
    summary_free(summary);
    return model;
}

/* Returns the fit of all parts, or NULL. */
static Model *fit_in_turn(const RowBlock *parts, const FeatureMap *map, const Learning *learning,
                          LaterErrors *later) {
    Accumulator *accumulator = accumulator_new(map, learning);
    Model *model = NULL;
    for (size_t i = 0; i < PARTS; i++) {
        if (model) {
            later_errors_add(later, model, &parts[i]);
            model_release(model);
        }
        accumulator_add(accumulator, &parts[i], 0, NULL, NULL);
        model = i + 1 < FIRST_SCORED ? NULL : solve(accumulator, map, learning);
    }
    accumulator_free(accumulator);
    return model;
}

/* The features were chosen on all rows, which flatters these fits. Tuning's error is not so
 * flattered, but knows nothing of drift. So the larger of the two counts. */
static bool measure_errors(const Sample *sample, HoldOut hold_out, double tuned_rmse,
                           const Learning *learning, ModelSpec *spec, Error *error) {
    FeatureMap *map = features_new(spec, error);
    if (!map) {
        return false;
    }
    RowBlock parts[PARTS];
    cut_sample(sample, hold_out, parts);
    LaterErrors later = {.learned = (FIRST_SCORED + PARTS - 1) / (2.0 * PARTS)};
    Model *model = fit_in_turn(parts, map, &(Learning){.penalty = learning->penalty}, &later);
    LaterErrors own = {.learned = 1};
    if (model && !spec_class_count(spec)) {
        later_errors_add(&own, model, &sample->rows);
    }
    double rmse =
        fmax(later_errors_conclude(&later, &own, spec), isfinite(tuned_rmse) ? tuned_rmse : 0);
    if (!spec_class_count(spec) && isnormal(rmse)) {
        spec->held_out.rmse = tune_round(rmse);
        spec->held_out.rows = sample->rows.count;
    }
    if (model && model->estimate->linear) {
        limits_measure_fading(&sample->rows, model, spec);
    }
    model_release(model);
    free(later.cells);
    free(own.cells);
    for (size_t i = 0; i < PARTS; i++) {
        block_free(&parts[i]);
    }
    features_release(map);
    return true;
}

bool limits_measure(const Sample *sample, HoldOut hold_out, double tuned_rmse,
                    const Learning *learning, ModelSpec *spec, Error *error) {
    spec->held_out.rmse = spec->fade_edge = 0;
    for (size_t t = 0; t < spec->target_count; t++) {
        spec->targets[t].held_out = (HeldOut){0};
        spec->targets[t].fade_range[0] = -INFINITY;
        spec->targets[t].fade_range[1] = INFINITY;
    }
    bool is_pooled = method_traits(learning)->fits_pooled;
    spec->fade = is_pooled && spec->features.kind != FEATURES_LINEAR;
    FeatureMap *map = features_new(spec, error);
    if (!map) {
        return false;
    }
    Sample kept = sample_without_far_off(sample, spec);
    limits_measure_reach(&kept, map, spec);
    features_release(map);
    bool ok = !is_pooled || measure_errors(&kept, hold_out, tuned_rmse, learning, spec, error);
    sample_free(&kept);
    return ok;
}
