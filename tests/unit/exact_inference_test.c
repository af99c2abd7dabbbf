#include "proto/fit/newey_west.h"
#include "proto/model/model_file.h"
#include "tests/unit/exact_rig.h"

TestSuite(exact_inference, .timeout = 120);

Test(exact_inference, student_quantiles_match_the_tables) {
    const double cases[][3] = {{0.95, 1, 12.7062047362},   {0.95, 2, 4.3026527297},
                               {0.99, 5, 4.0321429836},    {0.5, 10, 0.6998120613},
                               {0.95, 120, 1.9799304051},  {0.95, 200, 1.9718962236},
                               {0.999, 1e12, 3.2905267315}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_expect_float_eq(student_quantile(cases[i][0], cases[i][1]), cases[i][2], 1e-8);
    }
}

Test(exact_inference, a_line_gets_the_textbook_errors_and_interval) {
    Rig *rig = rig_new(1, 0, 1, true);
    /* The fit is 2.2 + 0.6 x, with 2.4 of squared error on 3 degrees of freedom. */
    RowBlock rows = {.count = 5,
                     .input_count = 1,
                     .target_count = 1,
                     .inputs = (double[]){1, 2, 3, 4, 5},
                     .targets = (double[]){2, 4, 5, 4, 5}};
    Estimate *estimate = rig_fit(rig, &rows, 3);
    rig_expect_close(estimate->standard_errors, (double[]){sqrt(0.8 * 1.1), sqrt(0.08)}, 2, 1e-14);
    Predictions predictions = rig_predictions(rig->map, estimate, &rows, 0.95);
    double reach = 3.1824463053 * sqrt(0.8 * (1 + 0.2 + 0.4));
    cr_expect_float_eq(predictions.lower[4], 5.2 - reach, 1e-9);
    cr_expect_float_eq(predictions.upper[4], 5.2 + reach, 1e-9);
    predictions_free(&predictions);
    estimate_release(estimate);
    rig_free(rig);
}

/* Of the rows whose prediction lies in [from, to). */
static double coverage(const Rig *rig, const Estimate *estimate, const RowBlock *rows, double from,
                       double to) {
    Predictions predictions = rig_predictions(rig->map, estimate, rows, 0.95);
    double count = 0;
    double covered = 0;
    for (size_t i = 0; i < rows->count; i++) {
        if (predictions.values[i] >= from && predictions.values[i] < to) {
            count++;
            covered += predictions.lower[i] <= rows->targets[i] &&
                       rows->targets[i] <= predictions.upper[i];
        }
    }
    predictions_free(&predictions);
    return covered / count;
}

Test(exact_inference, intervals_cover_at_any_noise) {
    const double noises[] = {0.1, 10};
    const size_t widths[] = {40, 128};
    for (size_t i = 0; i < 4; i++) {
        Rig *rig = rig_new(3, widths[i / 2], 1, true);
        rig->learning.penalty.kind = PENALTY_RIDGE;
        RowBlock rows = rig_rows(rig, 6000, noises[i % 2]);
        RowBlock test = rig_rows(rig, 6000, noises[i % 2]);
        Estimate *estimate = rig_fit(rig, &rows, 3);
        cr_expect_float_eq(coverage(rig, estimate, &test, -INFINITY, INFINITY), 0.95, 0.012);
        estimate_release(estimate);
        block_free(&test);
        block_free(&rows);
        rig_free(rig);
    }
}

static RowBlock uneven_rows(Rig *rig, size_t count) {
    RowBlock rows = rig_rows(rig, count, 0);
    for (size_t i = 0; i < count; i++) {
        rows.targets[i] += 0.1 * exp(rows.targets[i] / 2) * random_normal(&rig->random);
    }
    return rows;
}

Test(exact_inference, the_width_follows_the_predicted_level) {
    Rig *rig = rig_new(2, 0, 1, true);
    RowBlock rows = uneven_rows(rig, 30000);
    RowBlock test = uneven_rows(rig, 30000);
    Estimate *estimate = rig_fit(rig, &rows, 3);
    cr_expect_float_eq(coverage(rig, estimate, &test, -INFINITY, 0), 0.95, 0.02);
    cr_expect_float_eq(coverage(rig, estimate, &test, 2.5, INFINITY), 0.95, 0.02);
    estimate_release(estimate);
    block_free(&test);
    block_free(&rows);
    rig_free(rig);
}

/* Inputs and noise are autoregressions with unit variance. */
static RowBlock dependent_rows(Rig *rig, size_t count, double correlation) {
    RowBlock rows = rig_rows(rig, count, 0);
    size_t inputs = rows.input_count;
    double fresh = sqrt(1 - correlation * correlation);
    double noise = random_normal(&rig->random);
    for (size_t i = inputs; i < count * inputs; i++) {
        rows.inputs[i] = correlation * rows.inputs[i - inputs] + fresh * rows.inputs[i];
    }
    for (size_t i = 0; i < count; i++) {
        noise = correlation * noise + fresh * random_normal(&rig->random);
        rows.targets[i] = rig_truth(rig, rows.inputs + i * inputs) + noise;
    }
    return rows;
}

Test(exact_inference, two_passes_give_the_newey_west_sum) {
    enum { ROWS = 300, LAGS = 7 };
    Rig *rig = rig_new(1, 0, 1, false);
    rig->learning.hac_lags = LAGS;
    RowBlock rows = dependent_rows(rig, (size_t)2 * ROWS, 0.7);
    RowBlock streams[] = {block_view(&rows, 0, ROWS), block_view(&rows, ROWS, ROWS)};
    Error error;
    Estimate *estimate = newey_west_fit(rig->map, &rig->learning, streams, 2, &error);
    const double *x = rows.inputs;
    double slope = estimate->coefficients[0];
    double squares = 0;
    double sum = 0;
    for (size_t i = 0; i < rows.count; i++) {
        squares += x[i] * x[i];
        for (size_t j = i - i % ROWS; j < i - i % ROWS + ROWS; j++) {
            double weight = fmax(1 - fabs((double)i - (double)j) / (LAGS + 1), 0);
            sum += weight * x[i] * (rows.targets[i] - slope * x[i]) * x[j] *
                   (rows.targets[j] - slope * x[j]);
        }
    }
    cr_expect_float_eq(estimate->standard_errors[0], sqrt(sum) / squares, 1e-13);
    estimate_release(estimate);
    block_free(&rows);
    rig_free(rig);
}

Test(exact_inference, streaming_errors_are_close_to_two_passes) {
    Rig *rig = rig_new(3, 0, 1, true);
    const size_t lags[] = {5, 12, 100};
    for (size_t i = 0; i < COUNT_OF(lags); i++) {
        rig->learning.hac_lags = lags[i];
        RowBlock rows = dependent_rows(rig, 10000, 0.9);
        Error error;
        Estimate *twice = newey_west_fit(rig->map, &rig->learning, &rows, 1, &error);
        Estimate *once = rig_fit(rig, &rows, 1);
        for (size_t j = 0; j < rig->width; j++) {
            cr_expect_float_eq(once->standard_errors[j] / twice->standard_errors[j], 1, 0.12);
        }
        estimate_release(once);
        estimate_release(twice);
        block_free(&rows);
    }
    rig_free(rig);
}

Test(exact_inference, the_chosen_lags_grow_with_the_dependence) {
    Rig *rig = rig_new(1, 0, 1, true);
    /* Andrews's closed form for an autoregression gives 30 and 111. */
    const double cases[][3] = {{0, 0, 0}, {0.5, 20, 40}, {0.9, 80, 140}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        RowBlock rows = dependent_rows(rig, 10000, cases[i][0]);
        double lags = (double)newey_west_choose_lags(rows.inputs, 10000, 1, 10000);
        cr_expect(lags >= cases[i][1] && lags <= cases[i][2], "%g at %g", lags, cases[i][0]);
        block_free(&rows);
    }
    rig_free(rig);
}

static Model *through_text(const cJSON *json, Error *error) {
    Buffer text = {0};
    json_print(json, true, &text);
    cJSON *parsed = json_parse(buffer_slice(&text), error);
    Model *model = model_from_json(parsed, error);
    cJSON_Delete(parsed);
    buffer_free(&text);
    return model;
}

Test(exact_inference, a_model_file_predicts_the_same_bits) {
    for (size_t features = 10; features <= 80; features += 70) {
        Rig *rig = rig_new(2, features, 2, true);
        rig->learning.penalty.kind = PENALTY_RIDGE;
        RowBlock rows = rig_rows(rig, 2000, 0.3);
        Estimate *estimate = rig_fit(rig, &rows, 1);
        cJSON *json = rig_model_file(rig->map, estimate);
        Error error;
        Model *model = through_text(json, &error);
        cr_assert_not_null(model, "%s", error.message);
        Predictions direct;
        Predictions stored;
        direct = rig_predictions(rig->map, estimate, &rows, 0.9);
        stored = rig_predictions(model->features, model->estimate, &rows, 0.9);
        rig_expect_close(stored.values, direct.values, 4000, 0);
        rig_expect_close(stored.upper, direct.upper, 4000, 0);
        rig_expect_close(model->estimate->standard_errors, estimate->standard_errors,
                         2 * rig->width, 0);
        predictions_free(&stored);
        predictions_free(&direct);
        model_release(model);
        cJSON_Delete(json);
        estimate_release(estimate);
        block_free(&rows);
        rig_free(rig);
    }
}

Test(exact_inference, a_damaged_model_file_is_refused_by_place) {
    Rig *rig = rig_new(2, 0, 1, true);
    RowBlock rows = rig_rows(rig, 100, 0.3);
    Estimate *estimate = rig_fit(rig, &rows, 1);
    const char *const cases[][3] = {{"version", "4", "version: is 4"},
                                    {"fingerprint", "\"0123456789abcdef\"", "changed after"},
                                    {"coefficients", "[[1, 2]]", "coefficients[0]"},
                                    {"coefficients", "[[1, 2, null]]", "coefficients[0][2]"},
                                    {"standard_errors", "[]", "each of the 1 targets"},
                                    {"intervals", "[{}]", "intervals[0].degrees_of_freedom"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cJSON *json = rig_model_file(rig->map, estimate);
        cJSON_ReplaceItemInObject(json, cases[i][0], cJSON_Parse(cases[i][1]));
        Error error;
        cr_assert_null(through_text(json, &error));
        cr_expect(strstr(error.message, cases[i][2]), "%s", error.message);
        cJSON_Delete(json);
    }
    estimate_release(estimate);
    block_free(&rows);
    rig_free(rig);
}
