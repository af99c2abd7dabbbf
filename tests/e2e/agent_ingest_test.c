#include "tests/support/test_agent.h"

#include "proto/base/memory.h"

#include <math.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

TestSuite(agent_ingest, .timeout = 120);

static TestFleet start_alone(const char *overrides) {
    TestFleet fleet = test_fleet_new(1, overrides);
    test_fleet_start_agent(&fleet, 0);
    return fleet;
}

static cJSON *item(const cJSON *object, const char *key, int index) {
    return cJSON_GetArrayItem(json_get(object, key), index);
}

Test(agent_ingest, bad_rows_are_named_and_the_rest_is_learned) {
    TestFleet fleet = start_alone(NULL);
    const char *good = test_rows(1, 60);
    Answer answer = a0_post("/v1/rows", NULL,
                            test_format("%sabc,1,2\n1,inf,2\n1,2,1e999\n1,2\n1,NA,2\n", good));
    cr_assert_eq(answer.status, 200, "%s", answer.body);
    cr_assert_eq(json_get_count(answer.json, "rejected"), 4);
    cr_assert_eq(json_get_count(answer.json, "skipped"), 1);
    for (int i = 0; i < 4; i++) {
        cr_assert_eq(json_get_count(item(answer.json, "errors", i), "line"), 62 + (uint64_t)i);
    }
    cr_assert_eq(a0_post("/v1/rows", NULL, "x1,x2,y\na,b,c\n").status, 400);
    answer = a0_post("/v1/rows", NULL, "x1,y\n1,2\n");
    cr_assert_eq(answer.status, 400);
    ASSERT_CONTAINS(answer.body, "x2");
    cr_assert_eq(a0_post("/v1/rows", NULL, "{\"x1\":1,\"y\":2}").status, 400);
    cr_assert_eq(a0_post("/v1/rows?end=perhaps", NULL, good).status, 400);

    test_write("good.csv", slice_of(good));
    a0_assert_model(fit_model("fleet.json", "good.csv"));
    const cJSON *columns = json_get(json_get(a0_status(), "ingest"), "columns");
    cr_assert_eq(json_get_count(json_get(columns, "x2"), "missing"), 1);
    ASSERT_CONTAINS(http_get(agent_url(0, "/metrics")).body, "{outcome=\"accepted\"} 60\n");
    test_fleet_stop(&fleet);
}

static int send_keyed(const char *key, const char *rows) {
    int descriptor = port_connect(agent_http_port(0));
    socket_send_text(descriptor, test_format("POST /v1/rows HTTP/1.1\r\nHost: a0\r\n"
                                             "Idempotency-Key: %s\r\nContent-Length: %zu\r\n\r\n%s",
                                             key, strlen(rows), rows));
    return descriptor;
}

Test(agent_ingest, a_key_counts_once_when_tries_overlap_and_after_restarts) {
    TestFleet fleet = start_alone(NULL);
    const char *rows = test_rows(2, 100);
    int tries[8];
    kill(process_id(fleet.agents[0]), SIGSTOP);
    for (size_t i = 0; i < COUNT_OF(tries); i++) {
        tries[i] = send_keyed("k", rows);
    }
    kill(process_id(fleet.agents[0]), SIGCONT);
    for (size_t i = 0; i < COUNT_OF(tries); i++) {
        ASSERT_CONTAINS(socket_read_line(tries[i]), " 200 ");
        close(tries[i]);
    }
    cr_assert_eq(a0_rows(), 100);
    const char *first = a0_post("/v1/rows", "k", rows).body;
    cr_assert_eq(a0_post("/v1/rows", "k", test_rows(3, 100)).status, 422);

    a0_crash(&fleet);
    cr_assert_str_eq(a0_post("/v1/rows", "k", rows).body, first);
    test_fleet_stop(&fleet);
    test_fleet_start_agent(&fleet, 0);
    cr_assert_str_eq(a0_post("/v1/rows", "k", rows).body, first);
    cr_assert_eq(a0_rows(), 100);
    test_fleet_stop(&fleet);
}

Test(agent_ingest, the_feed_port_takes_every_format) {
    TestFleet fleet = start_alone(/* its three last rows are wild */
                                  "{'learning': {'method': 'exact', 'guard': false, 'penalty': "
                                  "{'lambda': 0.001}}}");
    const char *rows = test_rows(4, 50000);
    cr_assert_eq(json_get_count(a0_stream(rows), "accepted"), 50000);
    cr_assert_eq(json_get_count(a0_stream("{\"x1\":1,\"x2\":2,\"y\":3}"), "accepted"), 1);
    cr_assert_eq(json_get_count(a0_stream("m x1=2,x2=1,y=0\n"), "accepted"), 1);
    const cJSON *answer = a0_stream("#meshfit {\"columns\":\"y,x1,x2\"}\n1,0,1\n1,bad,1\n");
    cr_assert_eq(json_get_count(answer, "rejected"), 1);
    cr_assert_eq(json_get_count(a0_stream(""), "accepted"), 0);
    ASSERT_CONTAINS(test_print_json(json_get(a0_stream("x1,y\n1,2\n"), "error")), "x2");
    ASSERT_CONTAINS(test_print_json(a0_stream("#meshfit {\"colour\":1}\n")), "colour");

    test_write("all.csv", slice_of(test_format("%s1,2,3\n2,1,0\n0,1,1\n", rows)));
    a0_assert_model(fit_model("fleet.json", "all.csv"));
    test_fleet_stop(&fleet);
}

Test(agent_ingest, a_slow_sender_is_learned_from_and_answered_line_by_line) {
    TestFleet fleet = start_alone(NULL);
    a0_feed(test_rows(5, 500));
    int feed = port_connect(agent_feed_port(0));
    socket_send_text(feed,
                     "#meshfit {\"predict\":true,\"keep\":\"at\"}\nat,x1,x2,y\nnoon,0,1,0.5\n");
    a0_model(501);
    socket_send_text(feed, "one,0,2,\n2,0,");
    const cJSON *prediction = test_parse_json(socket_read_line(feed));
    cr_assert_str_eq(json_get_text(prediction, "at"), "one");
    cr_assert_lt(fabs(json_get_number(prediction, "y") - 1), 0.1);

    test_fleet_stop(&fleet);
    const cJSON *last = test_parse_json(socket_read_line(feed));
    cr_assert_eq(json_get_count(last, "accepted"), 1);
    cr_assert_str_eq(json_get_text(json_get(last, "error"), "code"), "unavailable");
    close(feed);
}

Test(agent_ingest, predictions_match_their_rows_in_small_and_large_bodies) {
    TestFleet fleet = start_alone(NULL);
    a0_feed(test_rows(6, 500));
    a0_model(500);
    Answer answer = a0_post("/v1/predict?level=0.9&keep=t", NULL, "t,x2,x1\n\"a\"\"\",2,0\nb,,1\n");
    const cJSON *first = item(answer.json, "predictions", 0);
    cr_assert_str_eq(json_get_text(first, "t"), "a\"");
    cr_assert(json_get_number(first, "y_lower") < 1 && json_get_number(first, "y_upper") > 1);
    cr_assert(cJSON_IsNull(item(answer.json, "predictions", 1)));
    cr_assert_str_eq(test_print_json(json_get(answer.json, "columns")), "{\"x2\":{\"missing\":1}}");
    cr_assert_eq(json_get_count(answer.json, "rows"), 500);

    answer = a0_post("/v1/predict", NULL, test_format("%s0,2,0\n", test_rows(7, 3000)));
    cr_assert_float_eq(json_get_number(item(answer.json, "predictions", 3000), "y"),
                       json_get_number(first, "y"), 1e-9);
    cr_assert_eq(a0_post("/v1/predict?level=95", NULL, "x1,x2\n1,1\n").status, 400);

    answer = a0_post("/v1/rows?predict=true", NULL, "x1,x2,y\n1,1,1\n0,2,\n");
    cr_assert_eq(json_get_count(answer.json, "accepted"), 1);
    cr_assert_float_eq(json_get_number(item(answer.json, "predictions", 0), "y"),
                       json_get_number(first, "y"), 1e-9);
    test_fleet_stop(&fleet);
}

Test(agent_ingest, lags_follow_each_stream_through_a_crash) {
    TestFleet fleet =
        start_alone("{'model': {'inputs': [{'name': 'was', 'column': 'x', 'lag': 1}],"
                    "           'targets': [{'name': 'y'}], 'features': {'kind': 'linear'}},"
                    " 'learning': {'method': 'exact', 'penalty': {'kind': 'none'}}}");
    for (int i = 0; i < 6; i++) {
        a0_post("/v1/rows?stream=a", NULL, test_format("x,y\n%d,%d\n", i * i, (i - 1) * (i - 1)));
        a0_post("/v1/rows?stream=b", NULL, test_format("x,y\n%d,%d\n", -i, 1 - i));
        if (i == 2) {
            a0_crash(&fleet);
        }
    }
    a0_model(10);
    Answer answer = a0_post("/v1/predict?stream=a", NULL, "x\n0\n");
    cr_assert_float_eq(json_get_number(item(answer.json, "predictions", 0), "y"), 25, 1e-9);
    test_fleet_stop(&fleet);
}

Test(agent_ingest, line_protocol_gets_the_codes_that_its_senders_expect) {
    TestFleet fleet = start_alone(NULL);
    const char *path = "/api/v2/write?org=o&bucket=b&precision=s";
    cr_assert_eq(a0_post(path, NULL, "m x1=1,x2=2,y=3 1700000000\ncpu load=1\n").status, 204);
    cr_assert_eq(a0_post("/write?db=d&precision=n", NULL, "m x1=1,x2=2i,y=3\n").status, 204);
    cr_assert_eq(a0_post(path, NULL, "cpu load=1\n").status, 204);
    cr_assert_eq(a0_post(path, NULL, "").status, 204);
    cr_assert_eq(a0_post(path, NULL, "nonsense\n").status, 400);
    cr_assert_eq(http_get(agent_url(0, "/ping")).status, 204);
    cr_assert_eq(a0_post("/query?q=CREATE+DATABASE+d", NULL, "").status, 200);
    cr_assert_eq(a0_rows(), 2);
    test_fleet_stop(&fleet);
}

Test(agent_ingest, a_full_log_slows_senders_and_drops_nothing) {
    TestFleet fleet = test_fleet_new(
        2, "{'learning': {'method': 'consensus', 'schedule': 'lockstep', 'batch': 64},"
           " 'storage': {'max_log_bytes': 8192, 'keep_bytes': 0}}");
    test_fleet_start_agent(&fleet, 0);
    const char *rows = test_rows(8, 1000);
    cr_assert_eq(a0_post("/v1/rows", "first", rows).status, 200);
    int refused = send_keyed("second", rows);
    ASSERT_CONTAINS(socket_read_line(refused), " 503 ");
    for (const char *line = ""; !strcasestr(line, "Retry-After");) {
        line = socket_read_line(refused);
        cr_assert_str_neq(line, "\r");
    }
    close(refused);
    cr_assert_eq(a0_post("/v1/rows", "first", rows).status, 200);
    int feed = port_connect(agent_feed_port(0));
    socket_send_text(feed, rows);
    shutdown(feed, SHUT_WR);
    ASSERT_CONTAINS(test_print_json(json_get(a0_status(), "warnings")), "max_log_bytes");
    cr_assert_eq(a0_rows(), 1000);

    test_fleet_start_agent(&fleet, 1);
    cr_assert_eq(http("POST", agent_url(1, "/v1/rows?end=true"), NULL, "").status, 200);
    WAIT_UNTIL(a0_rows() == 2000);
    cr_assert_eq(json_get_count(test_parse_json(socket_read_line(feed)), "accepted"), 1000);
    close(feed);
    test_fleet_stop(&fleet);
}

Test(agent_ingest, agents_start_in_any_order_and_outlive_the_coordinator) {
    TestFleet fleet = test_fleet_new(2, NULL);
    test_write("a.csv", slice_of(test_rows(9, 100)));
    test_write("b.csv", slice_of(test_rows(10, 100)));
    test_fleet_start_agent(&fleet, 1);
    shell_ok("meshfit feed -c fleet.json --agent a1 a.csv");
    test_fleet_start_coordinator(&fleet);
    test_fleet_start_agent(&fleet, 0);
    a0_model(100);
    process_stop(fleet.coordinator, SIGKILL);
    shell_ok("meshfit feed -c fleet.json --agent a1 b.csv");
    a0_assert_model(fit_model("fleet.json", "a.csv b.csv"));
    cr_assert_eq(json_get_count(a0_post("/v1/predict", NULL, "x1,x2\n0,0\n").json, "rows"), 200);
    test_fleet_stop(&fleet);
}
