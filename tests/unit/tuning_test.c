#include "proto/base/memory.h"
#include "proto/fit/learning_json.h"
#include "proto/fit/newey_west.h"
#include "proto/shape/tune/validate.h"
#include "tests/unit/exact_rig.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

TestSuite(tuning, .timeout = 120);

static ModelSpec wave_spec(bool intercept) {
    ModelSpec spec = {.input_count = 1, .target_count = 2, .intercept = intercept};
    spec.inputs = mem_alloc(1, sizeof(ColumnSpec));
    spec.targets = mem_alloc(2, sizeof(ColumnSpec));
    spec.inputs[0] = column_spec_new("x");
    spec.targets[0] = column_spec_new("y");
    spec.targets[1] = column_spec_new("z");
    spec.features = feature_spec_default(FEATURES_FOURIER, 1, 48, 1);
    return spec;
}

/* y = 3 + sin(frequency x) and z = cos(frequency x), each with noise of deviation 0.1. */
static Sample wave_sample(size_t count, double frequency) {
    Random random = random_new(7, 0);
    RowBlock rows = block_new(1, 2);
    block_extend(&rows, count);
    for (size_t i = 0; i < count; i++) {
        double x = rows.inputs[i] = 4 * random_uniform(&random) - 2;
        rows.targets[2 * i] = 3 + sin(frequency * x) + 0.1 * random_normal(&random);
        rows.targets[2 * i + 1] = cos(frequency * x) + 0.1 * random_normal(&random);
    }
    Sample sample = sample_new(1, 2, 1);
    sample_add(&sample, 0, &rows);
    sample_finish(&sample);
    block_free(&rows);
    return sample;
}

/* Refits with the fleet's own solver, which shares no arithmetic with the tuner. */
static void refit_each_fold(const FeatureMap *map, const Sample *sample, const Folds *folds,
                            double lambda, double sums[2]) {
    Learning learning = learning_default(METHOD_EXACT);
    learning.penalty = (Penalty){PENALTY_RIDGE, LAMBDA_FIXED, lambda, 0};
    Error error;
    for (size_t fold = 0; fold < folds->count; fold++) {
        RowBlock sides[] = {block_new(1, 2), block_new(1, 2)};
        for (size_t i = 0; i < sample->rows.count; i++) {
            RowBlock row = block_view(&sample->rows, i, 1);
            block_append(&sides[folds->of_row[i] == fold], &row);
        }
        Estimate *estimate = newey_west_fit(map, &learning, &sides[0], 1, &error);
        Predictions predictions = {0};
        predictions = rig_predictions(map, estimate, &sides[1], 0);
        for (size_t at = 0; at < 2 * sides[1].count; at++) {
            sums[at % 2] += pow(predictions.values[at] - sides[1].targets[at], 2);
        }
        predictions_free(&predictions);
        estimate_release(estimate);
        block_free(&sides[0]);
        block_free(&sides[1]);
    }
}

Test(tuning, held_out_errors_equal_those_of_refitting) {
    const double lambdas[] = {0.01, 3, 1000};
    Sample sample = wave_sample(900, 2);
    for (int intercept = 0; intercept < 2; intercept++) {
        ModelSpec spec = wave_spec(intercept);
        Error error;
        FeatureMap *map = features_new(&spec, &error);
        Folds folds = sample_folds(&sample, intercept ? HOLD_BLOCKS : HOLD_ROWS, 3);
        FoldedRows rows = folded_rows_new(&sample.rows, &folds);
        FoldSums *parts = fold_sums_new(map, &rows);
        for (size_t i = 0; i < 3; i++) {
            double sums[2];
            validate_ridge(parts, 3, &(Ridge){.dense = 48, .lambda = lambdas[i]}, sums);
            double expected[2] = {0};
            refit_each_fold(map, &sample, &folds, lambdas[i], expected);
            cr_assert_float_eq(sums[0] / expected[0], 1, 1e-7);
            cr_assert_float_eq(sums[1] / expected[1], 1, 1e-7);
        }
        fold_sums_free(parts, 3);
        block_free(&rows.rows);
        free(folds.of_row);
        features_release(map);
        spec_free(&spec);
    }
    sample_free(&sample);
}

static double tuned_width(Method method, double frequency, double highest_rmse) {
    Sample sample = wave_sample(2000, frequency);
    ModelSpec spec = wave_spec(true);
    Learning learning = learning_default(method);
    const double weights[] = {0.5, 0.5, 0.5, 0.5};
    TuneGoal goal = {.tunes_lambda = method == METHOD_EXACT, .agent_count = 2};
    Tuning tuning = tuning_new(&goal, &spec, &learning);
    Error error;
    cr_assert(tuning_run(&tuning, &sample, (SiteHost){.weights = weights}, STEP_END, &error));
    spec_free(&spec);
    spec = tuning.terms.spec;
    TuneScores scores = tuning.scores;
    cr_assert(scores.model > 0.09 && scores.model < highest_rmse, "%g", scores.model);
    cr_assert(scores.linear > 0.3 && scores.mean_only > 0.6);
    cr_assert_eq(spec.features.linear_gain > 1, method == METHOD_EXACT);
    double width = spec.features.lengthscale;
    spec_free(&spec);
    sample_free(&sample);
    return width;
}

Test(tuning, the_width_follows_the_function_down_to_the_noise) {
    cr_assert_lt(tuned_width(METHOD_EXACT, 20, 0.11) * 3, tuned_width(METHOD_EXACT, 1.5, 0.11));
    cr_assert_lt(tuned_width(METHOD_CONSENSUS, 6, 0.25), tuned_width(METHOD_CONSENSUS, 1.5, 0.15));
}

Test(tuning, a_long_stream_gives_a_bounded_even_sample_and_whole_moments) {
    enum { ROWS = 300000 };
    RowBlock rows = block_new(1, 1);
    block_extend(&rows, ROWS);
    for (size_t i = 0; i < ROWS; i++) {
        rows.inputs[i] = (double)i;
        rows.targets[i] = (double)(i % 24);
    }
    Sample sample = sample_new(1, 1, 1);
    sample_add(&sample, 0, &rows);
    sample_finish(&sample);
    cr_assert_eq(sample.rows.count, 40000);
    cr_assert_eq(sample.moments[0].high, ROWS - 1);
    cr_assert_float_eq(sample.moments[0].mean, (ROWS - 1) / 2.0, 1e-6);
    Folds folds = sample_folds(&sample, HOLD_BLOCKS, 10);
    double at_hour[24] = {0};
    for (size_t i = 0; i < sample.rows.count; i++) {
        cr_assert(i == 0 || sample.rows.inputs[i] > sample.rows.inputs[i - 1]);
        cr_assert_eq(folds.of_row[i], (size_t)sample.rows.inputs[i] * 10 / ROWS);
        at_hour[(size_t)sample.rows.targets[i]]++;
    }
    for (size_t hour = 0; hour < 24; hour++) {
        cr_assert_float_eq(at_hour[hour], 40000.0 / 24, 200);
    }
    cr_assert_float_eq(sample.rows.inputs[20000], ROWS / 2.0, 4000);
    free(folds.of_row);
    sample_free(&sample);
    block_free(&rows);
}
