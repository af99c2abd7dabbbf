/* What links cost while little happens, and that a slow pace delays no news and no watcher. */
#include "proto/base/memory.h"
#include "tests/sim/oracle.h"
#include "tests/support/harness.h"

TestSuite(quiet, .timeout = 300);

enum { SECOND_MS = 1000, MINUTE_MS = 60000, DAY_MINUTES = 1440 };
/* Of framing, a TLS record, a packet's headers, and those of its acknowledgement. */
enum { OVERHEAD_BYTES = 8 + 29 + 2 * 66 };

static void release_cluster(void *cluster) {
    cluster_free(cluster);
}

static void run(Cluster *cluster, uint64_t duration_ms) {
    cluster_run(cluster, duration_ms);
    cr_assert_str_empty(cluster->failure, "%s", cluster->failure);
}

/* It has converged, and was then left alone. */
static Cluster *calm(size_t count, size_t rows, const char *overrides) {
    Cluster *cluster = test_own(cluster_new(1, count, overrides), release_cluster);
    for (size_t i = 0; i < count; i++) {
        machine_start(cluster, i);
    }
    run(cluster, SECOND_MS);
    for (size_t i = 0; i < count; i++) {
        cr_assert(machine_feed(cluster, i, rows, 1, false));
    }
    cr_assert(cluster_converge(cluster, UINT64_C(10) * MINUTE_MS), "%s", cluster->failure);
    run(cluster, UINT64_C(5) * MINUTE_MS);
    return cluster;
}

static PeerState link_of_a0(const Cluster *cluster) {
    AgentReport report = agent_report(cluster->machines[0].agent, NULL);
    PeerState state = report.peers[0].state;
    report_free(&report);
    return state;
}

Test(quiet, news_leaves_a_calm_fleet_at_once) {
    Cluster *cluster = calm(4, 40, "{'learning': {'method': 'exact', 'penalty': {'lambda': 1}}}");
    machine_feed(cluster, 0, 40, 1, false);
    run(cluster, SECOND_MS);
    cr_assert_eq(machine_estimate(cluster, 2)->rows, UINT64_C(200));
}

Test(quiet, a_dead_neighbour_is_seen_within_a_heartbeat_or_at_once_by_a_watcher) {
    for (int is_watched = 0; is_watched < 2; is_watched++) {
        Cluster *cluster = calm(2, 40, "{}");
        Machine *a0 = &cluster->machines[0];
        for (uint64_t frames = a0->frames_sent; a0->frames_sent < frames + 2;) {
            run(cluster, SECOND_MS);
        }
        machine_crash(cluster, 1);
        if (is_watched) {
            agent_note_watcher(a0->agent);
        }
        run(cluster, UINT64_C(5) * SECOND_MS);
        cr_assert_eq(link_of_a0(cluster), is_watched ? PEER_DOWN : PEER_UP);
        run(cluster, MINUTE_MS);
        cr_assert_eq(link_of_a0(cluster), PEER_DOWN);

        run(cluster, UINT64_C(5) * MINUTE_MS);
        uint64_t frames = a0->frames_sent;
        run(cluster, UINT64_C(10) * MINUTE_MS);
        cr_assert_leq(a0->frames_sent - frames, UINT64_C(11));
        machine_start(cluster, 1);
        run(cluster, UINT64_C(2) * SECOND_MS);
        cr_assert_eq(link_of_a0(cluster), PEER_UP);
    }
}

/* Of what a0 sends in six hours, in which the slope keeps changing. */
static uint64_t bytes_for_news(Cluster *cluster) {
    Machine *a0 = &cluster->machines[0];
    a0->bytes_sent = a0->frames_sent = 0;
    for (size_t turn = 0; turn < 72; turn++) {
        machine_feed(cluster, turn % 3, 10, 1 + (double)turn, false);
        run(cluster, UINT64_C(5) * MINUTE_MS);
    }
    return a0->bytes_sent + OVERHEAD_BYTES * a0->frames_sent;
}

Test(quiet, a_ration_bounds_news_but_holds_up_neither_a_wait_nor_a_bulk_of_rows) {
    static const char file[] =
        "{'learning': {'method': 'admm', 'penalty': {'lambda': 1}, 'tick_ms': 1000},"
        " 'gossip': {'heartbeat_ms': 86400000, 'news_bytes_per_day': %d}}";
    cr_assert_gt(bytes_for_news(calm(3, 1000, test_format(file, 0))), UINT64_C(100000));
    Cluster *cluster = calm(3, 1000, test_format(file, 100000));
    uint64_t bytes = bytes_for_news(cluster);
    /* A quarter of a day's, and what was saved up. */
    cr_assert(bytes > 10000 && bytes < 37500, "%u", (unsigned)bytes);
    cr_assert(cluster_converge(cluster, MINUTE_MS), "%s", cluster->failure);

    run(cluster, UINT64_C(5) * MINUTE_MS);
    machine_feed(cluster, 0, 10000, -1, false);
    run(cluster, UINT64_C(5) * MINUTE_MS);
    cr_assert_float_eq(machine_estimate(cluster, 1)->coefficients[1],
                       machine_estimate(cluster, 0)->coefficients[1], 0.1);
    cr_assert_geq(machine_estimate(cluster, 1)->rows, UINT64_C(13000));
}

/* Half of the 10 MB is left for the coordinator's polls, which are not simulated. */
Test(quiet, a_day_of_a_row_a_minute_costs_under_five_megabytes) {
    enum { AGENTS = 12 };
    Cluster *cluster =
        calm(AGENTS, 10000,
             "{'learning': {'method': 'admm', 'penalty': {'lambda': 1}, 'tick_ms': 5000}}");
    for (size_t i = 0; i < AGENTS; i++) {
        cluster->machines[i].bytes_sent = cluster->machines[i].frames_sent = 0;
    }
    for (size_t turn = 0; turn < (size_t)DAY_MINUTES * AGENTS; turn++) {
        machine_feed(cluster, turn % AGENTS, 1, 1, false);
        run(cluster, MINUTE_MS / AGENTS);
    }
    uint64_t most = 0;
    for (const Machine *machine = cluster->machines; machine < cluster->machines + AGENTS;
         machine++) {
        most = u64_max(most, machine->bytes_sent + OVERHEAD_BYTES * machine->frames_sent);
    }
    cr_log_info("the busiest agent sent %.2f MB", (double)most / 1e6);
    cr_assert_lt(most, UINT64_C(5000000), "%.2f MB", (double)most / 1e6);
    cr_assert(cluster_converge(cluster, UINT64_C(10) * MINUTE_MS), "%s", cluster->failure);
}
