#include "proto/base/memory.h"
#include "tests/support/test_agent.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

TestSuite(agent_rebuild, .timeout = 120);

#define NARROW                                                          \
    "'model': {'inputs': [{'name': 'x1'}], 'targets': [{'name': 'y'}]," \
    "          'features': {'kind': 'fourier', 'count': 8, 'seed': 1, 'lengthscale': 2}}"

/* Leaves the usual two-input fleet in new.json, and a narrower one in fleet.json and old.json. */
static TestFleet start_narrow(size_t count, const char *more) {
    test_fleet_new(count, test_format("{%s}", more));
    shell_ok("cp fleet.json new.json");
    TestFleet fleet =
        test_fleet_new(count, test_format("{" NARROW "%s%s}", *more ? "," : "", more));
    shell_ok("cp fleet.json old.json");
    for (size_t i = 0; i < count; i++) {
        test_fleet_start_agent(&fleet, i);
    }
    return fleet;
}

static void ask_rebuild(size_t agent, const char *file, const char *more) {
    const char *body = test_format("{\"fleet\": %s%s}", test_read(file), more);
    Answer answer = http("POST", agent_url(agent, "/v1/rebuild"), NULL, body);
    cr_assert_eq(answer.status, 200, "%s", answer.body);
}

static const char *rebuild_field(const char *key) {
    return json_get_text(json_get(a0_status(), "rebuild"), key);
}

static void await_rebuild(void) {
    WAIT_UNTIL(cJSON_IsNull(json_get(a0_status(), "rebuild")) || *rebuild_field("error"));
    cr_assert_str_eq(rebuild_field("error"), "");
}

static void feed_file(const char *name, const char *rows) {
    test_write(name, slice_of(rows));
    a0_feed(rows);
}

Test(agent_rebuild, a_changed_file_alters_nothing_until_a_rebuild) {
    TestFleet fleet = start_narrow(1, "");
    feed_file("rows.csv", test_rows(1, 300));
    process_stop(fleet.agents[0], SIGKILL);
    shell_ok("cp new.json fleet.json");
    test_fleet_start_agent(&fleet, 0);
    const char *warnings = test_print_json(json_get(a0_status(), "warnings"));
    ASSERT_CONTAINS(warnings, "model.inputs");
    ASSERT_CONTAINS(warnings, "`meshfit rebuild`");
    a0_assert_model(fit_model("old.json", "rows.csv"));

    process_stop(fleet.agents[0], SIGKILL);
    cr_assert(a0_start_as(&fleet, A0_COMMAND " --rebuild"));
    await_rebuild();
    a0_assert_model(fit_model("new.json", "rows.csv"));
    test_fleet_stop(&fleet);
}

Test(agent_rebuild, rows_that_are_no_longer_kept_are_lost_only_when_asked) {
    TestFleet fleet = start_narrow(1, "'storage': {'keep_bytes': 0}");
    a0_feed(test_rows(1, 300));
    const char *body = test_format("{\"fleet\": %s, \"dry_run\": true}", test_read("new.json"));
    cr_assert_eq(json_get_count(a0_post("/v1/rebuild", NULL, body).json, "lost_rows"), 300);
    test_fleet_stop(&fleet);
    shell_ok("cp new.json fleet.json");
    ASSERT_CONTAINS(shell(A0_COMMAND " --rebuild").err, "would lose 300 of 300 rows");
    cr_assert(a0_start_as(&fleet, A0_COMMAND " --rebuild --yes"));
    WAIT_UNTIL(a0_rows() == 0);
    test_fleet_stop(&fleet);
}

Test(agent_rebuild, a_killed_agent_resumes_under_either_fleet_file) {
    TestFleet fleet = start_narrow(1, "");
    feed_file("a.csv", test_rows(1, 100000));
    test_write("b.csv", slice_of(test_rows(2, 500)));
    const cJSON *expected = fit_model("new.json", "a.csv b.csv");
    ask_rebuild(0, "new.json", "");
    a0_crash(&fleet);
    cr_assert_eq(a0_post("/v1/rows", "b", test_read("b.csv")).status, 200);
    shell_ok("cp new.json fleet.json");
    a0_crash(&fleet);
    await_rebuild();
    cr_assert_eq(a0_post("/v1/rows", "b", test_read("b.csv")).status, 200);
    a0_assert_model(expected);

    shell_ok("cp old.json fleet.json");
    a0_crash(&fleet);
    ASSERT_CONTAINS(process_log(fleet.agents[0]), "stays in force");
    await_rebuild();
    a0_assert_model(expected);
    cr_assert_str_eq(shell_ok("ls " A0_STATE " | wc -l"), "2\n");
    test_fleet_stop(&fleet);
}

static void assert_every_way_predicts(double expected) {
    const char *row = "x1,x2,y\n1,2,\n";
    const char *PATHS[] = {"/v1/predict", "/v1/rows?predict=true"};
    for (size_t i = 0; i < COUNT_OF(PATHS); i++) {
        const cJSON *answers = json_get(a0_post(PATHS[i], NULL, row).json, "predictions");
        cr_assert_eq(json_get_number(cJSON_GetArrayItem(answers, 0), "y"), expected, "%s",
                     PATHS[i]);
    }
    test_write("feed.txt", slice_of(test_format("#meshfit {\"predict\": true}\n%s", row)));
    const cJSON *line =
        shell_json("nc -N %s %u < feed.txt | head -n 1", test_host(), agent_feed_port(0));
    cr_assert_eq(json_get_number(line, "y"), expected);
    test_write("row.csv", slice_of(row));
    const cJSON *printed = shell_json("meshfit predict -c fleet.json --agent a0 row.csv --json");
    cr_assert_eq(json_get_number(cJSON_GetArrayItem(json_get(printed, "predictions"), 0), "y"),
                 expected);
}

Test(agent_rebuild, the_old_model_serves_until_the_new_one_has_every_member) {
    TestFleet fleet = start_narrow(2, "'gossip': {'timeout_ms': 60000}");
    feed_file("a.csv", test_rows(1, 200));
    test_write("b.csv", slice_of(test_rows(2, 300)));
    shell_ok("meshfit feed -c fleet.json --agent a1 b.csv");
    a0_model(500);
    const char *before = a0_post("/v1/predict", NULL, "x1\n1\n").body;
    kill(process_id(fleet.agents[1]), SIGSTOP); /* it is slow, and not yet taken to be down */
    ask_rebuild(0, "new.json", "");
    WAIT_UNTIL(strcmp(rebuild_field("state"), "gathering") == 0);
    cr_assert_str_eq(a0_post("/v1/predict", NULL, "x1\n1\n").body, before);
    const cJSON *answers = json_get(test_parse_json(before), "predictions");
    assert_every_way_predicts(json_get_number(cJSON_GetArrayItem(answers, 0), "y"));
    a0_crash(&fleet);
    cr_assert_str_eq(a0_post("/v1/predict", NULL, "x1\n1\n").body, before);

    kill(process_id(fleet.agents[1]), SIGCONT);
    await_rebuild();
    a0_assert_model(fit_model("new.json", "a.csv b.csv"));
    test_fleet_stop(&fleet);
}

Test(agent_rebuild, a_span_stays_out_but_may_be_sent_again) {
    TestFleet fleet = start_narrow(1, "");
    feed_file("a.csv", test_rows(1, 200));
    const char *bad = "m x1=1,x2=1,y=99 1700000050\n";
    cr_assert_eq(a0_post("/write?precision=s", NULL, bad).status, 204);
    ask_rebuild(0, "old.json", ", \"exclude\": {\"from\": 1700000000, \"to\": 1700000100}");
    await_rebuild();
    a0_assert_model(fit_model("old.json", "a.csv"));

    feed_file("b.lp", "m x1=1,x2=1,y=1.3 1700000050\n");
    ask_rebuild(0, "new.json", "");
    await_rebuild();
    a0_assert_model(fit_model("new.json", "a.csv b.lp"));
    test_fleet_stop(&fleet);
}

Test(agent_rebuild, a_model_that_the_kept_rows_do_not_suit_changes_nothing) {
    TestFleet fleet = start_narrow(1, "");
    feed_file("a.csv", test_rows(1, 200));
    shell_ok("sed -i s/x2/x3/ new.json");
    ask_rebuild(0, "new.json", "");
    WAIT_UNTIL(strcmp(rebuild_field("state"), "failed") == 0);
    ASSERT_CONTAINS(rebuild_field("error"), "x3");
    feed_file("b.csv", test_rows(2, 100));
    a0_crash(&fleet);
    WAIT_UNTIL(strcmp(rebuild_field("state"), "failed") == 0);
    a0_assert_model(fit_model("old.json", "a.csv b.csv"));
    ask_rebuild(0, "old.json", "");
    await_rebuild();
    a0_assert_model(fit_model("old.json", "a.csv b.csv"));
    test_fleet_stop(&fleet);
}

Test(agent_rebuild, a_forgotten_agent_takes_rows_again_after_a_reset) {
    TestFleet fleet = start_narrow(1, "");
    a0_feed(test_rows(1, 200));
    cr_assert_eq(a0_post("/v1/forget", NULL, "{\"id\": \"a0\"}").status, 200);
    a0_crash(&fleet);
    cr_assert_eq(a0_post("/v1/rows", NULL, test_rows(2, 10)).status, 409);
    cr_assert_eq(a0_post("/v1/reset", NULL, "").status, 200);
    feed_file("b.csv", test_rows(3, 100));
    a0_crash(&fleet);
    a0_assert_model(fit_model("old.json", "b.csv"));
    test_fleet_stop(&fleet);
}
