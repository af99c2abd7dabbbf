#include "proto/base/memory.h"
#include "tests/support/test_fleet.h"
#include "tests/support/test_io.h"

#include <signal.h>
#include <string.h>

TestSuite(security, .timeout = 120);

static const char *bearer(const char *file) {
    return test_format("Authorization: Bearer %s",
                       test_token(test_format("fleet.secrets/%s", file)));
}

static cJSON *agent_status(size_t agent) {
    return http("GET", agent_url(agent, "/v1/status"), bearer("read-token"), NULL).json;
}

static void feed(size_t agent, uint64_t seed) {
    test_write("rows.csv", slice_of(test_rows(seed, 20)));
    shell_ok("meshfit feed -c fleet.json --agent a%zu rows.csv", agent);
}

static uint64_t model_rows(size_t agent) {
    Answer model = http("GET", agent_url(agent, "/v1/model"), bearer("token"), NULL);
    return json_get_count(model.json, "rows");
}

static void restart(TestFleet *fleet, size_t agent) {
    cr_assert_eq(process_stop(fleet->agents[agent], SIGTERM).status, 0);
    test_fleet_start_agent(fleet, agent);
}

Test(security, keygen_makes_what_is_missing_and_replaces_only_when_asked) {
    static const char SUMS[] = "cd fleet.secrets && cksum token tls/ca.pem tls/agent-a0.pem";
    test_fleet_new(2, NULL);
    shell_ok("meshfit keygen -c fleet.json");
    cr_assert_str_eq(shell_ok("find fleet.secrets -perm /077 ! -name '*.pem' ! -name .gitignore"),
                     "");
    const char *sums = shell_ok("%s", SUMS);
    cr_assert_null(json_get(shell_json("meshfit keygen -c fleet.json --json"), "written")->child);

    shell_ok("cp fleet.secrets/tls/agent-a1.key old.key && rm fleet.secrets/read-token");
    ASSERT_CONTAINS(shell("meshfitd agent -c fleet.json --id a0").err, "meshfit keygen");
    cr_assert_str_eq(shell_ok("meshfit keygen -c fleet.json | grep -v credentials"),
                     "wrote fleet.secrets/read-token\n");
    shell_ok("meshfit keygen -c fleet.json --renew --agent a1");
    shell_ok("! cmp -s fleet.secrets/tls/agent-a1.key old.key");
    cr_assert_str_eq(shell_ok("%s", SUMS), sums);

    shell_ok("cp old.key fleet.secrets/tls/agent-a1.key");
    ASSERT_CONTAINS(shell("meshfitd agent -c fleet.json --id a1").err, "do not match");
    ASSERT_CONTAINS(shell("meshfit keygen -c fleet.json --rotate switch").err, "begin");
    ASSERT_CONTAINS(shell("meshfit keygen -c fleet.json --rotate finish").err, "begin");
    shell_ok("meshfit agent retire a1 -c fleet.json && meshfit agent add a1 --host ::1 -c "
             "fleet.json && ! cmp -s fleet.secrets/tls/agent-a1.key old.key");
    ASSERT_CONTAINS(shell("rm fleet.secrets/tls/ca.pem; meshfit keygen -c fleet.json").err,
                    "--force");
    shell_ok("meshfit keygen -c fleet.json --force");
    cr_assert_str_neq(shell_ok("%s", SUMS), sums);
}

Test(security, daemons_refuse_to_listen_openly) {
    const char *host = test_host();
    test_fleet_new(1, test_format("{'coordinator': {'http': '%s:7400', 'listen': '0.0.0.0'},"
                                  " 'agents': [{'id': 'a0', 'gossip': '%s:7401', 'http': '%s:7402',"
                                  "             'listen': '0.0.0.0'}]}",
                                  host, host, host));
    const char *roles[] = {"agent --id a0", "coordinator"};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        Outcome outcome = shell("meshfitd %s -c fleet.json", roles[i]);
        cr_assert_eq(outcome.status, 1);
        ASSERT_CONTAINS(outcome.err, "security.insecure");
    }
}

Test(security, a_newcomer_on_another_host_is_told_what_it_lacks) {
    test_fleet_new(1, NULL);
    Outcome added = shell("meshfit agent add a1 --host a1.invalid -c fleet.json");
    ASSERT_CONTAINS(added.err, "meshfit keygen");
    ASSERT_CONTAINS(added.err, "a0 has a loopback address");
}

Test(security, every_way_in_wants_its_token) {
    TestFleet fleet = test_fleet_new(1, NULL);
    shell_ok("meshfit keygen -c fleet.json");
    test_fleet_start(&fleet);
    const char *guarded[] = {agent_url(0, "/v1/status"),      agent_url(0, "/v1/model"),
                             agent_url(0, "/metrics"),        coordinator_url("/v1/status"),
                             coordinator_url("/v1/topology"), coordinator_url("/metrics")};
    for (size_t i = 0; i < COUNT_OF(guarded); i++) {
        cr_assert_eq(http_get(guarded[i]).status, 401, "%s", guarded[i]);
        cr_assert_eq(http("GET", guarded[i], bearer("read-token"), NULL).status, 200, "%s",
                     guarded[i]);
    }
    cr_assert_eq(http_get(agent_url(0, "/healthz")).status, 200);
    const char *rows = test_rows(1, 10);
    cr_assert_eq(http("POST", agent_url(0, "/v1/rows"), NULL, rows).status, 401);
    cr_assert_eq(http("POST", agent_url(0, "/v1/rows"), bearer("read-token"), rows).status, 403);
    cr_assert_eq(http("PUT", coordinator_url("/v1/topology"), bearer("read-token"), "{}").status,
                 403);

    test_write("rows.csv", slice_of(rows));
    const char *nc = test_format("nc -N %s %u", test_host(), agent_feed_port(0));
    ASSERT_CONTAINS(shell("%s <rows.csv", nc).out, "unauthorized");
    cr_assert_eq(json_get_count(agent_status(0), "rows"), 0);
    cr_assert_eq(
        json_get_count(shell_json("cat fleet.secrets/feed-token rows.csv | %s", nc), "accepted"),
        10);
    test_fleet_stop(&fleet);
}

Test(security, a_fleet_converges_over_https_through_a_restart) {
    TestFleet fleet = test_fleet_new(2, NULL);
    shell_ok("meshfit keygen -c fleet.json --https");
    test_fleet_start(&fleet);
    for (size_t i = 0; i < 2; i++) {
        feed(i, i);
        shell_ok("meshfit wait -c fleet.json --timeout 60");
        restart(&fleet, i);
    }
    shell_ok("meshfit wait -c fleet.json --timeout 60 && meshfit ping -c fleet.json --agent a1");
    cr_assert_eq(json_get_count(shell_json("meshfit status -c fleet.json --json"), "rows"), 40);
    cr_assert_eq(http_get(agent_url(0, "/healthz")).status, 0);
    test_fleet_stop(&fleet);
}

static bool refuses_certificate(size_t agent) {
    const cJSON *peer = cJSON_GetArrayItem(json_get(agent_status(agent), "peers"), 0);
    return strcmp(json_get_text(peer, "state"), "refused") == 0 &&
           strstr(json_get_text(peer, "reason"), "certificate");
}

Test(security, a_peer_with_a_wrong_certificate_is_named_and_changes_nothing) {
    TestFleet fleet = test_fleet_new(2, NULL);
    shell_ok(
        "cp fleet.json other.json && meshfit keygen -c fleet.json && meshfit keygen -c other.json");
    shell_ok("cp other.secrets/tls/agent-a1.* fleet.secrets/tls");
    test_fleet_start(&fleet);
    ASSERT_CONTAINS(process_log(fleet.agents[1]), "peers will refuse this certificate");
    feed(1, 1);
    WAIT_UNTIL(model_rows(1) == 20 && refuses_certificate(0) && refuses_certificate(1));
    cr_assert_eq(model_rows(0), 0);

    shell_ok("meshfit keygen -c fleet.json --renew --agent a1");
    restart(&fleet, 1);
    WAIT_UNTIL(model_rows(0) == 20);
    test_fleet_stop(&fleet);
}

Test(security, credentials_are_replaced_one_agent_at_a_time) {
    TestFleet fleet = test_fleet_new(2, "{'learning': {'method': 'exact', 'tick_ms': 20}}");
    shell_ok("meshfit keygen -c fleet.json && cp -r fleet.secrets stolen");
    const char *stolen = bearer("token");
    test_fleet_start_agent(&fleet, 0);
    test_fleet_start_agent(&fleet, 1);
    const char *steps[] = {"begin", "switch", "finish"};
    for (size_t step = 0; step < COUNT_OF(steps); step++) {
        shell_ok("meshfit keygen -c fleet.json --rotate %s", steps[step]);
        restart(&fleet, 0);
        feed(1, step); /* a1 is still a step behind */
        WAIT_UNTIL(model_rows(0) == 20 * (step + 1));
        restart(&fleet, 1);
        cr_assert_eq(http("GET", agent_url(1, "/v1/status"), stolen, NULL).status,
                     step < 2 ? 200 : 401);
    }
    shell_ok("cp stolen/tls/agent-a1.* fleet.secrets/tls");
    restart(&fleet, 1);
    WAIT_UNTIL(refuses_certificate(0));
    test_fleet_stop(&fleet);
}
