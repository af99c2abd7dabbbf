/* When an admm agent's rows leave it. The model has 3 coefficients, so a batch is 6 rows. */
#include "daemon/learner/admm/admm.h"
#include "tests/sim/oracle.h"
#include "tests/support/harness.h"

#include <inttypes.h>

TestSuite(batches, .timeout = 300);

enum { LIMIT_MS = 120000, BATCH = 6 };
#define LEARNING "'method': 'admm', 'penalty': {'lambda': 0.5}, 'guard': false"

static void release_cluster(void *cluster) {
    cluster_free(cluster);
}

static Cluster *started(size_t count, const char *learning) {
    Cluster *cluster = test_own(cluster_new(1, count, test_format("{'learning': {%s}}", learning)),
                                release_cluster);
    for (size_t i = 0; i < count; i++) {
        machine_start(cluster, i);
    }
    cluster_run(cluster, 50);
    return cluster;
}

/* The rows behind the fleet's model, as the last agent has it after a wait. */
static uint64_t shared_rows(Cluster *cluster) {
    cluster_await(cluster);
    cr_assert(cluster_converge(cluster, LIMIT_MS), "%s", cluster->failure);
    return ADMM_METHOD.fleet_estimate(machine_learner(cluster, cluster->count - 1))->rows;
}

static uint64_t shared_after(Cluster *cluster, size_t rows) {
    cr_assert(machine_feed(cluster, 0, rows, 1, false));
    return shared_rows(cluster);
}

Test(batches, neither_a_wait_nor_the_end_of_a_stream_nor_age_shares_less) {
    Cluster *cluster = started(2, LEARNING);
    cr_assert_eq(shared_after(cluster, BATCH - 1), 0);
    cr_assert_eq(cluster_verdict(cluster).rows_held_back, BATCH - 1);
    cr_assert_eq(shared_after(cluster, 1), BATCH);
    machine_feed(cluster, 0, BATCH - 1, 50, true);
    cluster_run(cluster, 600000);
    cr_assert_eq(shared_rows(cluster), BATCH);
}

Test(batches, an_agent_alone_holds_nothing_back) {
    Cluster *cluster = started(1, LEARNING);
    cr_assert_eq(shared_after(cluster, 2), 2);
    cr_assert_eq(cluster_verdict(cluster).rows_held_back, 0);
}

/* The made-up rows stand for the other agent's, so this is close and not equal. */
Test(batches, own_predictions_use_the_rows_that_stay_home) {
    Cluster *cluster = started(2, LEARNING ", 'min_new_rows': 200");
    machine_feed(cluster, 1, 400, 0, false);
    cr_assert_eq(shared_after(cluster, 100), 400);
    cr_assert_float_eq(machine_estimate(cluster, 1)->coefficients[1], 0, 0.03);
    cr_assert_float_eq(machine_estimate(cluster, 0)->coefficients[1], 0.2, 0.07);
}

Test(batches, a_replay_shares_on_its_way_and_ends_with_every_row_shared) {
    for (size_t rows = 60; rows < 60 + BATCH; rows++) {
        Cluster *cluster = started(2, LEARNING);
        for (size_t i = 0; i < rows; i++) {
            machine_feed(cluster, 0, 1, 1, false);
            cluster_run(cluster, 200);
        }
        cr_assert_gt(machine_estimate(cluster, 1)->rows, rows / 2);
        cluster_run(cluster, 5000);
        cr_assert_eq(machine_estimate(cluster, 1)->rows, rows);
    }
}

/* Whatever is lost on the way, no two sets of shared rows lie closer together than a batch. */
Test(batches, crashes_failed_saves_and_new_versions_never_cut_twice_close_by) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        Cluster *cluster = started(2, LEARNING);
        Random *random = &cluster->random;
        *random = random_new(seed, 2);
        cluster->faults = (Faults){.failed_saves = 0.3, .max_delay_ms = 300};
        uint64_t cuts[400] = {0};
        for (size_t step = 1; step < COUNT_OF(cuts); step++) {
            size_t dice = random_below(random, 100);
            if (dice < 25) {
                machine_feed(cluster, 0, 1 + random_below(random, 3), 1, false);
            } else if (dice < 29) {
                machine_crash(cluster, 0);
                machine_start(cluster, 0);
            } else if (dice < 32) {
                change_publish(cluster, 0, DEFAULT_MODEL_NAME,
                               dice % 2 ? LEARNING : LEARNING ", 'half_life': {'rows': 1e6}");
            } else if (dice < 45) {
                cluster_await(cluster);
            }
            cluster_run(cluster, random_below(random, 400));
            const Capture *shared = ((const Admm *)machine_learner(cluster, 0)->learning)->stepped;
            cuts[step] = shared ? shared->rows : 0;
            for (size_t before = 0; before < step; before++) {
                uint64_t gap =
                    u64_max(cuts[step], cuts[before]) - u64_min(cuts[step], cuts[before]);
                cr_assert(gap == 0 || gap >= BATCH,
                          "seed %" PRIu64 ": %" PRIu64 " rows, then %" PRIu64, seed, cuts[before],
                          cuts[step]);
            }
        }
        cluster->faults = (Faults){.max_delay_ms = 4};
        uint64_t rows = cluster->lives[cluster->machines[0].life].rows.count;
        cr_assert_lt(rows - shared_rows(cluster), BATCH, "seed %" PRIu64, seed);
    }
}

Test(batches, a_new_version_shares_what_the_old_one_did_and_no_more) {
    Cluster *cluster = started(2, LEARNING);
    shared_after(cluster, 20);
    shared_after(cluster, 2);
    change_publish(cluster, 1, DEFAULT_MODEL_NAME, LEARNING ", 'half_life': {'rows': 1e6}");
    cluster_run(cluster, 5000);
    cr_assert_gt(learner_version(machine_learner(cluster, 0)), 1);
    cr_assert_eq(shared_rows(cluster), 20);
    cr_assert_eq(shared_after(cluster, BATCH - 2), 20 + BATCH);
}

Test(batches, a_larger_batch_must_lie_only_a_smaller_one_beyond_the_old_cut) {
    Cluster *cluster = started(2, LEARNING);
    shared_after(cluster, 20);
    change_publish(cluster, 1, DEFAULT_MODEL_NAME,
                   LEARNING ", 'min_new_rows': 24, 'half_life': {'rows': 1e6}");
    cluster_run(cluster, 5000);
    cr_assert_eq(shared_after(cluster, BATCH - 1), 0);
    cr_assert_eq(shared_after(cluster, 1), 20 + BATCH);
}

Test(batches, a_withheld_row_that_a_new_version_learns_waits_for_a_batch) {
    Cluster *cluster = started(2, "'method': 'admm', 'penalty': {'lambda': 0.5}, 'guard': true");
    shared_after(cluster, 500);
    machine_feed(cluster, 0, 1, 1e6, false);
    machine_feed(cluster, 0, 50, 1, false);
    cluster_await(cluster);
    cluster_run(cluster, 10000);
    AgentReport report = agent_report(cluster->machines[0].agent, NULL);
    cr_assert_eq(report.rows_withheld, 1);
    report_free(&report);
    change_publish(cluster, 1, DEFAULT_MODEL_NAME, LEARNING);
    cluster_run(cluster, 10000);
    cr_assert_float_eq(machine_estimate(cluster, 1)->coefficients[1], 1, 0.05);
    cr_assert_gt(fabs(machine_estimate(cluster, 0)->coefficients[1]), 2);
}
