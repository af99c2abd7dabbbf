/* What is promised of admm, one scenario each. cluster_converge() holds every fleet that says it
 * has converged to the oracle's fit. */
#include "proto/base/memory.h"
#include "tests/sim/oracle.h"
#include "tests/support/harness.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(admm, .timeout = 300);

enum { LIMIT_MS = 120000, ROWS = 50, SILENCE_MS = 5000 };
static const double TOLERANCE = 1e-4;

static const char *admm_file(const char *learning, const char *topology) {
    return test_format("{'learning': {'method': 'admm', 'penalty': {'lambda': 0.5},"
                       " 'tolerance': %g, 'max_silence_s': %d %s}, 'topology': {%s}}",
                       TOLERANCE, SILENCE_MS / 1000, learning, topology);
}

static void release_cluster(void *cluster) {
    cluster_free(cluster);
}

static void run(Cluster *cluster, uint64_t duration_ms) {
    cluster_run(cluster, duration_ms);
    cr_assert_str_empty(cluster->failure, "%s", cluster->failure);
}

static Cluster *converge(Cluster *cluster) {
    cr_assert(cluster_converge(cluster, LIMIT_MS), "%s", cluster->failure);
    return cluster;
}

/* Each of the first `fed` agents gets rows with a slope of its own. */
static Cluster *feed(Cluster *cluster, size_t fed) {
    for (size_t i = 0; i < cluster->count; i++) {
        machine_start(cluster, i);
    }
    run(cluster, 50);
    for (size_t i = 0; i < fed; i++) {
        cr_assert(machine_feed(cluster, i, ROWS, (double)(i % 12) / 4, false));
    }
    return cluster;
}

static Cluster *planned(size_t count, const char *file) {
    return test_own(cluster_new(1, count, file), release_cluster);
}

static Cluster *converged_ring(size_t count) {
    return converge(feed(planned(count, admm_file("", "'graph': 'ring'")), count));
}

static const Estimate *model_of(const Cluster *cluster, size_t machine) {
    return machine_estimate(cluster, machine);
}

static uint64_t steps_of(const Cluster *cluster) {
    uint64_t steps = 0;
    for (size_t i = 0; i < cluster->count; i++) {
        AgentReport report = agent_report(cluster->machines[i].agent, NULL);
        steps += report.round;
        report_free(&report);
    }
    return steps;
}

Test(admm, agents_without_rows_relay_and_get_the_model) {
    Cluster *cluster = feed(planned(8, admm_file("", "'graph': 'path'")), 1);
    machine_feed(cluster, 7, ROWS, 3, false);
    converge(cluster);
    cr_assert_eq(model_of(cluster, 4)->rows, (uint64_t)2 * ROWS);
    cr_assert_not_null(model_of(cluster, 4)->spreads);
}

Test(admm, a_fleet_at_rest_takes_no_steps) {
    Cluster *cluster = converged_ring(6);
    run(cluster, 10000);
    uint64_t steps = steps_of(cluster);
    run(cluster, 60000);
    cr_assert_eq(steps_of(cluster), steps);
}

Test(admm, a_restart_changes_no_prediction) {
    Cluster *cluster = converged_ring(4);
    run(cluster, 40000);
    for (size_t i = 0; i < 4; i++) {
        machine_crash(cluster, i);
    }
    for (size_t i = 0; i < 4; i++) {
        machine_start(cluster, i);
    }
    for (size_t step = 0; step < 50; step++) {
        cr_assert_lt(oracle_distance(cluster, 4), 3 * TOLERANCE);
        run(cluster, 20);
    }
}

static void assert_rows(const Cluster *cluster, size_t first, size_t end, uint64_t rows) {
    for (size_t i = first; i < end; i++) {
        cr_assert_eq(model_of(cluster, i)->rows, rows, "a%zu has %" PRIu64 " rows, not %" PRIu64, i,
                     model_of(cluster, i)->rows, rows);
    }
}

Test(admm, a_silent_agent_keeps_its_place) {
    Cluster *cluster = converged_ring(4);
    cluster->machines[3].side = 1;
    for (size_t step = 0; step < 100; step++) {
        run(cluster, 1000);
        cr_assert_lt(oracle_distance(cluster, 4), 3 * TOLERANCE);
    }
    assert_rows(cluster, 0, 4, (uint64_t)4 * ROWS);
    cluster->machines[3].side = 0;
    assert_rows(converge(cluster), 0, 4, (uint64_t)4 * ROWS);
}

/* Without the absent agent's rows, the pooled fit would be 0.1 away. */
Test(admm, the_fleet_learns_on_around_its_silent_first_member) {
    Cluster *cluster = converged_ring(5);
    cluster->machines[0].side = 1;
    run(cluster, SILENCE_MS + 10000);
    machine_feed(cluster, 2, (size_t)5 * ROWS, 1, false);
    run(cluster, 20000);
    assert_rows(cluster, 1, 5, (uint64_t)10 * ROWS);
    cr_assert_lt(oracle_distance_of(cluster, 2, 5), 0.03);
    cluster->machines[0].side = 0;
    converge(cluster);
}

Test(admm, a_broken_link_between_members_in_reach_counts_nobody_twice) {
    Cluster *cluster = converged_ring(4);
    cluster->machines[0].is_hidden = cluster->machines[1].is_hidden = true;
    machine_feed(cluster, 2, ROWS, 3, false);
    run(cluster, 120000);
    assert_rows(cluster, 0, 4, (uint64_t)5 * ROWS);
    cr_assert_lt(oracle_distance(cluster, 4), 10 * TOLERANCE);
}

static void forget(Cluster *cluster, size_t at, size_t machine) {
    Error error;
    cr_assert(agent_forget(cluster->machines[at].agent, cluster->machines[machine].id,
                           machine_now(cluster, at), &error),
              "%s", error.message);
    cluster->lives[cluster->machines[machine].life].is_left_out = true;
    machine_settle(cluster, at);
}

Test(admm, forget_reaches_an_agent_that_was_down_and_a_reset_lets_it_back) {
    Cluster *cluster = converged_ring(5);
    machine_crash(cluster, 4);
    forget(cluster, 0, 4);
    run(cluster, SILENCE_MS - 1000);
    cr_assert_eq(model_of(cluster, 2)->rows, (uint64_t)4 * ROWS);
    machine_start(cluster, 4);
    converge(cluster);
    cr_assert_not(machine_feed(cluster, 4, ROWS, 1, false));
    change_reset(cluster, 4);
    run(cluster, 2000);
    cr_assert(machine_feed(cluster, 4, ROWS, 9, false));
    cr_assert_eq(model_of(converge(cluster), 2)->rows, (uint64_t)5 * ROWS);
}

static void offer(Cluster *cluster, uint64_t version, size_t members, const char *graph) {
    cr_assert(cluster_offer(cluster, 0, version, members, test_format("{'graph': '%s'}", graph)));
    run(cluster, 2000);
}

Test(admm, a_retired_agent_keeps_its_place_through_restarts_until_it_is_forgotten) {
    Cluster *cluster = converged_ring(5);
    offer(cluster, 2, 4, "star");
    machine_crash(cluster, 4);
    run(cluster, 40000);
    for (size_t i = 0; i < 4; i++) {
        machine_crash(cluster, i);
        machine_start(cluster, i);
    }
    change_rebuild(cluster, 0, false);
    assert_rows(converge(cluster), 0, 4, (uint64_t)5 * ROWS);
    cr_assert_eq(cluster_verdict(cluster).rows, (uint64_t)5 * ROWS);
    forget(cluster, 0, 4);
    assert_rows(converge(cluster), 0, 4, (uint64_t)4 * ROWS);
}

Test(admm, a_retired_agent_that_returns_counts_once) {
    Cluster *cluster = converged_ring(5);
    offer(cluster, 2, 4, "ring");
    converge(cluster);
    offer(cluster, 3, 5, "path");
    assert_rows(converge(cluster), 0, 5, (uint64_t)5 * ROWS);
}

Test(admm, a_restore_that_loses_rows_says_so_and_a_restart_does_not) {
    Cluster *cluster = converged_ring(3);
    Machine *machine = &cluster->machines[0];
    run(cluster, 5000);
    Buffer backup = {0};
    buffer_append(&backup, machine->snapshot.data, machine->snapshot.size);
    uint64_t covered = machine->covered;
    machine_feed(cluster, 0, 7, 1, false);
    run(cluster, 5000);
    for (size_t i = 0; i < 2; i++) {
        machine_crash(cluster, i);
        machine_start(cluster, i);
        run(cluster, 5000);
    }
    cr_assert_null(strstr(machine->notices.data, "lacks"), "%s", machine->notices.data);

    machine_crash(cluster, 0);
    buffer_free(&machine->snapshot);
    machine->snapshot = backup;
    machine->covered = covered;
    disk_drop_last_record(machine);
    cluster->lives[machine->life].rows.count = ROWS;
    machine_start(cluster, 0);
    machine_feed(cluster, 0, 20, 1, false);
    converge(cluster);
    ASSERT_CONTAINS(machine->notices.data, "its state lacks 7 rows");
}

/* Exact is held to the oracle under half-lives by tests of its own. */
Test(admm, half_lives_give_the_model_of_exact) {
    static const char *const HALF_LIVES[] = {"'rows': 30", "'seconds': 20"};
    for (size_t k = 0; k < COUNT_OF(HALF_LIVES); k++) {
        const char *half_life = test_format(", 'half_life': {%s}", HALF_LIVES[k]);
        Cluster *clusters[] = {
            planned(3, admm_file(half_life, "")),
            planned(3,
                    test_format("{'learning': {'method': 'exact', 'penalty': {'lambda': 0.5} %s}}",
                                half_life)),
        };
        for (size_t c = 0; c < 2; c++) {
            feed(clusters[c], 0);
            for (size_t i = 0; i < 5; i++) {
                clusters[c]->random = random_new(i, 0);
                machine_feed(clusters[c], i % 3, ROWS, (double)i, false);
                run(clusters[c], 15000);
            }
            converge(clusters[c]);
        }
        for (size_t j = 0; j < SIM_WIDTH; j++) {
            cr_assert_float_eq(model_of(clusters[0], 2)->coefficients[j],
                               model_of(clusters[1], 2)->coefficients[j], 3 * TOLERANCE);
        }
    }
}

static uint64_t steps_to_converge(const char *topology) {
    return steps_of(converge(feed(planned(12, admm_file("", topology)), 12)));
}

/* The same ring, with every link as weak as `weight`. */
static const char *weak_ring(size_t count, double weight) {
    const char *rows = "";
    for (size_t i = 0; i < count; i++) {
        const char *row = "";
        for (size_t j = 0; j < count; j++) {
            bool is_linked = (i + 1) % count == j || (j + 1) % count == i;
            row = test_format("%s%s%g", row, j ? ", " : "",
                              i == j ? 1 - 2 * weight : is_linked * weight);
        }
        rows = test_format("%s%s[%s]", rows, i ? ", " : "", row);
    }
    return test_format("'matrix': [%s]", rows);
}

Test(admm, fastest_weights_need_fewer_exchanges_than_poor_ones) {
    uint64_t fastest = steps_to_converge("'graph': 'ring', 'weights': 'fastest'");
    uint64_t poor = steps_to_converge(weak_ring(12, 0.03125));
    cr_log_info("steps: %" PRIu64 " under fastest weights, %" PRIu64 " under poor", fastest, poor);
    cr_assert_lt(2 * fastest, poor);
}

Test(admm, two_hundred_agents_reach_the_pooled_fit) {
    Cluster *cluster = converge(feed(planned(200, admm_file("", "'graph': 'expander'")), 150));
    cr_assert_eq(model_of(cluster, 199)->rows, (uint64_t)150 * ROWS);
}

/* The fleet file says nothing of where the rows lie. */
Test(admm, inputs_far_from_their_scales_take_no_more_steps) {
    static const char *const SCALES[] = {"'scale': 1", "'scale': 0.001", "'center': 1000"};
    uint64_t steps[COUNT_OF(SCALES)];
    for (size_t k = 0; k < COUNT_OF(SCALES); k++) {
        const char *file = test_format(
            "{'model': {'inputs': [{'name': 'x1', %s}, {'name': 'x2'}], 'targets': [{'name': 'y'}],"
            " 'features': {'count': 20, 'linear': true, 'lengthscale': 1e6}}, %s",
            SCALES[k], admm_file("", "") + 1);
        Cluster *cluster = planned(4, file);
        steps[k] = steps_of(converge(feed(cluster, 4)));
        cr_expect_lt(steps[k], 2 * steps[0]);
    }
}

/* Under so small a penalty, a direction that the made-up rows lacked would never converge. */
Test(admm, rare_levels_and_rows_with_no_level_hold_nothing_up) {
    Cluster *cluster =
        feed(planned(3, "{'model': {'inputs': [{'name': 'x1'}, {'name': 'x2',"
                        " 'levels': ['0', '1', '2'], 'unseen': 'zero'}],"
                        " 'targets': [{'name': 'y'}], 'features': {'kind': 'linear'}},"
                        " 'learning': {'method': 'admm', 'penalty': {'lambda': 1e-5}}}"),
             0);
    for (size_t i = 0; i < 3; i++) {
        Logged logged = {block_new(2, 1), .time_s = machine_now(cluster, i).wall_s};
        block_extend(&logged.rows, ROWS);
        for (size_t row = 0; row < ROWS; row++) {
            logged.rows.inputs[2 * row] = random_normal(&cluster->random);
            logged.rows.inputs[2 * row + 1] = (double)(row < 4             ? 7
                                                       : row == 4 + 50 * i ? 2
                                                                           : row % 2);
            logged.rows.targets[row] = (double)i * logged.rows.inputs[2 * row + 1];
        }
        machine_commit(cluster, i, logged);
    }
    cr_assert_lt(steps_of(converge(cluster)), 300);
}

/* With `arcs` of 1 every agent has the whole circle. */
static void feed_circle(Cluster *cluster, size_t machine, size_t arcs) {
    Logged logged = {block_new(2, 1), .time_s = machine_now(cluster, machine).wall_s};
    block_extend(&logged.rows, ROWS);
    for (size_t row = 0; row < ROWS; row++) {
        double angle =
            2 * M_PI * ((double)machine + random_uniform(&cluster->random)) / (double)arcs;
        double radius = 1 + random_normal(&cluster->random) / 100;
        logged.rows.inputs[2 * row] = radius * cos(angle);
        logged.rows.inputs[2 * row + 1] = radius * sin(angle);
        logged.rows.targets[row] = sin(3 * angle) + random_normal(&cluster->random);
    }
    block_append(&cluster->lives[cluster->machines[machine].life].rows, &logged.rows);
    machine_commit(cluster, machine, logged);
}

/* The inputs' means and covariances do not show that the rows lie on a circle. */
Test(admm, rows_that_hold_the_fit_far_less_than_the_metric_says_hold_nothing_up) {
    for (uint64_t seed = 0; seed < 60; seed++) {
        size_t count = 2 + seed % 5;
        int digits = 2 + (int)(seed / 2 % 2);
        const char *file = test_format(
            "{'model': {'inputs': [{'name': 'x1'}, {'name': 'x2'}], 'targets': [{'name': 'y'}],"
            " 'features': {'count': 22}}, 'learning': {'method': 'admm',"
            " 'penalty': {'lambda': 1e-%d}, 'tolerance': 1e-%d}}",
            2 + (int)(seed % 3), digits);
        Cluster *cluster = feed(test_own(cluster_new(seed, count, file), release_cluster), 0);
        for (size_t i = 0; i < count; i++) {
            feed_circle(cluster, i, seed % 2 ? count : 1);
        }
        cr_assert_lt(steps_of(converge(cluster)), 1000 * count, "seed %" PRIu64, seed);
        cr_assert_lt(oracle_distance(cluster, count), 1.5 * pow(10, -digits), "seed %" PRIu64,
                     seed);
    }
}

Test(admm, another_penalty_is_refused_by_name) {
    Cluster *cluster = planned(2, admm_file("", ""));
    cluster_configure(cluster, 1, 2, "{'learning': {'method': 'admm', 'penalty': {'lambda': 2}}}");
    run(feed(cluster, 1), 3000);
    ASSERT_CONTAINS(cluster_verdict(cluster).reason, "learning.penalty");
    cr_assert_eq(model_of(cluster, 1)->rows, 0);
}

/* A vector ends its frame, and these bytes are a NaN in either precision. */
static void plant_nan(Buffer *bytes) {
    Terms terms;
    if (cluster_first_body(bytes, &terms).size && bytes->data[bytes->size - 1] != 0) {
        memset(bytes->data + bytes->size - sizeof(double), 0xff, sizeof(double));
    }
}

Test(admm, a_nan_changes_nothing) {
    Cluster *cluster = planned(2, admm_file("", ""));
    cluster->faults.tamper = plant_nan;
    cluster_await(feed(cluster, 1));
    run(cluster, 3000);
    ASSERT_CONTAINS(cluster_verdict(cluster).reason, "not finite");
    cr_assert_eq(model_of(cluster, 1)->coefficients[2], 0);
    cr_assert_not(cluster_verdict(cluster).converged);
}
