/* An agent whose state is put back from a copy, while the fleet holds more of it. */
#include "tests/sim/oracle.h"
#include "tests/support/harness.h"

#include <string.h>

TestSuite(restore, .timeout = 300);

enum { LIMIT_MS = 30000, ROWS = 40 };

static void settle(Cluster *cluster) {
    cluster_run(cluster, 5000);
    cr_assert(cluster_converge(cluster, LIMIT_MS), "%s", cluster->failure);
}

static Cluster *fed_cluster(uint64_t seed, const char *overrides) {
    Cluster *cluster = cluster_new(seed, 3, overrides);
    for (size_t i = 0; i < cluster->count; i++) {
        machine_start(cluster, i);
        cluster_run(cluster, 50);
        cr_assert(machine_feed(cluster, i, ROWS, 1, false));
    }
    settle(cluster);
    return cluster;
}

/* Gives a0 a second record, and then the disk that it had before. Returns the rows that it loses.
 */
static RowBlock lose_a_record(Cluster *cluster, double slope, bool rebuilds) {
    Machine *machine = &cluster->machines[0];
    Buffer backup = {0};
    buffer_append(&backup, machine->snapshot.data, machine->snapshot.size);
    uint64_t covered = machine->covered;
    size_t life = machine->life;
    machine_feed(cluster, 0, ROWS, slope, false);
    if (rebuilds) {
        change_rebuild(cluster, 0, false);
    }
    settle(cluster);

    machine_crash(cluster, 0);
    buffer_free(&machine->snapshot);
    machine->snapshot = backup;
    machine->covered = covered;
    cluster->lives[machine->life].incarnation *= !rebuilds;
    machine->life = life;
    cluster->faults.has_two_contents = true;
    RowBlock lost = block_new(2, 1);
    block_append(&lost, &machine->log[machine->log_count - 1].rows);
    disk_drop_last_record(machine);
    return lost;
}

/* a0 takes new rows first: at once, or for a while with no peer in reach. */
static void resume(Cluster *cluster, size_t new_rows, bool is_cut_off) {
    cluster->machines[0].side = is_cut_off;
    machine_start(cluster, 0);
    machine_feed(cluster, 0, new_rows, 1, false);
    cluster_run(cluster, 1000);
    cluster->machines[0].side = 0;
    cluster_run(cluster, 5000);
    cluster->faults.loss = 0;
    settle(cluster);
}

static void finish(Cluster *cluster, const char *notice) {
    oracle_check_rest(cluster);
    cr_assert_str_empty(cluster->failure, "%s", cluster->failure);
    ASSERT_CONTAINS(buffer_slice(&cluster->machines[0].notices).data, notice);
    cluster_free(cluster);
}

/* With no new rows, fewer than it lost, as many, and more. */
Test(restore, rows_that_only_the_fleet_has_stay_in_the_model) {
    for (size_t trial = 0; trial < 32; trial++) {
        Cluster *cluster = fed_cluster(trial, "{}");
        RowBlock lost = lose_a_record(cluster, 5, false);
        size_t new_rows = trial % 4 * ROWS / 2;
        cluster->faults.loss = trial < 8 ? 0 : 0.2;
        resume(cluster, new_rows, trial / 4 % 2);

        AgentReport report = agent_report(cluster->machines[1].agent, NULL);
        cr_assert_eq(report.model_rows, (uint64_t)4 * ROWS + new_rows, "trial %zu", trial);
        const Origin *origin = report.origins;
        while (strcmp(origin->id, "a0") != 0 ||
               origin->incarnation == cluster->lives[cluster->machines[0].life].incarnation) {
            origin++;
        }
        size_t salvaged = cluster_add_life(cluster, origin->incarnation, 0);
        block_append(&cluster->lives[salvaged].rows, &lost);
        block_free(&lost);
        report_free(&report);
        finish(cluster, "holds 40 rows of this agent that its state lacks");
    }
}

Test(restore, a_copy_from_before_a_rebuild_replaces_the_summary_and_says_so) {
    for (size_t trial = 0; trial < 8; trial++) {
        Cluster *cluster = fed_cluster(trial, "{}");
        RowBlock lost = lose_a_record(cluster, 50, true);
        block_free(&lost);
        resume(cluster, trial % 4 * ROWS / 2, trial / 4);
        finish(cluster, "the state's replaces it");
    }
}

Test(restore, rows_that_cannot_be_kept_are_named) {
    Cluster *cluster = fed_cluster(1, "{'learning': {'half_life': {'rows': 1000}}}");
    RowBlock lost = lose_a_record(cluster, 5, false);
    block_free(&lost);
    resume(cluster, (size_t)2 * ROWS, true);
    cr_expect_eq(machine_estimate(cluster, 1)->rows, (uint64_t)5 * ROWS);
    ASSERT_CONTAINS(cluster->machines[0].notices.data, "they leave the model, so send them again");
    cluster_free(cluster);
}
