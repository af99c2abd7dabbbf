/* The coordinator, `wait` and `status` with several models, and the coordinator's pace. */
#include "tests/support/test_fleet.h"

#include <signal.h>
#include <string.h>

TestSuite(coordinator_models, .timeout = 120);

#define WAIT "meshfit wait -c fleet.json --timeout 60 --json"

static void feed(size_t agent, size_t rows) {
    Answer answer = http("POST", agent_url(agent, "/v1/rows"), "Content-Type: text/csv",
                         test_rows(agent + 1, rows));
    cr_assert_eq(answer.status, 200, "%s", answer.body);
}

/* Through one agent, so that no fleet file knows of it. */
static void publish(const char *name, int version, const char *target, const char *learning) {
    const char *body =
        test_print_json(test_json("{'version': %d, 'fleet': {'model': {'inputs': [{'name': 'x1'}], "
                                  "'targets': [{'name': '%s'}],"
                                  " 'features': {'kind': 'linear'}}, 'learning': {%s}}}",
                                  version, target, learning));
    Answer answer = http("POST", agent_url(0, test_format("/v1/rebuild?model=%s", name)),
                         "Content-Type: application/json", body);
    cr_assert_eq(answer.status, 200, "%s", answer.body);
}

static const char *printed(const cJSON *json, const char *key) {
    return test_print_json(json_get(json, key));
}

Test(coordinator_models, the_coordinator_follows_models_that_its_file_lacks) {
    TestFleet fleet = test_fleet_new(2, NULL);
    test_fleet_start(&fleet);
    feed(0, 100);
    feed(1, 60);
    publish("more", 1, "x2", "'method': 'exact'");
    const cJSON *all = shell_json(WAIT);
    const cJSON *more = cJSON_GetArrayItem(json_get(all, "other_models"), 0);
    cr_assert_str_eq(printed(all, "models"), "[\"default\",\"more\"]");
    cr_assert_str_eq(printed(all, "targets"), "[\"y\"]");
    cr_assert_str_eq(printed(more, "targets"), "[\"x2\"]");
    cr_assert_eq(json_get_count(more, "rows"), 160);
    ASSERT_CONTAINS(shell_ok("meshfit status -c fleet.json"), "Model more: exact, 160 rows");
    const char *metrics = http_get(coordinator_url("/metrics")).body;
    ASSERT_CONTAINS(metrics, "meshfit_fleet_agent_rows{agent=\"a1\"} 60\n");
    ASSERT_CONTAINS(metrics, "meshfit_fleet_agent_rows{agent=\"a1\",model=\"more\"} 60\n");
    WAIT_UNTIL(strstr(http_get(coordinator_url("/v1/history?model=more")).body, "\"rows\":160"));

    publish("more", 2, "y", "'method': 'exact'");
    more = shell_json("meshfit wait --url %s --name more --timeout 60 --json", coordinator_url(""));
    cr_assert_eq(json_get_count(more, "version"), 2);
    cr_assert_str_eq(printed(more, "targets"), "[\"y\"]");
    cr_assert_null(json_get(more, "other_models"));

    cr_assert_eq(http("DELETE", agent_url(1, "/v1/model?model=more"), NULL, "").status, 200);
    WAIT_UNTIL(http_get(coordinator_url("/v1/status?model=more")).status == 404);
    Outcome gone = shell("meshfit wait --url %s --name more --timeout 60", coordinator_url(""));
    cr_assert_eq(gone.status, 1);
    ASSERT_CONTAINS(gone.err, "the fleet has default,");
    cr_assert_null(strstr(http_get(coordinator_url("/metrics")).body, "more"));
    test_fleet_stop(&fleet);
}

Test(coordinator_models, a_wait_covers_every_model_unless_one_is_named) {
    TestFleet fleet = test_fleet_new(2, NULL);
    test_fleet_start(&fleet);
    feed(0, 100);
    publish("late", 1, "x2", "'method': 'exact', 'min_new_rows': 1000");
    for (int has_coordinator = 1; has_coordinator >= 0; has_coordinator--) {
        cr_assert_null(json_get(shell_json(WAIT " --name default"), "other_models"));
        WAIT_UNTIL(strstr(shell("meshfit wait -c fleet.json --timeout 1").err,
                          "model late: a0 has 100 rows held back"));
        if (has_coordinator) {
            process_stop(fleet.coordinator, SIGTERM);
        }
    }
    feed(0, 1000);
    cr_assert_eq(json_get_count(json_get(shell_json(WAIT), "other_models")->child, "rows"), 1100);
    test_fleet_stop(&fleet);
}

/* A scraper is no watcher. */
static bool has_gone_calm(void) {
    return strstr(http_get(coordinator_url("/metrics")).body, "_poll_interval_seconds 0.5\n") ==
           NULL;
}

Test(coordinator_models, polls_slow_down_until_someone_asks) {
    TestFleet fleet = test_fleet_new(1, NULL);
    test_fleet_start(&fleet);
    WAIT_UNTIL(has_gone_calm());
    feed(0, 30);
    WAIT_UNTIL(json_get_count(http_get(coordinator_url("/v1/status")).json, "rows") == 30 &&
               !has_gone_calm());
    test_fleet_stop(&fleet);
}
