/* Rules of the protocol that must also hold between real daemons. */
#include "proto/base/memory.h"
#include "tests/support/test_fleet.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

TestSuite(gossip, .timeout = 120);

enum { AGENTS = 4, WIDTH = 19, BATCH = 4, ROUNDS = 50, ROWS = BATCH * ROUNDS };
static const double STEP = 0.002;
static const double RING[AGENTS][AGENTS] = {
    {0.4, 0.3, 0, 0.3}, {0.3, 0.4, 0.3, 0}, {0, 0.3, 0.4, 0.3}, {0.3, 0, 0.3, 0.4}};
static const double STAR[AGENTS][AGENTS] = {
    {0.4, 0.1, 0.2, 0.3}, {0.1, 0.9, 0, 0}, {0.2, 0, 0.8, 0}, {0.3, 0, 0, 0.7}};

static cJSON *status_of(size_t agent) {
    return http_get(agent_url(agent, "/v1/status")).json;
}

static const char *matrix_text(const double weights[AGENTS][AGENTS]) {
    cJSON *rows = test_own_json(cJSON_CreateArray());
    for (size_t i = 0; i < AGENTS; i++) {
        cJSON_AddItemToArray(rows, json_doubles_array(weights[i], AGENTS));
    }
    return test_format("{\"matrix\": %s}", test_print_json(rows));
}

/* Feeds an agent, and returns those rows' features, each followed by its target. */
static const double *feed(size_t agent, uint64_t seed) {
    test_write("rows.csv", slice_of(test_rows(seed, ROWS)));
    shell_ok("meshfit feed -c fleet.json --agent a%zu rows.csv", agent);
    char *next = strchr(shell_ok("meshfit features -c fleet.json --targets rows.csv"), '\n');
    double *numbers = test_own(mem_alloc((size_t)ROWS * (WIDTH + 1), sizeof *numbers), free);
    for (size_t i = 0; i < (size_t)ROWS * (WIDTH + 1); i++) {
        numbers[i] = strtod(next + 1, &next);
    }
    return numbers;
}

static void recurse(const double weights[AGENTS][AGENTS], const double *const rows[AGENTS],
                    double theta[AGENTS][WIDTH]) {
    for (size_t round = 0; round < ROUNDS; round++) {
        double next[AGENTS][WIDTH] = {{0}};
        for (size_t i = 0; i < AGENTS; i++) {
            for (size_t k = 0; k < (size_t)AGENTS * WIDTH; k++) {
                next[i][k % WIDTH] += weights[i][k / WIDTH] * theta[k / WIDTH][k % WIDTH];
            }
            for (size_t b = 0; b < BATCH; b++) {
                const double *h = rows[i] + (round * BATCH + b) * (WIDTH + 1);
                double error = h[WIDTH];
                for (size_t k = 0; k < WIDTH; k++) {
                    error -= h[k] * theta[i][k];
                }
                for (size_t k = 0; k < WIDTH; k++) {
                    next[i][k] += STEP * h[k] * error;
                }
            }
        }
        memcpy(theta, next, sizeof next);
    }
}

static void run_rounds(const double weights[AGENTS][AGENTS], uint64_t done,
                       double theta[AGENTS][WIDTH]) {
    const double *rows[AGENTS];
    for (size_t i = 0; i < AGENTS; i++) {
        rows[i] = feed(i, done + i);
    }
    recurse(weights, rows, theta);
    for (size_t i = 0; i < AGENTS; i++) {
        WAIT_UNTIL(json_get_count(status_of(i), "round") == done + ROUNDS);
        const cJSON *model = http_get(agent_url(i, "/v1/model")).json;
        const cJSON *value = json_get(model, "coefficients")->child->child;
        for (size_t k = 0; k < WIDTH; k++, value = value->next) {
            cr_assert_float_eq(value->valuedouble, theta[i][k], 1e-13);
        }
    }
}

Test(gossip, lockstep_follows_the_recursion_across_new_weights_and_a_kill) {
    TestFleet fleet = test_fleet_new(
        AGENTS, test_format("{'learning': {'method': 'consensus', 'schedule': 'lockstep',"
                            " 'batch': %d, 'step': %g}, 'topology': %s}",
                            BATCH, STEP, matrix_text(RING)));
    test_fleet_start(&fleet);
    double theta[AGENTS][WIDTH] = {{0}};
    run_rounds(RING, 0, theta);
    WAIT_UNTIL(http("PUT", coordinator_url("/v1/topology"), NULL, matrix_text(STAR)).status == 200);
    process_stop(fleet.coordinator, SIGKILL);
    process_stop(fleet.agents[2], SIGKILL);
    test_fleet_start_agent(&fleet, 2);
    for (size_t i = 0; i < AGENTS; i++) {
        WAIT_UNTIL(json_get_count(status_of(i), "topology_version") == 2);
        cr_assert_eq(json_get_count(status_of(i), "topology_round"), ROUNDS);
    }
    run_rounds(STAR, ROUNDS, theta);
    test_fleet_stop(&fleet);
}

Test(gossip, a_diverging_step_is_reported_with_one_that_works) {
    static const char LEARNING[] =
        "{'learning': {'method': 'consensus', 'schedule': 'lockstep', 'step': %g}}";
    TestFleet fleet = test_fleet_new(3, test_format(LEARNING, 0.1));
    test_fleet_start(&fleet);
    test_write("rows.csv", slice_of(test_rows(1, 4000)));
    shell_ok("for a in a0 a1 a2; do meshfit feed -c fleet.json --agent $a --end rows.csv; done");
    Outcome waited = shell("meshfit wait -c fleet.json --timeout 60");
    cr_assert_eq(waited.status, 1);
    ASSERT_CONTAINS(waited.err, "diverged under learning.step 0.1");
    double step = strtod(strstr(waited.err, "a step of") + strlen("a step of"), NULL);
    for (size_t i = 0; i < 3; i++) {
        const cJSON *model = http_get(agent_url(i, "/v1/model")).json;
        cr_assert_null(strstr(test_print_json(json_get(model, "coefficients")), "null"));
    }
    test_fleet_stop(&fleet);

    fleet = test_fleet_new(3, test_format(LEARNING, step));
    test_fleet_start(&fleet);
    shell_ok("meshfit wait -c fleet.json --timeout 60");
    const cJSON *score = shell_json("meshfit score -c fleet.json --agent a1 rows.csv --json");
    cr_assert_lt(json_get_number(score, "rmse"), 0.2);
    test_fleet_stop(&fleet);
}

Test(gossip, a_peer_on_other_terms_is_refused_and_changes_nothing) {
    static const char *const CASES[][2] = {
        {".learning = {method: \"consensus\"}", "method"},
        {".model.features.seed = 2", "fingerprint"},
    };
    TestFleet fleet = test_fleet_new(2, NULL);
    test_fleet_start_agent(&fleet, 0);
    test_write("rows.csv", slice_of(test_rows(1, ROWS)));
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        shell_ok("jq '%s' fleet.json > other%zu.json", CASES[i][0], i);
        Process *other = process_start("meshfitd agent -c other%zu.json --id a1", i);
        shell_ok("meshfit feed -c other%zu.json --agent a1 rows.csv", i);
        WAIT_UNTIL(strstr(test_print_json(json_get(status_of(0), "peers")), CASES[i][1]));
        cr_assert_str_eq(json_get_text(json_get(status_of(0), "peers")->child, "state"), "refused");
        process_stop(other, SIGTERM);
    }
    cr_assert_eq(json_get_count(status_of(0), "model_rows"), 0);
    test_fleet_stop(&fleet);
}

Test(gossip, a_second_agent_with_the_same_id_is_refused) {
    TestFleet fleet = test_fleet_new(2, NULL);
    test_fleet_start(&fleet);
    shell_ok("sed 's/:7404/:7407/; s/:7405/:7408/; s/:7406/:7409/' fleet.json > twin.json");
    Process *twin = process_start("meshfitd agent -c twin.json --id a1");
    test_write("rows.csv", slice_of(test_rows(1, ROWS)));
    shell_ok("meshfit feed -c twin.json --agent a1 rows.csv");
    WAIT_UNTIL(strstr(test_print_json(status_of(0)), "duplicate id"));
    WAIT_UNTIL(strstr(process_log(twin), "duplicate id"));
    shell_ok("meshfit wait -c fleet.json --timeout 60");
    cr_assert_eq(json_get_count(status_of(0), "model_rows"), 0);
    test_fleet_stop(&fleet);
}

Test(gossip, a_model_too_large_to_gossip_is_refused_at_the_start) {
    test_fleet_new(2, NULL);
    Outcome outcome = shell("jq '.model.features.count = 4000' fleet.json > wide.json && "
                            "meshfitd agent -c wide.json --id a0");
    cr_assert_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "too large to gossip: one message takes 641");
    ASSERT_CONTAINS(outcome.err, "the limit is 58720256");
}
