#include "tests/support/test_fleet.h"

#include <math.h>
#include <signal.h>

TestSuite(feed, .timeout = 120);

#define FEED "meshfit feed -c fleet.json --agent a0 "

/* rows.csv has a header and then `count` rows. */
static TestFleet start_agent(size_t count, const char *overrides) {
    TestFleet fleet = test_fleet_new(1, overrides);
    test_fleet_start_agent(&fleet, 0);
    test_write("rows.csv", slice_of(test_rows(1, count)));
    return fleet;
}

static uint64_t agent_rows(const char *path) {
    return json_get_count(http_get(agent_url(0, path)).json, "rows");
}

static void await_rows(uint64_t count) {
    WAIT_UNTIL(agent_rows("/v1/status") >= count);
    cr_assert_eq(agent_rows("/v1/status"), count);
}

/* The count alone would miss one row lost and another repeated. */
static void assert_holds_each_row_once(const char *files) {
    shell_ok("meshfit fit -c fleet.json %s -o fit.json", files);
    const cJSON *fit = shell_json("cat fit.json");
    await_rows(json_get_count(fit, "rows"));
    WAIT_UNTIL(agent_rows("/v1/model") == json_get_count(fit, "rows"));
    const cJSON *found =
        json_get(http_get(agent_url(0, "/v1/model")).json, "coefficients")->child->child;
    for (const cJSON *expected = json_get(fit, "coefficients")->child->child; expected;
         expected = expected->next, found = found->next) {
        cr_assert_leq(fabs(found->valuedouble - expected->valuedouble), 1e-6);
    }
}

Test(feed, files_of_every_format_add_up) {
    TestFleet fleet = start_agent(400, NULL);
    shell_ok("sed -n 1,101p rows.csv | tr ',.' ';,' | gzip > a.gz");
    shell_ok("sed -n 102,201p rows.csv | awk -F, '{print \"{\\\"y\\\":\" $3 \",\\\"x1\\\":\" $1 "
             "\",\\\"x2\\\":\" $2 \"}\"}' > b.jsonl");
    shell_ok(
        "sed -n 202,301p rows.csv | awk -F, '{print \"m x1=\" $1 \",x2=\" $2 \",y=\" $3}' > c");
    cr_assert_eq(json_get_count(shell_json(FEED "--json a.gz b.jsonl c"), "accepted"), 300);
    shell_ok("tail -100 rows.csv | meshfit feed --url %s --columns x1,x2,y -", agent_url(0, ""));
    assert_holds_each_row_once("rows.csv");
    test_fleet_stop(&fleet);
}

Test(feed, errors_carry_the_line_of_the_file) {
    TestFleet fleet = start_agent(100, NULL);
    shell_ok("(echo A title; sed '60s/^[^,]*/inf/; 70s/^[^,]*//' rows.csv) > bad.csv");
    Outcome outcome = shell(FEED "--json --rate 400 bad.csv");
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    ASSERT_CONTAINS(outcome.err, "bad.csv: line 61: x1: \"inf\" is not a finite decimal number");
    ASSERT_CONTAINS(outcome.err, "98 rows used, 1 skipped, 1 rejected");

    outcome = shell("printf 'x1,y\\n1,2\\n' | " FEED "-");
    cr_assert_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "lacks the column \"x2\"");
    ASSERT_CONTAINS(shell("printf 'x1,x2,y\\n1,2,warm\\n' | " FEED "-").err,
                    "every row is rejected");
    ASSERT_CONTAINS(shell("gzip < rows.csv | head -c 20 | " FEED "-").err, "cut short");
    cr_assert_eq(shell(FEED "rows.csv absent.csv").status, 1);
    ASSERT_CONTAINS(shell("meshfit feed --url $(jq -r '.agents[0].feed' fleet.json) rows.csv").err,
                    "does not speak HTTP");
    cr_assert_eq(shell(FEED "--decimal dot rows.csv").status, 2);
    await_rows(98);
    test_fleet_stop(&fleet);
}

Test(feed, it_carries_on_through_a_killed_agent) {
    TestFleet fleet = start_agent(1500, NULL);
    Process *feed = process_start(FEED "--rate 1000 rows.csv");
    for (uint64_t rows = 200; rows <= 800; rows += 300) {
        WAIT_UNTIL(agent_rows("/v1/status") >= rows);
        process_stop(fleet.agents[0], SIGKILL);
        test_fleet_start_agent(&fleet, 0);
    }
    Outcome outcome = process_wait(feed);
    ASSERT_CONTAINS(outcome.out, "1500 rows accepted");
    assert_holds_each_row_once("rows.csv");
    test_fleet_stop(&fleet);
}

Test(feed, lags_cross_files_only_under_one_stream_name) {
    TestFleet fleet = start_agent(
        50, "{'model': {'inputs': [{'name': 'y', 'lag': 2}], 'targets': [{'name': 'y'}], "
            "'features': {'kind': 'linear'}}}");
    cr_assert_eq(json_get_count(shell_json(FEED "--json --rate 200 rows.csv rows.csv"), "accepted"),
                 96);
    shell_ok(FEED "--stream s rows.csv");
    cr_assert_eq(json_get_count(shell_json(FEED "--json --stream s rows.csv"), "accepted"), 50);
    test_fleet_stop(&fleet);
}

/* Appends rows `first` to `last` of rows.csv; row 0 is the header. */
static void append(const char *file, int first, int last) {
    shell_ok("sed -n %d,%dp rows.csv >> %s", first + 1, last + 1, file);
}

static Process *follow(void) {
    return process_start(FEED "--follow log.csv");
}

static void stop_following(Process *feed) {
    Outcome outcome = process_stop(feed, SIGTERM);
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    ASSERT_CONTAINS(outcome.out, "0 skipped, 0 rejected");
}

Test(feed, follow_survives_half_lines_rotation_and_truncation) {
    TestFleet fleet = start_agent(70, NULL);
    Process *feed = follow();
    append("log.csv", 0, 10);
    shell_ok("sed -n 12p rows.csv | head -c -4 >> log.csv");
    await_rows(10);
    ASSERT_CONTAINS(shell(FEED "--follow log.csv").err, "another meshfit feed is following");
    shell_ok("sed -n 12p rows.csv | tail -c 4 >> log.csv");
    await_rows(11);

    shell_ok("mv log.csv log.csv.1 && touch log.csv");
    append("log.csv.1", 12, 20);
    await_rows(20);
    append("log.csv", 21, 30); /* with no header */
    await_rows(30);

    shell_ok("(echo y,x1,x2,note; sed -n 32,61p rows.csv | "
             "awk -F, '{print $3 \",\" $1 \",\" $2 \",ok\"}') > new && cat new > log.csv");
    await_rows(60);
    shell_ok(": > log.csv");
    append("log.csv", 0, 0);
    append("log.csv", 61, 70);
    assert_holds_each_row_once("rows.csv");
    stop_following(feed);
    test_fleet_stop(&fleet);
}

Test(feed, follow_catches_up_on_what_happened_while_it_was_stopped) {
    TestFleet fleet = start_agent(70, NULL);
    append("log.csv", 0, 10);
    Process *feed = follow();
    await_rows(10);
    stop_following(feed);

    append("log.csv", 11, 20);
    shell_ok("mv log.csv log.csv.2");
    append("log.csv.1", 21, 30);
    append("log.csv", 0, 0);
    append("log.csv", 31, 40);
    feed = follow();
    await_rows(40);
    stop_following(feed);

    append("log.csv", 41, 50);
    shell_ok(
        "mv log.csv.2 log.csv.3 && mv log.csv.1 log.csv.2 && cp log.csv log.csv.1 && : > log.csv");
    append("log.csv", 51, 70);
    feed = follow();
    assert_holds_each_row_once("rows.csv");
    stop_following(feed);
    test_fleet_stop(&fleet);
}

Test(feed, follow_reads_what_was_rotated_and_compressed) {
    TestFleet fleet = start_agent(100, NULL);
    append("log.csv", 0, 10);
    Process *feed = follow();
    await_rows(10);
    stop_following(feed);

    /* Packed copies have the time of their packing, so only their names give their order. */
    shell_ok("echo x1,x2,y | gzip > log.csv.4.gz && echo 9,9,9 | gzip >> log.csv.4.gz");
    append("log.csv", 11, 20);
    append("log.csv.2", 21, 30);
    append("log.csv.1", 31, 40);
    shell_ok("gzip < log.csv.2 > log.csv.2.gz && gzip < log.csv > log.csv.3.gz && "
             "touch log.csv.4.gz && rm log.csv log.csv.2");
    append("log.csv", 41, 50);
    feed = follow();
    await_rows(50);

    /* Twice round while it is held up, and then a copy that is packed before it looks again. */
    kill(process_id(feed), SIGSTOP);
    append("log.csv", 51, 60);
    append("next", 61, 70);
    shell_ok("rm log.csv.* && gzip < log.csv > log.csv-20240131.gz && "
             "gzip < next > log.csv-20240201.gz && rm log.csv");
    append("log.csv", 71, 80);
    kill(process_id(feed), SIGCONT);
    await_rows(80);
    kill(process_id(feed), SIGSTOP);
    append("log.csv", 81, 90);
    shell_ok("gzip < log.csv > log.csv-20240202.gz && : > log.csv");
    append("log.csv", 91, 100);
    kill(process_id(feed), SIGCONT);
    assert_holds_each_row_once("rows.csv");
    stop_following(feed);
    test_fleet_stop(&fleet);
}

Test(feed, follow_sends_each_row_once_when_it_is_killed) {
    TestFleet fleet = start_agent(1200, NULL);
    append("log.csv", 0, 1200);
    for (uint64_t rows = 100; rows < 1200; rows += 150) {
        Process *feed = process_start(FEED "--follow --rate 1000 log.csv");
        WAIT_UNTIL(agent_rows("/v1/status") >= rows);
        process_stop(feed, SIGKILL);
    }
    shell_ok("tail -5 rows.csv >> log.csv");
    Process *feed = follow();
    assert_holds_each_row_once("log.csv");
    stop_following(feed);
    test_fleet_stop(&fleet);
}

Test(feed, follow_knows_its_piece_in_flight_after_any_number_of_other_requests) {
    TestFleet fleet = start_agent(20, NULL);
    append("log.csv", 0, 10);
    process_stop(fleet.agents[0], SIGTERM);
    Process *feed = process_start(FEED "--follow --position place log.csv");
    WAIT_UNTIL(shell("test -s place").status == 0);
    process_stop(feed, SIGKILL);
    /* The same piece then arrives, and the place is put back, as if the answer had been lost. */
    shell_ok("cp place in-flight");
    test_fleet_start_agent(&fleet, 0);
    feed = process_start(FEED "--follow --position place log.csv");
    await_rows(10);
    stop_following(feed);
    shell_ok("cp in-flight place");

    shell_ok("seq 4200 | sed 's|.*|next\\nurl=%s\\nnoproxy=*\\ndata=\"x1,x2,y\\\\n1,1,\"\\n"
             "header=\"Idempotency-Key: other-&\"|' | tail -n +2 > requests && "
             "curl -sS --parallel --config requests | grep -c '\"skipped\":1' | grep -x 4200",
             agent_url(0, "/v1/rows"));
    process_stop(fleet.agents[0], SIGTERM);
    test_fleet_start_agent(&fleet, 0);
    append("log.csv", 11, 20);
    feed = process_start(FEED "--follow --position place log.csv");
    assert_holds_each_row_once("rows.csv");
    stop_following(feed);
    test_fleet_stop(&fleet);
}
