/* Replays recorded rows through a simulated fleet, for tests/acceptance/test_admm.py. The folder
 * REPLAY holds fleet.json and rows.bin, and receives result.json. A row is doubles: its hour, its
 * agent, its inputs and its target. Rows are sorted by the first two. Those of no agent (-1) come
 * last, and are the test rows. */
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/fit/accumulator.h"
#include "tests/sim/cluster.h"
#include "tests/support/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HOUR_MS = 3600000, HOURS_IN_A_DAY = 24, LIMIT_MS = 600000, MAX_FILE_BYTES = 1 << 30 };

typedef struct {
    Cluster *cluster;
    const Fleet *fleet;
    const FeatureMap *map;
    Accumulator *pool;
    Estimate *pooled;
    double
        squares[2]; /* of the fleet's errors and the pooled fit's, each row before it is learned */
    double scored;
} Replay;

static double squared_errors(const FeatureMap *map, const Estimate *estimate,
                             const RowBlock *rows) {
    Model *model = model_new(map, estimate);
    Predictions predictions;
    Error error;
    cr_assert(model_predict(model, rows, 0, &predictions, &error));
    double sum = 0;
    for (size_t i = 0; i < rows->count; i++) {
        sum += pow(predictions.values[i] - rows->targets[i], 2);
    }
    predictions_free(&predictions);
    model_release(model);
    return sum;
}

static void refit(Replay *replay, RowBlock *fresh) {
    Error error;
    accumulator_add(replay->pool, fresh, 0, NULL, NULL);
    fresh->count = 0;
    Summary *summary = accumulator_summary(replay->pool);
    estimate_release(replay->pooled);
    replay->pooled = summary_solve(summary, replay->map, &replay->fleet->recipe->learning, &error);
    cr_assert(replay->pooled, "%s", error.message);
    summary_free(summary);
}

/* Takes the rows of one agent in one hour. */
static RowBlock take_rows(const double **next, const double *end, size_t inputs) {
    const double *first = *next;
    RowBlock rows = block_new(inputs, 1);
    for (; *next < end && (*next)[0] == first[0] && (*next)[1] == first[1]; *next += inputs + 3) {
        size_t row = block_extend(&rows, 1);
        memcpy(rows.inputs + row * inputs, *next + 2, inputs * sizeof(double));
        rows.targets[row] = (*next)[inputs + 2];
    }
    return rows;
}

/* Returns the test rows. Nothing is scored on the first day, when the pooled fit has no model. */
static RowBlock feed_all(Replay *replay, const double *next, const double *end) {
    Cluster *cluster = replay->cluster;
    size_t inputs = replay->fleet->recipe->model.input_count;
    RowBlock fresh = block_new(inputs, 1);
    for (uint64_t hour = 0; next < end && next[1] >= 0;) {
        while (hour < (uint64_t)next[0]) {
            cluster_run(cluster, HOUR_MS);
            if (++hour % HOURS_IN_A_DAY == 0) {
                refit(replay, &fresh);
            }
        }
        size_t agent = (size_t)next[1];
        RowBlock rows = take_rows(&next, end, inputs);
        if (replay->pooled) {
            const Estimate *estimate = machine_estimate(cluster, agent);
            replay->squares[0] += squared_errors(replay->map, estimate, &rows);
            replay->squares[1] += squared_errors(replay->map, replay->pooled, &rows);
            replay->scored += (double)rows.count;
        }
        block_append(&fresh, &rows);
        machine_commit(cluster, agent, (Logged){.rows = rows});
    }
    refit(replay, &fresh);
    block_free(&fresh);
    return take_rows(&next, end, inputs);
}

/* Of at most 50 agents, spread evenly. */
static double worst_errors(const Replay *replay, const RowBlock *test) {
    double worst = 0;
    for (size_t i = 0; i < replay->cluster->count; i += 1 + replay->cluster->count / 50) {
        worst =
            fmax(worst, squared_errors(replay->map, machine_estimate(replay->cluster, i), test));
    }
    return worst;
}

static void score_when_converged(Replay *replay, const RowBlock *test, cJSON *result) {
    uint64_t started_ms = replay->cluster->now_ms;
    cluster_await(replay->cluster);
    cr_assert(cluster_converge(replay->cluster, LIMIT_MS), "%s", replay->cluster->failure);
    double rows = (double)test->count;
    json_add_count(result, "waited_ms", replay->cluster->now_ms - started_ms);
    cJSON_AddNumberToObject(result, "worst_agent", sqrt(worst_errors(replay, test) / rows));
    cJSON_AddNumberToObject(result, "pooled",
                            sqrt(squared_errors(replay->map, replay->pooled, test) / rows));
}

static void add_traffic(const Cluster *cluster, cJSON *result) {
    cJSON *agents = cJSON_AddArrayToObject(result, "agents");
    for (size_t i = 0; i < cluster->count; i++) {
        cJSON *agent = json_append_object(agents);
        json_add_count(agent, "estimates", cluster->machines[i].estimates_sent);
        json_add_count(agent, "estimate_bytes", cluster->machines[i].estimate_bytes_sent);
        json_add_count(agent, "bytes", cluster->machines[i].bytes_sent);
    }
}

Test(replay, recorded_rows) {
    const char *folder = getenv("REPLAY");
    if (!folder) {
        cr_skip_test("tests/acceptance/test_admm.py runs this");
    }
    Error error;
    Buffer bytes = {0};
    Fleet *file = fleet_load(test_format("%s/fleet.json", folder), &error);
    cr_assert(file && file_read(test_format("%s/rows.bin", folder), MAX_FILE_BYTES, &bytes, &error),
              "%s", error.message);
    cJSON_DeleteItemFromObject(file->document, "agents");
    Cluster *cluster = cluster_new(1, file->agent_count, test_print_json(file->document));
    Replay replay = {cluster, cluster->machines[0].fleet, .map = cluster->machines[0].map};
    replay.pool = accumulator_new(replay.map, &replay.fleet->recipe->learning);
    for (size_t i = 0; i < cluster->count; i++) {
        machine_start(cluster, i);
    }
    cluster_run(cluster, 1000);
    const double *numbers = (const double *)(const void *)bytes.data;
    RowBlock test = feed_all(&replay, numbers, numbers + bytes.size / sizeof *numbers);
    cr_assert_str_empty(cluster->failure, "%s", cluster->failure);

    cJSON *result = test_own_json(cJSON_CreateObject());
    cJSON_AddNumberToObject(result, "running_fleet", sqrt(replay.squares[0] / replay.scored));
    cJSON_AddNumberToObject(result, "running_pooled", sqrt(replay.squares[1] / replay.scored));
    if (test.count) {
        score_when_converged(&replay, &test, result);
    }
    add_traffic(cluster, result);
    cr_assert(file_replace_json(test_format("%s/result.json", folder), result, &error));
    block_free(&test);
    estimate_release(replay.pooled);
    accumulator_free(replay.pool);
    cluster_free(cluster);
    fleet_free(file);
    buffer_free(&bytes);
}
