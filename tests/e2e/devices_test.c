/* Real daemons that publish by a rule, have no gossip address, or report only over gossip. */
#include "proto/base/memory.h"
#include "tests/support/test_fleet.h"

#include <signal.h>

TestSuite(devices, .timeout = 120);

#define RULE "'learning': {'method': 'exact', 'publish': {'growth': 0.5, 'max_age_s': 86400}}"
#define WAIT "meshfit wait -c fleet.json --timeout 60 --json"

static void feed(size_t agent, size_t rows) {
    test_write("rows.csv", slice_of(test_rows(agent + rows, rows)));
    shell_ok("meshfit feed -c fleet.json --agent a%zu rows.csv", agent);
}

static uint64_t count_at(size_t agent, const char *key) {
    return json_get_count(http_get(agent_url(agent, "/v1/status")).json, key);
}

static const cJSON *fleet_status(void) {
    return http_get(coordinator_url("/v1/status")).json;
}

static const char *state_of(int agent) {
    return json_get_text(cJSON_GetArrayItem(json_get(fleet_status(), "agents"), agent), "state");
}

static void edit_fleet(const char *filter) {
    shell_ok("jq '%s' fleet.json > edited.json && mv edited.json fleet.json", filter);
}

/* Feeds a row that the rule lets wait, so that only the wait's flush brings it to a0. */
static void assert_wait_brings_a_row(size_t agent) {
    uint64_t before = count_at(0, "model_rows");
    feed(agent, 1);
    cr_assert_eq(count_at(agent, "rows_deferred"), 1);
    shell_ok(WAIT);
    cr_assert_eq(count_at(0, "model_rows"), before + 1);
}

Test(devices, converged_goes_by_the_rule_and_wait_by_every_row) {
    TestFleet fleet = test_fleet_new(2, "{" RULE "}");
    test_fleet_start(&fleet);
    feed(1, 100);
    shell_ok(WAIT);
    feed(1, 10);
    const cJSON *status = NULL;
    WAIT_UNTIL(json_get_count(status = fleet_status(), "rows") == 110 &&
               cJSON_IsTrue(json_get(status, "converged")));
    cr_assert_eq(count_at(0, "model_rows"), 100);
    shell_ok(WAIT);
    cr_assert_eq(count_at(0, "model_rows"), 110);
    test_fleet_stop(&fleet);
}

Test(devices, an_agent_hands_over_its_last_rows_before_it_is_retired) {
    TestFleet fleet = test_fleet_new(3, "{" RULE "}");
    test_fleet_start(&fleet);
    feed(2, 100);
    shell_ok(WAIT);
    feed(2, 10);
    shell_ok("meshfit agent retire a2 -c fleet.json && meshfit apply -c fleet.json && " WAIT);
    cr_assert_eq(count_at(0, "model_rows"), 110);
    test_fleet_stop(&fleet);
}

/* With no lull after its rows, the agent still has them in reserve. */
Test(devices, an_admm_agent_hands_over_its_last_batch_too) {
    TestFleet fleet = test_fleet_new(3, "{'learning': {}}");
    test_fleet_start(&fleet);
    feed(2, 100);
    shell_ok("meshfit agent retire a2 -c fleet.json && meshfit apply -c fleet.json && " WAIT);
    cr_assert_eq(count_at(0, "model_rows"), 100);
    test_fleet_stop(&fleet);
}

Test(devices, agents_without_a_gossip_address_work_through_their_hub) {
    TestFleet fleet = test_fleet_new(3, "{" RULE ", 'topology': {'graph': 'star'}}");
    edit_fleet("del(.agents[1, 2].gossip)");
    test_fleet_start(&fleet);
    cr_assert_not(port_is_open(agent_gossip_port(1)));
    feed(1, 100);
    feed(2, 50);
    cr_assert_eq(json_get_count(shell_json(WAIT), "rows"), 150);
    assert_wait_brings_a_row(2);

    const char *ring = "{\"graph\": \"ring\"}";
    ASSERT_CONTAINS(http("PUT", coordinator_url("/v1/topology"), NULL, ring).body,
                    "a1 and a2 are linked, but neither has a gossip address");
    const char *star = "{\"matrix\": [[0.5, 0.25, 0.25], [0.25, 0.75, 0], [0.25, 0, 0.75]]}";
    cr_assert_eq(http("PUT", coordinator_url("/v1/topology"), NULL, star).status, 200);
    WAIT_UNTIL(count_at(2, "topology_version") == 2);

    process_stop(fleet.agents[1], SIGKILL);
    WAIT_UNTIL(strcmp(state_of(1), "down") == 0);
    test_fleet_start_agent(&fleet, 1);
    WAIT_UNTIL(strcmp(state_of(1), "up") == 0);
    process_stop(fleet.coordinator, SIGTERM);
    assert_wait_brings_a_row(2);
    test_fleet_stop(&fleet);
}

Test(devices, an_agent_without_a_gossip_address_finds_a_hub_that_has_moved) {
    TestFleet fleet = test_fleet_new(2, "{}");
    edit_fleet("del(.agents[1].gossip)");
    test_fleet_start(&fleet);
    feed(1, 100);
    shell_ok(WAIT);
    edit_fleet(test_format(".agents[0].gossip = \"%s:%d\"", test_host(), agent_gossip_port(1)));
    for (size_t i = 0; i < 2; i++) {
        process_stop(fleet.agents[i], SIGTERM);
        test_fleet_start_agent(&fleet, i);
    }
    feed(1, 50);
    shell_ok("meshfit apply -c fleet.json && " WAIT);
    cr_assert_eq(count_at(0, "model_rows"), 150);
    cr_assert_eq(count_at(1, "topology_version"), 2);
    test_fleet_stop(&fleet);
}

Test(devices, reports_ride_on_gossip_in_place_of_polls) {
    TestFleet fleet =
        test_fleet_new(4, "{" RULE ", 'gossip': {'heartbeat_ms': 600000, 'report_ms': 3600000}}");
    test_fleet_start(&fleet);
    feed(2, 100);
    shell_ok(WAIT);
    assert_wait_brings_a_row(2);
    ASSERT_CONTAINS(http_get(coordinator_url("/metrics")).body, "_polls_total 0\n");
    ASSERT_CONTAINS(shell_ok("meshfit status -c fleet.json"), "reports are");

    const char *path = "{\"graph\": \"path\"}";
    cr_assert_eq(http("PUT", coordinator_url("/v1/topology"), NULL, path).status, 200);
    cr_assert_eq(json_get_count(shell_json(WAIT), "topology_version"), 2);
    process_stop(fleet.agents[3], SIGKILL);
    WAIT_UNTIL(strstr(shell("meshfit wait -c fleet.json --timeout 1").err, "a3 is down"));
    test_fleet_start_agent(&fleet, 3);
    process_stop(fleet.coordinator, SIGTERM);
    assert_wait_brings_a_row(2);
    test_fleet_stop(&fleet);
}

Test(devices, init_writes_the_settings_of_a_metered_link_and_their_cost) {
    test_write("rows.csv", slice_of(test_rows(1, 400)));
    const char *init = "meshfit init rows.csv --target y --count 16 -o fleet.json";
    ASSERT_CONTAINS(shell_ok("%s --link metered", init), "MB a day when idle");
    shell_ok("jq -e '.gossip.report_ms > 0' fleet.json");
    shell_ok("%s && jq -e '(.storage or .gossip or .topology) | not' fleet.json", init);
    cr_assert_eq(shell("%s --link metered --method consensus", init).status, 2);
}

Test(devices, a_peer_that_dies_under_tls_is_not_taken_for_a_slow_link) {
    TestFleet fleet = test_fleet_new(2, "{'gossip': {'timeout_ms': 600000}}");
    shell_ok("meshfit keygen -c fleet.json");
    test_fleet_start(&fleet);
    shell_ok(WAIT);
    process_stop(fleet.agents[1], SIGKILL);
    WAIT_UNTIL(strstr(shell("meshfit status -c fleet.json").out, "a0 to a1 is down"));
    test_fleet_stop(&fleet);
}
