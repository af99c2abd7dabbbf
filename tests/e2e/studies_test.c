#include "client/simulate/moving_object.h"
#include "proto/fit/accumulator.h"
#include "proto/fleet/fleet.h"
#include "tests/support/test_fleet.h"

#include <math.h>
#include <signal.h>
#include <string.h>

TestSuite(studies, .timeout = 120);

static double figure(const cJSON *result, const char *table, int row, const char *key) {
    return json_get_number(cJSON_GetArrayItem(json_get(result, table), row), key);
}

Test(studies, consensus_reproduces_the_published_figures) {
    cJSON *result = shell_json("meshfit study consensus --runs 32 -o figures --json");
    cr_expect_float_eq(json_get_number(result, "lambda_min"), -0.76, 1e-12);
    cr_expect_float_eq(json_get_number(result, "step"), 0.03, 1e-12);
    cr_expect_float_eq(json_get_number(result, "bound"), 4.6875, 1e-9);
    cr_assert_eq(figure(result, "points", 3, "runs"), 32);
    cr_expect_float_eq(figure(result, "points", 3, "second_moment"), 1.5, 0.2);
    double fall =
        figure(result, "points", 0, "mean_error_l1") / figure(result, "points", 3, "mean_error_l1");
    cr_expect_float_eq(fall / sqrt(32), 1, 0.25);

    cr_assert_float_eq(figure(result, "sweep", 4, "step"), 0.03, 1e-12);
    double best = figure(result, "sweep", 4, "contraction");
    cr_expect_float_eq(best, 0.88, 0.01);
    for (int i = 0; i < cJSON_GetArraySize(json_get(result, "sweep")); i++) {
        cr_expect(i == 4 || figure(result, "sweep", i, "contraction") > best + 0.01);
    }
    ASSERT_CONTAINS(test_read("figures/consensus-step-sweep.svg"), "</svg>");
}

Test(studies, consensus_takes_the_numeric_columns_of_a_file) {
    test_write("rows.csv", slice_of("when,a,b,skip,y\nMon,1,5,0,2\nTue,2,NA,0,3\nWed,3,-200,0,1\n"
                                    "Thu,4,2,0,7\nFri,5,1,0,4\n"));
    ASSERT_CONTAINS(shell_ok("meshfit study consensus - --target y --ignore skip --missing -200 "
                             "--runs 1 < rows.csv"),
                    "3 rows of 2 inputs");
    ASSERT_CONTAINS(shell("meshfit study consensus rows.csv --target z").err, "\"z\"");
    ASSERT_CONTAINS(shell("meshfit study consensus rows.csv --target skip").err, "never varies");
    cr_expect_eq(shell("meshfit study consensus rows.csv").status, 2);
}

/* Twenty seeds leave a share a few points of play; tests/acceptance has the run of 500. */
Test(studies, moving_objects_are_learned_with_honest_intervals) {
    cJSON *result = shell_json("meshfit study moving-objects --runs 20 -o figures --json");
    static const char *const ESTIMATORS[] = {"least_squares", "ridge", "lasso"};
    for (int first = 0; first < 8; first += 4) {
        for (size_t k = 0; k < 3; k++) {
            cr_expect_lt(figure(result, "prediction_error", first + 3, ESTIMATORS[k]),
                         figure(result, "prediction_error", first, ESTIMATORS[k]) / 2);
        }
        cr_expect_lt(figure(result, "prediction_error", first + 3, "ridge"), 0.05);
    }
    cr_expect_float_eq(figure(result, "sparse", 3, "found"), 1, 1e-12);
    cr_expect_leq(figure(result, "sparse", 3, "spurious"), 2);
    for (int setting = 0; setting < 2; setting++) {
        cr_expect_lt(figure(result, "coverage", setting, "classical"), 0.8);
        cr_expect_gt(figure(result, "coverage", setting, "fit"), 0.85);
        cr_expect_gt(figure(result, "coverage", setting, "streaming"), 0.85);
        cr_expect_lt(figure(result, "coverage", setting, "median_gap"), 0.15);
    }
    ASSERT_CONTAINS(test_read("figures/objects-coverage.svg"), "non-stationary");
}

/* Writes an object's rows to rows.csv, and adds their summary to `total` as the study makes it. */
static void observe(size_t index, const FeatureMap *map, const Learning *learning, Summary *total) {
    enum { ROWS = 5000 };
    Scenario scenario = scenario_default();
    scenario.inputs = 2;
    scenario.truth = TRUTH_LINEAR;
    scenario.correlation = 0.9;
    MovingObject *object = moving_object_new(&scenario, index);
    RowBlock rows = block_new(scenario.inputs, 1);
    moving_object_observe(object, ROWS, &rows, (double[ROWS]){0});
    Buffer text = {0};
    buffer_append_text(&text, "x1,x2,y\n");
    for (size_t i = 0; i < ROWS; i++) {
        buffer_printf(&text, "%.17g,%.17g,%.17g\n", rows.inputs[2 * i], rows.inputs[2 * i + 1],
                      rows.targets[i]);
    }
    test_write("rows.csv", buffer_slice(&text));
    Accumulator *accumulator = accumulator_new(map, learning);
    accumulator_add(accumulator, &rows, 0, NULL, NULL);
    Summary *part = accumulator_summary(accumulator);
    summary_add(total, part);
    summary_free(part);
    accumulator_free(accumulator);
    buffer_free(&text);
    block_free(&rows);
    moving_object_free(object);
}

/* The study's streaming coverage comes from accumulators in one process. Daemons get the same rows
 * in several requests, with a crash between them. */
Test(studies, real_agents_give_the_streaming_standard_errors_of_the_study) {
    TestFleet daemons = test_fleet_new(
        2, "{'model': {'inputs': [{'name': 'x1'}, {'name': 'x2'}], 'targets': [{'name': 'y'}],"
           "           'features': {'kind': 'linear'}},"
           " 'learning': {'method': 'exact', 'penalty': {'kind': 'none'}, 'hac_lags': 100}}");
    test_fleet_start(&daemons);
    Error error;
    Fleet *fleet = fleet_load(test_path("fleet.json"), &error);
    FeatureMap *map = features_new(&fleet->recipe->model, &error);
    Summary *total = summary_new(map, &fleet->recipe->learning);
    for (size_t i = 0; i < daemons.count; i++) {
        observe(i, map, &fleet->recipe->learning, total);
        shell_ok("head -n 1234 rows.csv | meshfit feed -c fleet.json --agent a%zu -", i);
        process_stop(daemons.agents[i], SIGKILL);
        test_fleet_start_agent(&daemons, i);
        shell_ok("sed 2,1234d rows.csv | meshfit feed -c fleet.json --agent a%zu -", i);
    }
    shell_ok("meshfit wait -c fleet.json --timeout 60");
    Estimate *expected = summary_solve(total, map, &fleet->recipe->learning, &error);
    const cJSON *served = json_get(http_get(agent_url(0, "/v1/model")).json, "standard_errors");
    for (int k = 0; k < 3; k++) {
        double ratio =
            cJSON_GetArrayItem(served->child, k)->valuedouble / expected->standard_errors[k];
        cr_expect_float_eq(ratio, 1, 1e-8, "coefficient %d: %.12g", k, ratio);
    }
    estimate_release(expected);
    summary_free(total);
    features_release(map);
    fleet_free(fleet);
    test_fleet_stop(&daemons);
}
