/* fit, predict, score and export, on model files and on real agents. */
#include "tests/support/test_fleet.h"

#include <math.h>
#include <string.h>

TestSuite(model_commands, .timeout = 120);

/* Written by hand but for its fingerprint, so every prediction is known: y = 1 + 2 x1 - x2. */
static void write_plane(void) {
    test_fleet_new(1, "{'model': {'inputs': [{'name': 'x1'}, {'name': 'x2'}], 'targets': [{'name': "
                      "'y', 'max': 100}], 'features': {'kind': 'linear'}}}");
    test_write("train.csv", slice_of(test_rows(1, 50)));
    shell_ok("meshfit fit -c fleet.json train.csv -o fitted.json && jq '.coefficients = [[1, 2, "
             "-1]] | .intervals = [{degrees_of_freedom: 1, levels: [0], deviations: [3]}]' "
             "fitted.json > plane.json");
}

static void expect_failure(int status, const char *command, const char *message) {
    Outcome outcome = shell("%s", command);
    cr_expect_eq(outcome.status, status, "%s: %d", command, outcome.status);
    cr_expect_str_empty(outcome.out);
    ASSERT_CONTAINS(outcome.err, message);
}

Test(model_commands, predict_writes_one_line_for_each_row) {
    write_plane();
    test_write("new.csv", slice_of("note,x2,x1,y\n\"a, b\",1,2,7\ngap,NA,2,\nbad,1,oops,8\n"
                                   "clipped,0,500,9\n"));
    cr_expect_str_eq(shell_ok("meshfit predict --model plane.json new.csv"),
                     "y\n4\n\"\"\n\"\"\n100\n");
    Outcome kept = shell("meshfit predict --model plane.json - --keep note,y < new.csv");
    cr_expect_eq(kept.status, 0);
    cr_expect_str_eq(kept.out, "note,y_actual,y\n\"a, b\",7,4\ngap,,\nbad,8,\nclipped,9,100\n");
    ASSERT_CONTAINS(kept.err, "oops");

    /* Half of Student's distribution with one degree of freedom lies within 1. */
    const char *words = "meshfit predict --model plane.json new.csv --level 0.5 --keep y";
    ASSERT_CONTAINS(shell_ok("%s", words), "y_actual,y,y_lower,y_upper\n7,4,");
    const cJSON *rows = json_get(shell_json("%s --json", words), "predictions");
    cr_assert_eq(cJSON_GetArraySize(rows), 4);
    cr_expect_str_eq(json_get_text(rows->child, "y_actual"), "7");
    cr_expect_float_eq(json_get_number(rows->child, "y_lower"), 1, 1e-9);
    cr_expect_float_eq(json_get_number(rows->child, "y_upper"), 7, 1e-9);
    cr_expect(cJSON_IsNull(rows->child->next));
}

Test(model_commands, score_matches_a_hand_calculation) {
    write_plane();
    /* The errors are 1, -2 and 4, and the readings' squares about their mean sum to 38. */
    test_write("test.csv", slice_of("x1,x2,y\n0,0,2\n1,0,1\n1,,5\n2,0,9\n"));
    const cJSON *score = shell_json("meshfit score --model plane.json test.csv --level 0.5 --json");
    const cJSON *target = json_get(json_get(score, "targets"), "y");
    cr_expect_eq(json_get_count(score, "rows"), 3);
    cr_expect_float_eq(json_get_number(score, "rmse"), sqrt(7), 1e-12);
    cr_expect_float_eq(json_get_number(target, "mae"), 7.0 / 3, 1e-12);
    cr_expect_float_eq(json_get_number(target, "r2"), 1 - 21.0 / 38, 1e-12);
    cr_expect_float_eq(json_get_number(target, "coverage"), 2.0 / 3, 1e-12);
    ASSERT_CONTAINS(shell_ok("meshfit score --model plane.json test.csv test.csv"), "2.6458");
}

Test(model_commands, mistakes_are_named_and_leave_the_model_file_alone) {
    write_plane();
    const char *before = test_read("plane.json");
    test_write("empty.csv", slice_of("x1,x2,y\n"));
    test_write("narrow.csv", slice_of("x1,y\n1,2\n"));
    shell_ok("jq '.model.inputs[0].scale = 2' plane.json > edited.json");
    expect_failure(1, "meshfit fit -c fleet.json empty.csv -o plane.json", "no row");
    expect_failure(1, "meshfit fit -c fleet.json train.csv narrow.csv -o plane.json", "x2");
    expect_failure(2, "meshfit fit -c fleet.json train.csv -o ./train.csv", "files to read");
    expect_failure(2, "meshfit fit -c fleet.json train.csv -o fleet.json", "files to read");
    expect_failure(2, "meshfit export -c fleet.json --agent a0 -o fleet.json", "files to read");
    expect_failure(2, "meshfit export -m plane.json --format onnx -o plane.json", "files to read");
    expect_failure(1, "meshfit score --model plane.json empty.csv", "no row");
    expect_failure(1, "meshfit predict --model plane.json narrow.csv", "x2");
    expect_failure(1, "meshfit predict --model plane.json train.csv --keep when", "when");
    expect_failure(2, "meshfit predict --model plane.json train.csv --level 95", "--level");
    expect_failure(2, "meshfit predict train.csv", "name one model");
    expect_failure(1, "meshfit predict --model fleet.json train.csv", "not a model file");
    expect_failure(1, "meshfit export --model edited.json -o plane.json", "changed after the fit");
    cr_expect_str_eq(test_read("plane.json"), before);
}

static void teach(const char *rows, uint64_t total) {
    cr_assert_eq(http("POST", agent_url(0, "/v1/rows"), "Content-Type: text/csv", rows).status,
                 200);
    WAIT_UNTIL(json_get_count(http_get(agent_url(0, "/v1/model")).json, "rows") == total);
}

static const cJSON *ask(void) {
    Answer answer = http("POST", agent_url(0, "/v1/predict?level=0.9"), "Content-Type: text/csv",
                         "x1,x2\n0.5,1\n");
    cr_assert_eq(answer.status, 200, "%s", answer.body);
    return answer.json;
}

static void expect_too_few_rows(void) {
    ASSERT_CONTAINS(json_get_text(ask(), "warning"), "too few rows");
    Outcome outcome = shell("meshfit predict -c fleet.json --agent a0 new.csv --level 0.9 --json");
    ASSERT_CONTAINS(outcome.err, "too few rows");
    ASSERT_CONTAINS(json_get_text(test_parse_json(outcome.out), "warning"), "too few rows");
}

Test(model_commands, a_kept_column_never_takes_the_name_of_a_prediction) {
    TestFleet fleet = test_fleet_new(1, NULL);
    test_fleet_start_agent(&fleet, 0);
    teach(test_rows(1, 500), 500);
    const char *rows = "x1,x2,y,y_lower,y_upper,y_low\n0.5,1,7,6,8,5\n";
    const char *keep = "y,y_lower,y_upper,y_low";
    test_write("new.csv", slice_of(rows));
    for (int has_level = 0; has_level < 2; has_level++) {
        const char *path =
            test_format("/v1/predict?keep=%s%s", keep, has_level ? "&level=0.9" : "");
        const cJSON *served =
            json_get(http("POST", agent_url(0, path), NULL, rows).json, "predictions");
        cr_assert_not_null(served);
        cr_expect_str_eq(json_get_text(served->child, has_level ? "y_lower_actual" : "y_lower"),
                         "6");
        const cJSON *printed =
            shell_json("meshfit predict -c fleet.json --agent a0 new.csv --json --keep %s %s", keep,
                       has_level ? "--level 0.9" : "");
        cr_expect_str_eq(test_print_json(served),
                         test_print_json(json_get(printed, "predictions")));
    }
    test_fleet_stop(&fleet);
}

Test(model_commands, a_model_says_so_until_it_has_enough_rows) {
    TestFleet fleet = test_fleet_new(1, NULL);
    test_fleet_start_agent(&fleet, 0);
    test_write("new.csv", slice_of("x1,x2\n0.5,1\n"));
    expect_too_few_rows();
    teach(test_rows(1, 5), 5);
    expect_too_few_rows();
    teach(test_rows(2, 500), 505);
    cr_expect_null(json_get(ask(), "warning"));
    test_fleet_stop(&fleet);
}

Test(model_commands, an_export_predicts_as_its_agent_did) {
    TestFleet fleet = test_fleet_new(1, NULL);
    test_fleet_start_agent(&fleet, 0);
    teach(test_rows(1, 1000), 1000);
    test_write("new.csv", slice_of("x1,x2\n0.5,1\n"));
    const cJSON *served = json_get(ask(), "predictions");
    cr_expect_float_eq(json_get_number(served->child, "y"), sin(0.5) + 0.5, 0.05);
    shell_ok("meshfit export -c fleet.json --agent a0 -o model.json");
    shell_ok("meshfit export --url %s -o agent.onnx", agent_url(0, ""));
    test_fleet_stop(&fleet);

    const cJSON *offline = shell_json("meshfit predict -m model.json new.csv --level 0.9 --json");
    cr_expect_str_eq(test_print_json(json_get(offline, "predictions")), test_print_json(served));
    shell_ok("meshfit export --model model.json -o - | cmp - model.json");
    shell_ok("meshfit export --model model.json --format onnx -o - | cmp - agent.onnx");
}

static bool shows_drift(void) {
    return strstr(shell("meshfit status -c fleet.json").out, "a0 is drifting") != NULL;
}

Test(model_commands, status_shows_drift_when_the_error_leaves_its_past) {
    TestFleet fleet = test_fleet_new(1, NULL);
    test_fleet_start(&fleet);
    uint64_t total = 0;
    for (uint64_t seed = 0; seed < 8; seed++) {
        total += 500;
        teach(test_rows(seed, 500), total);
    }
    shell_ok("meshfit wait -c fleet.json --timeout 60");
    cr_expect_not(shows_drift());
    cr_expect(cJSON_IsFalse(json_get(http_get(agent_url(0, "/v1/status")).json, "drift")));

    /* The two inputs' wires are swapped. */
    teach(test_format("x2,x1,y%s", strchr(test_rows(9, 300), '\n')), total + 300);
    WAIT_UNTIL(shows_drift());
    cr_expect(cJSON_IsTrue(json_get(http_get(agent_url(0, "/v1/status")).json, "drift")));
    test_fleet_stop(&fleet);
}
