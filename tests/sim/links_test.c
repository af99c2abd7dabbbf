/* What docs/devices.md promises of links and disks, one scenario each. */
#include "proto/base/memory.h"
#include "proto/rows/formats/gunzip.h"
#include "tests/sim/oracle.h"
#include "tests/support/harness.h"

#include <inttypes.h>

TestSuite(links, .timeout = 300);

static const uint64_t MINUTE_MS = 60000;
static const uint64_t HOUR_MS = 3600000;

#define FEATURES(count)                                                                 \
    "'model': {'inputs': [{'name': 'x1'}, {'name': 'x2'}], 'targets': [{'name': 'y'}]," \
    " 'features': {'count': " #count "}}"
#define RULE(more)                                                                            \
    "'learning': {'penalty': {'lambda': 0.5}, 'tick_ms': 1000, " more "'publish': {'growth':" \
    " 0.01, 'max_age_s': 600}}"

static const char *const LEARNERS[] = {
    "'penalty': {'lambda': 0.5}",
    "'method': 'admm', 'penalty': {'lambda': 0.5}, 'tolerance': 1e-4",
    "'method': 'consensus', 'batch': 2, 'tolerance': 1e-4",
    "'method': 'consensus', 'schedule': 'lockstep', 'batch': 2, 'tolerance': 1e-4",
};

static void release_cluster(void *cluster) {
    cluster_free(cluster);
}

static void run(Cluster *cluster, uint64_t duration_ms) {
    cluster_run(cluster, duration_ms);
    cr_assert_str_empty(cluster->failure, "%s", cluster->failure);
}

static Cluster *started(Cluster *cluster, size_t rows) {
    for (size_t i = 0; i < cluster->count; i++) {
        machine_start(cluster, i);
    }
    run(cluster, 50);
    for (size_t i = 0; i < cluster->count; i++) {
        cr_assert(machine_feed(cluster, i, rows, 1, false));
    }
    return test_own(cluster, release_cluster);
}

static Cluster *converged(size_t count, size_t rows, const char *overrides) {
    Cluster *cluster = started(cluster_new(1, count, overrides), rows);
    cr_assert(cluster_converge(cluster, MINUTE_MS), "%s", cluster->failure);
    return cluster;
}

static uint64_t model_rows(const Cluster *cluster, size_t machine) {
    return machine_estimate(cluster, machine)->rows;
}

/* Returns the rows in the model of a1. */
static uint64_t feed_a0(Cluster *cluster, size_t rows) {
    cr_assert(machine_feed(cluster, 0, rows, 1, false));
    run(cluster, 5000);
    return model_rows(cluster, 1);
}

static void flush_a0(Cluster *cluster, uint64_t id) {
    agent_flush(cluster->machines[0].agent, id, machine_now(cluster, 0));
    machine_settle(cluster, 0);
    run(cluster, 5000);
}

static void restart(Cluster *cluster, size_t machine) {
    machine_crash(cluster, machine);
    machine_start(cluster, machine);
}

Test(links, a_summary_is_published_once_it_has_grown_or_aged) {
    Cluster *cluster = converged(2, 1000, "{" RULE("") "}");
    cr_assert_eq(feed_a0(cluster, 9), 2000);
    cr_assert_eq(feed_a0(cluster, 1), 2010);
    cr_assert_eq(feed_a0(cluster, 1), 2010);
    run(cluster, 9 * MINUTE_MS);
    cr_assert_eq(model_rows(cluster, 1), 2010);
    run(cluster, MINUTE_MS);
    cr_assert_eq(model_rows(cluster, 1), 2011);
}

Test(links, surprising_rows_are_published_early_within_their_budget) {
    Cluster *cluster =
        converged(2, 1000,
                  "{'learning': {'penalty': {'lambda': 0.5},"
                  " 'publish': {'growth': 0.5, 'max_age_s': 86400, 'early_per_day': 3}}}");
    cr_assert_eq(feed_a0(cluster, 100), 2000);
    cr_assert_eq(feed_a0(cluster, 5), 2000);
    machine_feed(cluster, 0, 5, 3, false);
    cr_assert_eq(feed_a0(cluster, 0), 2110);
    machine_feed(cluster, 0, 5, -9, false);
    cr_assert_eq(feed_a0(cluster, 0), 2110);
}

Test(links, a_wait_flushes_only_the_rows_from_before_it) {
    Cluster *cluster = converged(2, 1000, "{" RULE("") "}");
    feed_a0(cluster, 2);
    flush_a0(cluster, 7);
    cr_assert_eq(feed_a0(cluster, 1), 2002);
    flush_a0(cluster, 7);
    cr_assert_eq(model_rows(cluster, 1), 2002);
    flush_a0(cluster, 8);
    cr_assert_eq(model_rows(cluster, 1), 2003);
}

Test(links, neither_age_nor_a_wait_overrides_min_new_rows) {
    Cluster *cluster = converged(2, 1000, "{" RULE("'min_new_rows': 50, ") "}");
    feed_a0(cluster, 49);
    flush_a0(cluster, 7);
    run(cluster, 11 * MINUTE_MS);
    cr_assert_eq(model_rows(cluster, 1), 2000);
    cr_assert_eq(feed_a0(cluster, 1), 2050);
}

Test(links, snapshots_keep_to_their_budget_and_a_crash_loses_nothing) {
    Cluster *cluster =
        converged(2, 1000, "{" RULE("") ", 'storage': {'snapshot_bytes_per_day': 1}}");
    run(cluster, MINUTE_MS);
    uint64_t saves = cluster->machines[0].saves;
    for (size_t i = 0; i < 25; i++) {
        machine_feed(cluster, 1, 1, 1, false);
        feed_a0(cluster, 1);
    }
    cr_assert_eq(cluster->machines[0].saves, saves);
    restart(cluster, 0);
    run(cluster, 5000);
    cr_assert_geq(model_rows(cluster, 0), 1021 + 1021);
    cr_assert_eq(model_rows(cluster, 0), model_rows(cluster, 1));
    flush_a0(cluster, 7);
    cr_assert_eq(model_rows(cluster, 1), 1025 + 1021);
}

Test(links, a_slow_replay_brings_a_snapshot_beyond_the_budget) {
    Cluster *cluster =
        converged(1, 10, "{" FEATURES(500) ", 'storage': {'snapshot_bytes_per_day': 1}}");
    run(cluster, 3000);
    uint64_t saves = cluster->machines[0].saves;
    for (uint64_t i = 0; i < 2; i++) {
        machine_feed(cluster, 0, 4100, 1, false);
        run(cluster, 3000);
        cr_assert_eq(cluster->machines[0].saves, saves + i);
    }
}

/* a0 hears of the last rows of a2 only after a2 has been retired. */
Test(links, a_retired_agents_summary_is_saved_at_once) {
    Cluster *cluster =
        converged(3, 100, "{" RULE("") ", 'storage': {'snapshot_bytes_per_day': 1}}");
    run(cluster, 3000);
    cluster->machines[0].side = 1;
    machine_feed(cluster, 2, 100, 1, false);
    run(cluster, 3000);
    machine_crash(cluster, 2);
    cr_assert(cluster_offer(cluster, 0, 2, 2, "{}"));
    run(cluster, 3000);
    cluster->machines[0].side = 0;
    run(cluster, 5000);
    machine_crash(cluster, 1);
    restart(cluster, 0);
    cr_assert_eq(model_rows(cluster, 0), 400);
}

static void misbehave(Cluster *cluster) {
    size_t machine = random_below(&cluster->random, cluster->count);
    size_t dice = random_below(&cluster->random, 10);
    if (dice < 5) {
        machine_feed(cluster, machine, 8, 1, false);
    } else if (dice < 7) {
        restart(cluster, machine);
    } else {
        cluster->machines[machine].side = dice == 7;
    }
    cluster_run(cluster, random_below(&cluster->random, 2000));
}

/* Every eighth model is wide enough for exact's summaries to travel in pieces. */
static void play_behind_nat(uint64_t seed, const char *learning) {
    const char *model = seed % 8 ? "" : ", " FEATURES(96);
    Cluster *cluster = cluster_new(
        seed, 4,
        test_format("{'learning': {%s}, 'topology': {'graph': 'star'}%s}", learning, model));
    for (size_t i = 0; i < cluster->count; i++) {
        cluster->machines[i].is_hidden = seed % 3 ? i > 0 : i == 0;
    }
    started(cluster, 8);
    cluster->faults = (Faults){.loss = 0.1, .repeats = 0.1, .max_delay_ms = 200};
    for (size_t step = 0; step < 30; step++) {
        misbehave(cluster);
    }
    cluster->faults = (Faults){.max_delay_ms = 4};
    for (size_t i = 0; i < cluster->count; i++) {
        cluster->machines[i].side = 0;
        machine_feed(cluster, i, 0, 1, true);
    }
    if (cluster_converge(cluster, MINUTE_MS) && !*model) {
        oracle_check_rest(cluster);
    }
    cr_expect_str_empty(cluster->failure, "seed %" PRIu64 ", %s: %s", seed, learning,
                        cluster->failure);
}

Test(links, every_learner_converges_when_only_one_end_can_dial) {
    for (uint64_t seed = 0; seed < 24; seed++) {
        for (size_t i = 0; i < COUNT_OF(LEARNERS); i++) {
            play_behind_nat(seed, LEARNERS[i]);
        }
    }
}

Test(links, a_newcomer_that_nobody_can_dial_may_start_before_it_is_published) {
    for (size_t k = 0; k < 2 * COUNT_OF(LEARNERS); k++) {
        const char *file =
            test_format("{'learning': {%s}, 'topology': {'graph': 'star'}}", LEARNERS[k / 2]);
        Cluster *cluster = test_own(cluster_new(1, 3, file), release_cluster);
        for (size_t i = 0; i < 2; i++) {
            cluster_configure(cluster, i, 2, file);
            machine_start(cluster, i);
        }
        run(cluster, 2000);
        cluster->machines[2].is_hidden = true;
        machine_start(cluster, 2);
        run(cluster, 5000);
        if (k % 2) {
            restart(cluster, 2);
        }
        cr_assert(cluster_offer(cluster, 0, 2, 3, "{'graph': 'star'}"));
        run(cluster, 5000);
        for (size_t i = 0; i < 3; i++) {
            cr_assert(machine_feed(cluster, i, 8, 1, true));
        }
        cr_assert(cluster_converge(cluster, MINUTE_MS), "%s: %s", file, cluster->failure);
    }
}

Test(links, a_transfer_resumes_on_a_link_that_never_lasts_long_enough) {
    enum { SUMMARY_BYTES = 8 * 257 * 258 / 2 };
    Cluster *cluster = cluster_new(1, 2, "{" FEATURES(256) ", 'gossip': {'timeout_ms': 15000}}");
    cluster->faults.bytes_per_ms = 2.5; /* 106 s for a summary */
    started(cluster, 300);
    for (size_t cuts = 0; cuts < 10 && model_rows(cluster, 0) + model_rows(cluster, 1) < 1200;
         cuts++) {
        run(cluster, 50000);
        cluster->machines[0].side = 1;
        run(cluster, 40000);
        cluster->machines[0].side = 0;
    }
    for (size_t i = 0; i < 2; i++) {
        cr_assert_eq(model_rows(cluster, i), 600);
        cr_assert_lt(cluster->machines[i].bytes_sent, 3 * SUMMARY_BYTES / 2);
    }
}

/* The ids of the agents that report to a0, each once, in the order of the machines. */
static const char *gather(Cluster *cluster, const char *const *ids, size_t count) {
    Agent *agent = cluster->machines[0].agent;
    uint64_t inquiry = agent_inquire(agent, ids, count, 0, machine_now(cluster, 0));
    machine_settle(cluster, 0);
    Slice packed;
    for (uint64_t ms = 0; agent_inquiry_state(agent, inquiry, &packed) == INQUIRY_OPEN; ms += 100) {
        cr_assert_lt(ms, MINUTE_MS);
        run(cluster, 100);
    }
    Buffer lines = {0};
    buffer_append_text(&lines, "\n");
    Error error;
    cr_assert(gunzip(packed, SIZE_MAX, &lines, &error), "%s", error.message);
    const char *found = "";
    for (size_t i = 0; i < cluster->count; i++) {
        const char *opening = test_format("\n{\"id\":\"a%zu\"", i);
        for (const char *at = lines.data; (at = strstr(at, opening)); at++) {
            found = test_format("%sa%zu", found, i);
        }
    }
    buffer_free(&lines);
    return found;
}

Test(links, reports_come_round_a_dead_agent_and_only_from_those_named) {
    static const char *const OTHERS[] = {"a1", "a2", "a3", "a4", "a5"};
    Cluster *cluster = converged(6, 10, "{'gossip': {'heartbeat_ms': 600000, 'timeout_ms': 500}}");
    cr_assert_str_eq(gather(cluster, OTHERS, 5), "a0a1a2a3a4a5");
    cr_assert_str_eq(gather(cluster, OTHERS, 2), "a0a1a2");
    machine_crash(cluster, 1);
    cr_assert_str_eq(gather(cluster, OTHERS, 5), "a0a2a3a4a5");
}

Test(links, rare_heartbeats_delay_neither_news_nor_a_return) {
    Cluster *cluster = converged(2, 10, "{'gossip': {'heartbeat_ms': 600000, 'timeout_ms': 500}}");
    run(cluster, 5000);
    uint64_t frames = cluster->machines[0].frames_sent;
    run(cluster, HOUR_MS);
    cr_assert_eq(cluster->machines[0].frames_sent - frames, UINT64_C(2) * 6);
    cr_assert_eq(feed_a0(cluster, 1), 21);
    machine_crash(cluster, 1);
    machine_feed(cluster, 0, 1, 1, false);
    run(cluster, HOUR_MS);
    machine_start(cluster, 1);
    run(cluster, 1000);
    cr_assert_eq(model_rows(cluster, 1), 22);
}

/* Returns the rows that a1 has, so long after a partition of seven minutes has healed. */
static uint64_t rows_after_an_outage(bool is_awaited, uint64_t after_ms) {
    Cluster *cluster = converged(2, 10, "{'gossip': {'heartbeat_ms': 900000, 'timeout_ms': 500}}");
    cluster->machines[1].side = 1;
    feed_a0(cluster, 1);
    run(cluster, 7 * MINUTE_MS);
    cluster->machines[1].side = 0;
    if (is_awaited) {
        flush_a0(cluster, 7);
    }
    run(cluster, after_ms);
    return model_rows(cluster, 1);
}

Test(links, a_link_returns_within_a_quarter_of_its_outage_or_at_once_for_a_wait) {
    cr_assert_eq(rows_after_an_outage(false, 5000), 20);
    cr_assert_eq(rows_after_an_outage(true, 0), 21);
    cr_assert_eq(rows_after_an_outage(false, 2 * MINUTE_MS), 21);
}
