/* The ring of Wang and Shahrampour as 40 processes, against their recursion written out plainly. */
#include "client/common/source.h"
#include "proto/features/features.h"
#include "proto/fleet/fleet.h"
#include "tests/support/test_fleet.h"

#include <math.h>
#include <string.h>

TestSuite(published_ring, .timeout = 120);

enum { AGENTS = 40, BATCH = 4, FEATURES = 5, ROUNDS = 100, ROWS = BATCH * ROUNDS };
static const double STEP = 0.03;

static double weight(size_t i, size_t j) {
    size_t apart = (i + AGENTS - j) % AGENTS;
    size_t distance = apart < AGENTS - apart ? apart : AGENTS - apart;
    return distance > 2 ? 0 : (double[]){0.04, 0.08, 0.4}[distance];
}

/* Features this narrow are nearly uncorrelated, which the published step needs. */
static TestFleet ring_new(void) {
    Buffer matrix = {0};
    for (size_t i = 0; i < AGENTS; i++) {
        for (size_t j = 0; j < AGENTS; j++) {
            buffer_printf(&matrix, "%s%g", j ? "," : i ? "],[" : "[[", weight(i, j));
        }
    }
    const char *overrides = test_format(
        "{'model':{'inputs':[{'name':'x1'},{'name':'x2'},{'name':'x3'}],'targets':[{'name':'y'}],"
        "'intercept':false,'features':{'kind':'fourier','count':%d,'lengthscale':0.05}},"
        "'learning':{'method':'consensus','schedule':'lockstep','batch':%d,'step':%g},"
        "'topology':{'matrix':%s]]}}",
        FEATURES, BATCH, STEP, matrix.data);
    buffer_free(&matrix);
    return test_fleet_new(AGENTS, overrides);
}

static void recurse(const FeatureMap *map, const RowBlock *rows, double theta[AGENTS][FEATURES]) {
    for (size_t round = 0; round < ROUNDS; round++) {
        double next[AGENTS][FEATURES] = {{0}};
        for (size_t i = 0; i < AGENTS; i++) {
            for (size_t k = 0; k < FEATURES; k++) {
                for (size_t j = 0; j < AGENTS; j++) {
                    next[i][k] += weight(i, j) * theta[j][k];
                }
            }
            for (size_t b = 0; b < BATCH; b++) {
                RowBlock row = block_view(rows, i * ROWS + round * BATCH + b, 1);
                double h[FEATURES];
                features_map(map, &row, h);
                double error = row.targets[0];
                for (size_t k = 0; k < FEATURES; k++) {
                    error -= h[k] * theta[i][k];
                }
                for (size_t k = 0; k < FEATURES; k++) {
                    next[i][k] += STEP * h[k] * error;
                }
            }
        }
        memcpy(theta, next, sizeof next);
    }
}

static void expected_estimates(double theta[AGENTS][FEATURES]) {
    shell_ok("meshfit simulate --objects %d --rows %d > rows.csv", AGENTS, ROWS);
    Error error;
    Fleet *fleet = fleet_load(test_path("fleet.json"), &error);
    cr_assert_not_null(fleet, "%s", error.message);
    FeatureMap *map = features_new(&fleet->recipe->model, &error);
    RowBlock rows = block_new(fleet->recipe->model.input_count, fleet->recipe->model.target_count);
    Source *source = source_open(test_path("rows.csv"), NULL, &fleet->recipe->model, NULL, &error);
    cr_assert_not_null(source, "%s", error.message);
    for (const Rows *part = NULL; source_next_rows(source, &part, &error);) {
        block_append(&rows, &part->block);
    }
    source_close(source);
    cr_assert_eq(rows.count, (size_t)AGENTS * ROWS);
    recurse(map, &rows, theta);
    block_free(&rows);
    features_release(map);
    fleet_free(fleet);
}

Test(published_ring, forty_processes_compute_the_recursion) {
    TestFleet fleet = ring_new();
    double theta[AGENTS][FEATURES] = {{0}};
    expected_estimates(theta);
    for (size_t i = 0; i < AGENTS; i++) {
        test_fleet_start_agent(&fleet, i);
    }
    shell_ok("meshfit simulate -c fleet.json --rows %d", ROWS);
    double gap = 0;
    for (size_t i = 0; i < AGENTS; i++) {
        WAIT_UNTIL(json_get_count(http_get(agent_url(i, "/v1/status")).json, "round") == ROUNDS);
        cJSON *coefficients = json_get(http_get(agent_url(i, "/v1/model")).json, "coefficients");
        for (int k = 0; k < FEATURES; k++) {
            cJSON *served = cJSON_GetArrayItem(cJSON_GetArrayItem(coefficients, 0), k);
            gap = hypot(gap, cJSON_GetNumberValue(served) - theta[i][k]);
        }
    }
    cr_log_info("distance from the one-process recursion: %g", gap);
    cr_expect_lt(gap, 1e-10);
    test_fleet_stop(&fleet);
}
