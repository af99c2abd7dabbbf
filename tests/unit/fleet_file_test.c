#include "client/change/membership.h"
#include "client/change/topology_diff.h"
#include "proto/base/memory.h"
#include "proto/fit/learning_json.h"
#include "tests/support/test_fleet.h"

#include <stdlib.h>

TestSuite(fleet_file, .timeout = 120);

static void release_fleet(void *fleet) {
    fleet_free(fleet);
}

static Fleet *own(Fleet *fleet, const Error *error) {
    cr_assert_not_null(fleet, "%s", error->message);
    return test_own(fleet, release_fleet);
}

static Fleet *load(size_t agents, const char *overrides) {
    Error error;
    test_fleet_new(agents, overrides);
    return own(fleet_load(test_path("fleet.json"), &error), &error);
}

Test(fleet_file, an_error_names_the_path_and_the_cause) {
    static const char *const CASES[][2] = {
        {"{'version': 2, 'later': 1}", "version: the file has format 2"},
        {"{'Learning': {}}", "Learning: unknown key"},
        {"{'learning': {'method': 'sgd'}}", "learning.method: expected exact, consensus or admm"},
        {"{'learning': {'batch': 1.5}}", "learning.batch: expected a whole number"},
        {"{'learning': {'batch': 1, 'batch': 2}}", "learning.batch: the key appears twice"},
        {"{'learning': {'step': 'fast'}}", "learning.step: expected \"auto\""},
        {"{'learning': {'penalty': {'kind': 'power'}}}", "learning.penalty.s: is required"},
        {"{'learning': {'penalty': {'lambda': -1}}}", "learning.penalty.lambda: must not be"},
        {"{'learning': {'half_life': {'rows': 1, 'seconds': 1}}}", "learning.half_life: expected"},
        {"{'learning': {'method': 'consensus', 'hac_lags': 3}}",
         "learning.hac_lags: standard errors need"},
        {"{'learning': {'method': 'consensus', 'min_new_rows': 3}}",
         "learning.min_new_rows: holding"},
        {"{'security': {'https': true}}", "security.tls_dir: is required"},
        {"{'coordinator': {'http': 'http://h:1'}}", "coordinator.http: expected HOST:PORT"},
        {"{'coordinator': {'http': 'h:70000'}}", "coordinator.http: the port"},
        {"{'coordinator': {'http': 'a b:1'}}", "neither a host name nor an IP address"},
        {"{'agents': []}", "agents: needs at least one"},
        {"{'agents': [{'id': 'a', 'gossip': 'h:1'}]}", "agents[0].http: is required"},
        {"{'agents': [{'id': 'a\\n', 'gossip': 'h:1', 'http': 'h:2'}]}", "agents[0].id: an agent"},
        {"{'agents': [{'id': 'a', 'gossip': 'h:1', 'http': 'H:1'}]}",
         "agents[0].http: the same address as agents[0].gossip"},
        {"{'agents': [{'id': 'a', 'gossip': 'h:1', 'http': 'h:2'},"
         "            {'id': 'a', 'gossip': 'h:3', 'http': 'h:4'}]}",
         "agents[1].id: the same id as agents[0]"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Error error;
        test_fleet_new(2, CASES[i][0]);
        cr_assert_null(fleet_load(test_path("fleet.json"), &error), "accepted %s", CASES[i][0]);
        ASSERT_CONTAINS(error.message, "fleet.json: ");
        ASSERT_CONTAINS(error.message, CASES[i][1]);
    }
}

Test(fleet_file, paths_are_relative_to_the_file_and_ids_stay_in_their_folder) {
    const Fleet *fleet =
        load(1, "{'security': {'token_file': 'secrets/token', 'tls_dir': '/tls'}}");
    cr_assert_str_eq(fleet->security.token_file, test_path("secrets/token"));
    cr_assert_str_eq(fleet->security.tls_dir, "/tls");
    cr_assert_str_eq(test_own(fleet_state_folder(fleet, NULL, "../a b"), free),
                     test_path("fleet.state/agent-%2E.%2Fa%20b"));
    cr_assert_str_eq(test_own(fleet_state_folder(fleet, "root", NULL), free), "root/coordinator");
}

Test(fleet_file, learning_reads_back_as_written) {
    static const char *const CASES[] = {
        "{'method': 'exact', 'penalty': {'kind': 'power', 'lambda': 0.1, 's': 1.5}, 'hac_lags': 9,"
        " 'min_new_rows': 50, 'tick_ms': 20, 'half_life': {'seconds': 60}}",
        "{'method': 'consensus', 'schedule': 'lockstep', 'batch': 8, 'step': 0.03,"
        " 'tolerance': 0.001, 'tick_ms': 100, 'half_life': {'rows': 500}}",
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Error error;
        const cJSON *written = test_json("%s", CASES[i]);
        Learning learning = learning_read(json_root(written, "", &error));
        cr_assert_str_eq(test_print_json(test_own_json(learning_to_json(&learning))),
                         test_print_json(written));
    }
}

static const char *changes(const Fleet *before, const Fleet *after) {
    return test_print_json(test_own_json(topology_diff(before->topology, after->topology)));
}

Test(fleet_file, a_newcomer_takes_its_weight_from_its_peers_diagonals) {
    Error error;
    const Fleet *fleet = load(2, "{'topology': {'matrix': [[0.75, 0.25], [0.25, 0.75]]}}");
    char *peers[] = {"a1"};
    Newcomer newcomer = {.id = "b", .host = test_host(), .peers = peers, .peer_count = 1};
    const Fleet *grown = own(membership_add(fleet, &newcomer, &error), &error);
    cr_assert_str_eq(
        changes(fleet, grown),
        test_format("[\"add b at %s:7407\",\"link a1 and b with weight 0.375\"]", test_host()));
    cr_assert_null(membership_add(grown, &newcomer, &error));
    ASSERT_CONTAINS(error.message, "already has an agent \"b\"");
}

Test(fleet_file, retiring_the_hub_of_a_star_leaves_a_chain) {
    static const char *const STARS[] = {
        "{'topology': {'edges': [['a0', 'a1'], ['a1', 'a2'], ['a3', 'a1']]}}",
        "{'topology': {'agents': ['a1', 'a0', 'a2', 'a3'], 'matrix':"
        " [[0.25, 0.25, 0.25, 0.25], [0.25, 0.75, 0, 0], [0.25, 0, 0.75, 0], [0.25, 0, 0, 0.75]]}}",
    };
    static const char *const WEIGHTS[] = {"0.3333", "0.125"};
    for (size_t i = 0; i < COUNT_OF(STARS); i++) {
        Error error;
        const Fleet *fleet = load(4, STARS[i]);
        const Fleet *shrunk = own(membership_retire(fleet, "a1", &error), &error);
        cr_assert_str_eq(changes(fleet, shrunk),
                         test_format("[\"retire a1\",\"link a0 and a2 with weight %s\","
                                     "\"link a2 and a3 with weight %s\"]",
                                     WEIGHTS[i], WEIGHTS[i]));
    }
}
