#include "proto/base/file.h"
#include "tests/support/test_fleet.h"

#include <math.h>
#include <signal.h>
#include <string.h>

TestSuite(mqtt, .timeout = 120);

enum { BROKER_PORT = 7300 };

static Process *start_broker(const char *settings) {
    /* Started by root, the broker would otherwise become a user who cannot read the test's files.
     */
    test_write("broker.conf",
               slice_of(test_format("user root\nlistener %d %s\nlog_type all\n%s\n", BROKER_PORT,
                                    test_host(), settings ? settings : "allow_anonymous true")));
    Process *broker = process_start("env PATH=\"$PATH:/usr/sbin\" mosquitto -c broker.conf");
    WAIT_UNTIL(port_is_open(BROKER_PORT));
    return broker;
}

/* Gives a0 a subscription to plant/#, with `more` keys. */
static TestFleet subscribed_fleet(const char *overrides, const char *more) {
    TestFleet fleet = test_fleet_new(1, overrides);
    cJSON *document = test_parse_json(test_read("fleet.json"));
    cJSON *mqtt =
        test_json("{'broker': '%s:%d', 'topics': ['plant/#'] %s}", test_host(), BROKER_PORT, more);
    cJSON_AddItemToObject(json_get(document, "agents")->child, "mqtt", cJSON_Duplicate(mqtt, true));
    Error error;
    cr_assert(file_replace_json(test_path("fleet.json"), document, &error));
    return fleet;
}

static cJSON *status(void) {
    return http_get(agent_url(0, "/v1/status")).json;
}

static uint64_t rows(void) {
    return json_get_count(status(), "rows");
}

static uint64_t count_of(const char *key) {
    return json_get_count(json_get(status(), "mqtt"), key);
}

static bool reports(const char *key, const char *text) {
    return strstr(json_get_text(json_get(status(), "mqtt"), key), text) != NULL;
}

static void start_subscribed(TestFleet *fleet) {
    test_fleet_start_agent(fleet, 0);
    WAIT_UNTIL(reports("state", "subscribed"));
}

static void publish(const char *options) {
    shell_ok("mosquitto_pub -h %s -p %d -q 1 %s", test_host(), BROKER_PORT, options);
}

/* One message for each row. */
static void publish_rows(uint64_t seed, size_t count) {
    test_write("rows.csv", slice_of(test_rows(seed, count)));
    shell_ok("sed -E '1d; s/(.*),(.*),(.*)/{\"x1\": \\1, \"x2\": \\2, \"y\": \\3}/' rows.csv "
             ">rows.jsonl");
    publish("-t plant/rows -l <rows.jsonl");
}

Test(mqtt, published_rows_give_the_model_of_the_same_file) {
    start_broker(NULL);
    TestFleet fleet = subscribed_fleet(NULL, "");
    start_subscribed(&fleet);
    publish("-t plant/rows -m '{\"x1\": 1, \"x2\": \"warm\", \"y\": 2}'");
    publish_rows(1, 900);
    WAIT_UNTIL(json_get_count(http_get(agent_url(0, "/v1/model")).json, "rows") == 900);
    cr_assert_eq(count_of("rejected"), 1);
    cr_assert(reports("last_error", "x2"));

    shell_ok("meshfit fit -c fleet.json rows.csv -o pooled.json");
    const cJSON *want =
        json_get(test_parse_json(test_read("pooled.json")), "coefficients")->child->child;
    const cJSON *got =
        json_get(http_get(agent_url(0, "/v1/model")).json, "coefficients")->child->child;
    for (; want; want = want->next, got = got->next) {
        cr_assert_lt(fabs(got->valuedouble - want->valuedouble), 1e-8);
    }
    test_fleet_stop(&fleet);
}

Test(mqtt, subscribes_again_when_the_broker_has_forgotten_it) {
    TestFleet fleet = subscribed_fleet(NULL, "");
    test_fleet_start_agent(&fleet, 0);
    for (uint64_t life = 1; life <= 2; life++) {
        WAIT_UNTIL(reports("state", "down") && reports("reason", "refused"));
        Process *broker = start_broker(NULL);
        WAIT_UNTIL(count_of("connections") == life);
        publish_rows(life, 5);
        WAIT_UNTIL(rows() == 5 * life);
        process_stop(broker, SIGKILL);
    }
    test_fleet_stop(&fleet);
}

Test(mqtt, rows_sent_while_the_agent_is_away_count_once_and_so_do_retained_ones) {
    start_broker(NULL);
    publish("-t plant/last -r -m '{\"x1\": 1, \"x2\": 1, \"y\": 2}'");
    TestFleet fleet = subscribed_fleet(NULL, "");
    start_subscribed(&fleet);
    WAIT_UNTIL(rows() == 1);
    test_fleet_stop(&fleet);
    publish_rows(1, 50);
    start_subscribed(&fleet);
    publish("-t plant/rows -m '{\"x1\": 1, \"x2\": \"the end\", \"y\": 2}'");
    WAIT_UNTIL(count_of("rejected") == 1);
    cr_assert_eq(rows(), 51);
    test_fleet_stop(&fleet);
}

Test(mqtt, acknowledges_nothing_that_is_not_on_disk) {
    Process *broker = start_broker(NULL);
    TestFleet fleet = subscribed_fleet(NULL, "");
    start_subscribed(&fleet);
    shell_ok("meshfit forget a0 -c fleet.json --yes");
    publish_rows(1, 30);
    WAIT_UNTIL(reports("last_error", "reset"));
    process_stop(fleet.agents[0], SIGKILL);
    cr_assert_null(strstr(process_log(broker), "Received PUBACK"));

    shell_ok("rm -r fleet.state");
    start_subscribed(&fleet);
    WAIT_UNTIL(rows() == 30);
    WAIT_UNTIL(strstr(process_log(broker), "Received PUBACK"));
    test_fleet_stop(&fleet);
}

Test(mqtt, joins_topics_into_rows_and_publishes_predictions) {
    Process *broker = start_broker(NULL);
    TestFleet fleet = subscribed_fleet(
        "{'model': {'inputs': [{'name': 'x1'}, {'name': 'x2'}], 'targets': [{'name': 'y'}],"
        "           'features': {'kind': 'linear'}, 'join': {'max_age_seconds': 600}}}",
        ", 'publish': 'plant/predicted', 'keep': ['tag']");
    start_subscribed(&fleet);
    publish("-t plant/x1 -m 0.5");
    publish("-t plant/x2 -m 1");
    publish("-t plant/y -m 0.98");
    WAIT_UNTIL(rows() == 1);
    publish_rows(1, 200);
    WAIT_UNTIL(json_get_count(http_get(agent_url(0, "/v1/model")).json, "rows") == 201);

    Process *listener = process_start(
        "mosquitto_sub -h %s -p %d -i listener -t plant/predicted -C 1", test_host(), BROKER_PORT);
    WAIT_UNTIL(strstr(process_log(broker), "SUBACK to listener"));
    publish("-t plant/ask -m '{\"x1\": 0, \"x2\": 1, \"tag\": \"pump \\\"7\\\"\"}'");
    cJSON *prediction = test_parse_json(process_wait(listener).out);
    cr_assert_lt(fabs(json_get_number(prediction, "y") - 0.5), 0.1);
    cr_assert_str_eq(json_get_text(prediction, "tag"), "pump \"7\"");
    publish_rows(2, 1);
    WAIT_UNTIL(rows() >= 202);
    cr_assert_eq(count_of("messages"), 205, "its own prediction is no reading");
    test_fleet_stop(&fleet);
}

Test(mqtt, uses_a_password_and_certificates_and_names_what_is_refused) {
    test_fleet_new(1, NULL);
    shell_ok("for f in site other; do cp fleet.json $f.json && meshfit keygen -c $f.json; done && "
             "cp site.secrets/tls/* . && cp other.secrets/tls/ca.pem trusted.pem && "
             "mosquitto_passwd -b -c passwords sensor right && echo wrong >password");
    start_broker("password_file passwords\ncafile ca.pem\ncertfile coordinator.pem\n"
                 "keyfile coordinator.key\nrequire_certificate true");
    TestFleet fleet = subscribed_fleet(
        NULL, ", 'username': 'sensor', 'password_file': 'password', 'ca_file': 'trusted.pem',"
              " 'cert_file': 'agent-a0.pem', 'key_file': 'agent-a0.key'");
    test_fleet_start_agent(&fleet, 0);
    WAIT_UNTIL(reports("reason", "certificate verify failed"));
    shell_ok("cp ca.pem trusted.pem");
    WAIT_UNTIL(reports("reason", "Not authorized"));
    shell_ok("echo right >password");
    WAIT_UNTIL(reports("state", "subscribed"));
    publish("-u sensor -P right --cafile ca.pem --cert agent-a0.pem --key agent-a0.key "
            "-t plant/rows -m '{\"x1\": 1, \"x2\": 1, \"y\": 2}'");
    WAIT_UNTIL(rows() == 1);
    test_fleet_stop(&fleet);
}
