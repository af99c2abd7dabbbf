#include "tests/support/test_fleet.h"

#include <signal.h>
#include <string.h>

TestSuite(simulate, .timeout = 120);

Test(simulate, an_object_is_the_same_alone_or_among_others) {
    cJSON *result = shell_json("meshfit simulate --objects 3 --rows 1500 -o data --json");
    cr_expect_eq(json_get_count(result, "rows"), 4500);
    const char *alone = shell_ok("meshfit simulate --object 2 --rows 1500");
    cr_expect_str_eq(test_read("data/object-2.csv"), alone);
    cr_expect_str_neq(test_read("data/object-1.csv"), alone);
    cr_expect_str_neq(shell_ok("meshfit simulate --object 2 --rows 1500 --seed 2"), alone);
    ASSERT_CONTAINS(alone, "time,x1,x2,x3,y\n0,");
    ASSERT_CONTAINS(alone, "\n1499,");
}

Test(simulate, flags_that_clash_are_wrong_usage) {
    static const char *const CASES[] = {
        "--rate 5",
        "--json",
        "--decay 2 --correlation 0.5",
        "--drift-at 5",
        "--correlation 1",
        "--rows 0",
        "-c fleet.json -o data",
        "-c fleet.json --forever --rows 5",
    };
    for (size_t i = 0; i < sizeof CASES / sizeof CASES[0]; i++) {
        cr_expect_eq(shell("meshfit simulate %s", CASES[i]).status, 2, "%s", CASES[i]);
    }
    ASSERT_CONTAINS(shell("meshfit simulate > /dev/full").err, "No space left");
}

static uint64_t rows_at(size_t agent) {
    return json_get_count(http_get(agent_url(agent, "/v1/status")).json, "rows");
}

Test(simulate, a_late_agent_holds_up_no_other_and_loses_no_row) {
    TestFleet fleet = test_fleet_new(2, "{}");
    test_fleet_start_agent(&fleet, 1);
    Process *sensors = process_start("meshfit simulate -c fleet.json --rows 2500 --json");
    WAIT_UNTIL(rows_at(1) == 2500);
    test_fleet_start_agent(&fleet, 0);
    Outcome outcome = process_wait(sensors);
    cr_expect_eq(outcome.status, 0, "%s", outcome.err);
    ASSERT_CONTAINS(outcome.out, "5000");
    ASSERT_CONTAINS(outcome.err, "waiting for a0");
    cr_expect_eq(rows_at(0), 2500);
    test_fleet_stop(&fleet);
}

Test(simulate, an_endless_stream_keeps_to_its_rate_and_stops_cleanly) {
    TestFleet fleet = test_fleet_new(2, "{}");
    test_fleet_start_agent(&fleet, 1);
    double start = clock_seconds();
    Process *sensor =
        process_start("meshfit simulate -c fleet.json --agent a1 --rate 100 --forever");
    WAIT_UNTIL(rows_at(1) >= 30);
    cr_expect_eq(process_stop(sensor, SIGTERM).status, 0);
    double rows = (double)rows_at(1);
    cr_expect_leq(rows, 1 + 100 * (clock_seconds() - start));

    Outcome absent = shell("meshfit simulate -c fleet.json --agent a0 --timeout 0");
    cr_expect_eq(absent.status, 1);
    ASSERT_CONTAINS(shell("meshfit simulate -c fleet.json --agent a1 --inputs 1").err, "x2");
    test_fleet_stop(&fleet);
}
