/* Changing a running fleet. The answer to reach is always `meshfit fit` on the right files. */
#include "tests/support/test_fleet.h"

#include <math.h>
#include <signal.h>
#include <string.h>

TestSuite(change, .timeout = 120);

enum { ROWS = 200 };

static void feed(size_t agent, const char *name, const char *rows) {
    test_write(name, slice_of(rows));
    shell_ok("meshfit feed -c fleet.json --agent a%zu %s", agent, name);
}

static TestFleet fed_fleet(size_t count, const char *overrides) {
    TestFleet fleet = test_fleet_new(count, overrides);
    test_fleet_start(&fleet);
    for (size_t i = 0; i < count; i++) {
        feed(i, test_format("%zu.csv", i), test_rows(i, ROWS));
    }
    shell_ok("meshfit wait -c fleet.json --timeout 60");
    return fleet;
}

static bool same_fit(const cJSON *model, const cJSON *wanted) {
    if (json_get_count(model, "rows") != json_get_count(wanted, "rows") ||
        json_get_hash(model, "fingerprint") != json_get_hash(wanted, "fingerprint")) {
        return false;
    }
    const cJSON *value = json_get(model, "coefficients")->child->child;
    for (const cJSON *other = json_get(wanted, "coefficients")->child->child; other;
         other = other->next, value = value->next) {
        if (fabs(value->valuedouble - other->valuedouble) > 1e-7) {
            return false;
        }
    }
    return true;
}

/* `agents` is a string of digits. */
static void await_fit(const char *agents, const char *files) {
    shell_ok("meshfit fit -c fleet.json %s -o wanted.json", files);
    const cJSON *wanted = test_parse_json(test_read("wanted.json"));
    for (const char *digit = agents; *digit; digit++) {
        WAIT_UNTIL(same_fit(http_get(agent_url((size_t)(*digit - '0'), "/v1/model")).json, wanted));
    }
    shell_ok("meshfit wait -c fleet.json --timeout 60");
}

static void edit_fleet(const char *program) {
    shell_ok("jq '%s' fleet.json > edited.json && mv edited.json fleet.json", program);
}

Test(change, an_agent_joins_and_a_retired_agents_rows_stay) {
    TestFleet fleet = fed_fleet(3, NULL);
    shell_ok("meshfit agent add a3 --host %s -c fleet.json", test_host());
    Outcome preview = shell("meshfit apply -c fleet.json --dry-run");
    ASSERT_CONTAINS(preview.err, "add a3 at");
    ASSERT_CONTAINS(preview.out, "Not applied: the topology has version 1");
    test_fleet_start_agent(&fleet, 3);
    shell_ok("meshfit apply -c fleet.json");
    await_fit("3", "0.csv 1.csv 2.csv");
    feed(3, "3.csv", test_rows(3, ROWS));

    shell_ok("meshfit agent retire a1 -c fleet.json && meshfit apply -c fleet.json");
    process_stop(fleet.agents[1], SIGTERM);
    await_fit("023", "0.csv 1.csv 2.csv 3.csv");
    ASSERT_CONTAINS(shell_ok("meshfit apply -c fleet.json"), "Nothing to change");

    edit_fleet(".model.features.count = 8");
    Outcome refused = shell("meshfit rebuild -c fleet.json");
    cr_assert_eq(refused.status, 1);
    ASSERT_CONTAINS(refused.err, "200 rows of retired or reset agents would leave the model");
    test_fleet_stop(&fleet);
}

Test(change, forgetting_reaches_an_absent_agent_and_outlives_restarts) {
    TestFleet fleet = fed_fleet(3, NULL);
    process_stop(fleet.agents[2], SIGKILL);
    ASSERT_CONTAINS(shell("meshfit forget a1 -c fleet.json").err, "add --yes");
    ASSERT_CONTAINS(shell("meshfit forget nobody -c fleet.json --yes").err, "nobody");
    ASSERT_CONTAINS(shell("meshfit forget a1 -c fleet.json --yes").err, "a2 was not told");
    test_fleet_start_agent(&fleet, 2);
    await_fit("012", "0.csv 2.csv");

    test_fleet_stop(&fleet);
    test_fleet_start(&fleet);
    await_fit("012", "0.csv 2.csv");
    Outcome refused = shell("meshfit feed -c fleet.json --agent a1 1.csv");
    cr_assert_eq(refused.status, 1);
    ASSERT_CONTAINS(refused.err, "reset");
    shell_ok("jq '.learning = {method: \"consensus\"}' fleet.json > consensus.json");
    ASSERT_CONTAINS(shell("meshfit rebuild -c consensus.json").err,
                    "nothing was changed: agent a1: it was forgotten");

    shell_ok("meshfit reset -c fleet.json --agent a1 --yes");
    feed(1, "fresh.csv", test_rows(9, ROWS));
    await_fit("012", "0.csv 2.csv fresh.csv");
    test_fleet_stop(&fleet);
}

Test(change, consensus_refuses_to_forget_until_rebuilt_as_exact) {
    TestFleet fleet = fed_fleet(2, "{'learning': {'method': 'consensus'}}");
    Outcome refused = shell("meshfit forget a1 -c fleet.json --yes");
    cr_assert_eq(refused.status, 1);
    ASSERT_CONTAINS(refused.err, "exact");
    const cJSON *plan = shell_json("meshfit rebuild -c fleet.json --agent a1 --dry-run --json");
    cr_assert_eq(cJSON_GetArraySize(json_get(plan, "agents")), 2);
    edit_fleet(".learning = {method: \"exact\", penalty: {lambda: 0.01}}");
    shell_ok("meshfit rebuild -c fleet.json");
    await_fit("01", "0.csv 1.csv");
    test_fleet_stop(&fleet);
}

Test(change, a_rebuild_that_cannot_end_says_why) {
    TestFleet fleet = fed_fleet(2, NULL);
    feed(0, "more.csv", test_rows(9, ROWS));
    edit_fleet(".learning = {method: \"consensus\", schedule: \"lockstep\"}");
    Process *rebuild = process_start("meshfit rebuild -c fleet.json");
    WAIT_UNTIL(strstr(process_log(rebuild), "--agent a1 --end"));
    shell_ok("meshfit feed -c fleet.json --agent a1 --end");
    cr_assert_eq(process_wait(rebuild).status, 0, "%s", process_log(rebuild));

    edit_fleet(".learning = {method: \"consensus\", step: 1000}");
    Outcome diverged = shell("meshfit rebuild -c fleet.json");
    cr_assert_eq(diverged.status, 1);
    ASSERT_CONTAINS(diverged.err, "would work");
    test_fleet_stop(&fleet);
}

static const char *dated(const char *day, const char *rows) {
    test_write("undated.csv", slice_of(rows));
    return shell_ok("sed -e '1s/^/day,/' -e '2,$s/^/%s,/' undated.csv", day);
}

Test(change, a_bad_day_is_left_out_and_stays_out) {
    TestFleet fleet = test_fleet_new(2, NULL);
    edit_fleet(".model.time = {columns: [\"day\"]}");
    test_fleet_start(&fleet);
    feed(0, "0.csv", dated("2026-03-02", test_rows(0, ROWS)));
    feed(1, "1.csv", dated("2026-03-01", test_rows(1, ROWS)));
    feed(1, "bad.csv", dated("2026-03-02", "x1,x2,y\n1,1,900\n0,1,-700\n"));
    feed(1, "2.csv", dated("2026-03-03", test_rows(2, ROWS)));
    await_fit("01", "0.csv 1.csv bad.csv 2.csv");
    static const char EXCLUDE[] = "meshfit rebuild -c fleet.json --agent a1 --exclude-from";
    Outcome missed = shell("%s 2025-03-02 --exclude-to 2025-03-03", EXCLUDE);
    cr_assert_eq(missed.status, 1);
    ASSERT_CONTAINS(missed.err, "nothing was changed: the span holds none of the 402 rows");
    ASSERT_CONTAINS(shell("%s 2026-03-02 --exclude-to 2026-03-03 --dry-run", EXCLUDE).err,
                    "a1 would have 400 rows in place of 402");
    Outcome done = shell("%s 2026-03-02 --exclude-to 2026-03-03", EXCLUDE);
    cr_assert_eq(done.status, 0, "%s", done.err);
    ASSERT_CONTAINS(done.err, "a1 now has 400 rows in place of 402");
    await_fit("01", "0.csv 1.csv 2.csv");
    edit_fleet(".model.features.seed = 2");
    shell_ok("meshfit rebuild -c fleet.json");
    await_fit("01", "0.csv 1.csv 2.csv");
    test_fleet_stop(&fleet);
}

Test(change, a_span_that_removes_nothing_is_an_error_that_says_why) {
    static const char EXCLUDE[] =
        "meshfit rebuild -c fleet.json --agent a1 --exclude-from 2001-01-01";
    TestFleet fleet = fed_fleet(2, NULL);
    for (size_t is_dry = 0; is_dry < 2; is_dry++) {
        Outcome timeless =
            shell("%s --exclude-to 2002-01-01 %s", EXCLUDE, is_dry ? "--dry-run" : "");
        cr_assert_eq(timeless.status, 1);
        ASSERT_CONTAINS(timeless.err, "the model has no `time`");
    }
    shell_ok("meshfit reset -c fleet.json --agent a1 --yes && meshfit wait -c fleet.json");
    for (size_t is_dry = 0; is_dry < 2; is_dry++) {
        Outcome earlier =
            shell("%s --exclude-to 2200-01-01 %s", EXCLUDE, is_dry ? "--dry-run" : "");
        cr_assert_eq(earlier.status, 1);
        ASSERT_CONTAINS(earlier.err,
                        "cannot reach the 200 rows that a1 shared before it was reset");
    }
    await_fit("01", "0.csv 1.csv");
    test_fleet_stop(&fleet);
}

Test(change, a_narrower_valid_range_applies_to_old_rows) {
    TestFleet fleet = fed_fleet(2, NULL);
    edit_fleet(".model.inputs[0].max = 0.5");
    Outcome done = shell("meshfit rebuild -c fleet.json");
    cr_assert_eq(done.status, 0, "%s", done.err);
    ASSERT_CONTAINS(done.err, "out of range");
    await_fit("01", "0.csv 1.csv");
    cr_assert_lt(json_get_count(test_parse_json(test_read("wanted.json")), "rows"),
                 (uint64_t)2 * ROWS);
    test_fleet_stop(&fleet);
}

Test(change, a_rebuild_says_what_it_would_lose) {
    TestFleet fleet = fed_fleet(2, "{'storage': {'keep_bytes': 0}}");
    Outcome refused = shell("meshfit rebuild -c fleet.json");
    cr_assert_eq(refused.status, 1);
    ASSERT_CONTAINS(refused.err, "a1 would lose 200 of its 200 rows");
    await_fit("01", "0.csv 1.csv");
    shell_ok("meshfit rebuild -c fleet.json --agent a1 --yes");
    await_fit("01", "0.csv");
    test_fleet_stop(&fleet);
}

static double rmse_at_a0(void) {
    shell_ok("meshfit score -c fleet.json --agent a0 test.csv --json > score.json");
    return json_get_number(test_parse_json(test_read("score.json")), "rmse");
}

Test(change, a_poor_model_is_retuned_from_a_new_sample) {
    TestFleet fleet = fed_fleet(2, NULL);
    edit_fleet(".model.features.lengthscale = 0.001");
    shell_ok("meshfit rebuild -c fleet.json");
    test_write("sample.csv", slice_of(test_rows(7, 400)));
    test_write("test.csv", slice_of(test_rows(8, 400)));
    double before = rmse_at_a0();
    shell_ok("cp fleet.json old.json && meshfit retune -c fleet.json sample.csv --dry-run && cmp "
             "old.json fleet.json");
    shell_ok("meshfit retune -c fleet.json sample.csv");
    shell_ok("jq -e '.model.features.kind == \"auto\" and .model.fade != false' fleet.json");
    await_fit("01", "0.csv 1.csv");
    cr_assert_lt(rmse_at_a0(), 0.7 * before);

    process_stop(fleet.agents[0], SIGKILL);
    test_fleet_start_agent(&fleet, 0);
    await_fit("01", "0.csv 1.csv");
    test_fleet_stop(&fleet);

    Outcome refused = shell("cp fleet.json old.json && meshfit retune -c fleet.json test.csv");
    ASSERT_CONTAINS(refused.err, "nothing was changed");
    shell_ok("cmp old.json fleet.json");
}

static bool predicts(size_t agent) {
    Answer answer = http("POST", agent_url(agent, "/v1/predict"), NULL, "x1,x2\n1,0\n");
    const cJSON *row = cJSON_GetArrayItem(json_get(answer.json, "predictions"), 0);
    cr_assert(fabs(json_get_number(row, "y") - sin(1)) < 0.3, "%u %s", answer.status, answer.body);
    return true;
}

Test(change, a_wider_model_is_rebuilt_under_a_feed_and_a_kill) {
    TestFleet fleet = test_fleet_new(3, NULL);
    edit_fleet("del(.model.inputs[1])");
    test_fleet_start(&fleet);
    for (size_t i = 0; i < 3; i++) {
        feed(i, test_format("%zu.csv", i), test_rows(i, i == 1 ? 100000 : ROWS));
    }
    shell_ok("meshfit wait -c fleet.json --timeout 60");
    test_write("live.csv", slice_of(test_rows(9, 1500)));
    Process *feeder = process_start("meshfit feed -c fleet.json --agent a1 --rate 1000 live.csv");
    WAIT_UNTIL(json_get_count(http_get(agent_url(1, "/v1/status")).json, "rows") > 100000);

    edit_fleet(".model.inputs += [{name: \"x2\"}] | .model.features.count = 32");
    Process *rebuild = process_start("meshfit rebuild -c fleet.json");
    WAIT_UNTIL(cJSON_IsObject(json_get(http_get(agent_url(2, "/v1/status")).json, "rebuild")) ||
               !process_is_running(rebuild));
    process_stop(fleet.agents[1], SIGKILL);
    predicts(0);
    test_fleet_start_agent(&fleet, 1);
    WAIT_UNTIL(predicts(0) && predicts(2) && !process_is_running(rebuild));
    cr_assert_eq(process_wait(rebuild).status, 0, "%s", process_log(rebuild));
    cr_assert_eq(process_wait(feeder).status, 0, "%s", process_log(feeder));
    await_fit("012", "0.csv 1.csv 2.csv live.csv");
    test_fleet_stop(&fleet);
}

Test(change, edits_of_the_fleet_file_at_the_same_time_all_count) {
    test_fleet_new(8, NULL);
    shell_ok("(seq -f 'agent retire a%%g' 2 7; echo keygen; seq -f 'agent add b%%g --host %s' 40)"
             " | xargs -P 6 -L 1 sh -c 'meshfit \"$@\" -c fleet.json' -",
             test_host());
    cr_expect_str_eq(shell_ok("jq '.agents | length' fleet.json"), "42\n");
    cr_expect_str_eq(shell_ok("jq '[.agents[].http] | unique | length' fleet.json"), "42\n");
    for (size_t i = 1; i <= 40; i++) {
        shell_ok("meshfitd agent -c fleet.json --id b%zu --check", i);
    }
}
