/* Seeded schedules of faults. `SEED=n make test-sim FILTER='schedules/one'` replays one. */
#include "proto/base/memory.h"
#include "tests/sim/oracle.h"
#include "tests/support/harness.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(schedules, .timeout = 300);

#ifdef __SANITIZE_ADDRESS__
enum { SEEDS_OF_EACH_KIND = 50, ADMM_SEEDS = 200 };
#else
enum { SEEDS_OF_EACH_KIND = 500, ADMM_SEEDS = 1000 };
#endif

enum { STEPS = 60, HEAL_LIMIT_MS = 60000, BATCH = 2, RECURSION_ROUNDS = 120 };

/* A seed's remainder picks the kind. KIND_RECURSION is lockstep on rows that are all there at the
 * start, with no lost disk, no rebuild and at most one new topology: the case with one right
 * answer. */
typedef enum { KIND_EXACT, KIND_LIVE, KIND_LOCKSTEP, KIND_RECURSION, KIND_ADMM, KIND_COUNT } Kind;

static const char *const LEARNING[] = {
    "'method': 'exact', 'guard': false, 'publish': false, 'penalty': {'lambda': 0.5}",
    "'method': 'consensus', 'batch': 2, 'tolerance': 1e-4",
    "'method': 'consensus', 'schedule': 'lockstep', 'batch': 2, 'tolerance': 1e-4",
    "'method': 'consensus', 'schedule': 'lockstep', 'batch': 2, 'step': 0.005, 'tolerance': 1",
    ("'method': 'admm', 'penalty': {'lambda': 0.5}, 'max_silence_s': 1, "
     "'tolerance': 1e-3"),
};

static const char *random_graph(Random *random) {
    static const char *const GRAPHS[] = {"ring", "path", "star", "complete"};
    return test_format("{'graph': '%s'}", GRAPHS[random_below(random, COUNT_OF(GRAPHS))]);
}

static const char *random_file(Random *random, Kind kind) {
    return test_format("{'learning': {%s}, 'topology': %s}", LEARNING[kind], random_graph(random));
}

static void change_topology(Cluster *cluster, Kind kind, size_t machine) {
    const Agent *agent = cluster->machines[machine].agent;
    if (!agent) {
        return;
    }
    if (kind == KIND_RECURSION) {
        cluster_offer(cluster, machine, 2, cluster->count,
                      "{'edges': [['a0', 'a2'], ['a2', 'a1'],"
                      " ['a1', 'a3']]}");
    } else {
        /* Asking one agent only, as a coordinator with no state might, makes versions collide. */
        cluster_offer(cluster, machine, agent_topology(agent)->version + 1, cluster->count,
                      random_graph(&cluster->random));
    }
}

/* Only this agent is told, and those that are down must hear of it later. Under exact, other lags
 * make a version whose sums do not mix with the old one's. Some second models have every default.
 */
static void change_models(Cluster *cluster, Kind kind, size_t machine) {
    size_t dice = random_below(&cluster->random, 4);
    if (dice == 0) {
        change_remove(cluster, machine, "second");
    } else if (dice == 1) {
        change_publish(cluster, machine, "second",
                       kind == KIND_EXACT || kind == KIND_LIVE ? LEARNING[KIND_EXACT]
                                                               : "'penalty': {'lambda': 0.5}");
    } else {
        bool has_lags = kind == KIND_EXACT && dice == 2;
        change_publish(cluster, machine, DEFAULT_MODEL_NAME,
                       test_format("%s%s", LEARNING[kind], has_lags ? ", 'hac_lags': 2" : ""));
    }
}

static void misbehave(Cluster *cluster, Kind kind) {
    Random *random = &cluster->random;
    size_t machine = random_below(random, cluster->count);
    size_t dice = random_below(random, 100);
    if (dice < 31 && kind != KIND_RECURSION) {
        bool ends = kind == KIND_LOCKSTEP && random_below(random, 4) == 0;
        /* Under admm no agent's own fit, nor their mean, may pass for the pooled one. */
        double slope = kind == KIND_ADMM ? (double)machine : 1;
        machine_feed(cluster, machine, random_below(random, 9), slope, ends);
    } else if (dice < 35 && kind != KIND_RECURSION) {
        change_models(cluster, kind, machine);
    } else if (dice < 38 && kind != KIND_RECURSION) {
        change_rebuild(cluster, machine, random_below(random, 2));
    } else if (dice < 39 && kind != KIND_RECURSION) {
        change_reset(cluster, machine);
    } else if (dice < 45) {
        machine_retry(cluster, machine);
    } else if (dice < 65) {
        machine_start(cluster, machine);
    } else if (dice < 77) {
        machine_crash(cluster, machine);
        if (dice < 67 && kind != KIND_RECURSION) {
            machine_lose_disk(cluster, machine);
            cluster_configure(cluster, machine, cluster->count, random_file(random, kind));
        }
        if (random_below(random, 2)) {
            machine_start(cluster, machine);
        }
    } else if (dice < 90) {
        cluster->machines[machine].side = dice < 81;
    } else if (dice < 95) {
        cluster->machines[machine].clock_error_s = 1e5 * random_normal(random);
    } else {
        change_topology(cluster, kind, machine);
    }
}

static void heal(Cluster *cluster, Kind kind) {
    cluster->faults = (Faults){.max_delay_ms = 4};
    for (size_t i = 0; i < cluster->count; i++) {
        cluster->machines[i].side = 0;
        machine_start(cluster, i);
    }
    cluster_run(cluster, 2000);
    for (size_t i = 0; kind == KIND_LOCKSTEP && i < cluster->count; i++) {
        machine_feed(cluster, i, 0, 1, true);
    }
}

typedef struct {
    const char *failure; /* or empty text */
    uint64_t rebuilds;
    uint64_t resets;
    double worst_verdict;
} Played;

static Played play(uint64_t seed, bool ignores_keys) {
    Kind kind = (Kind)(seed % KIND_COUNT);
    Random random = random_new(seed, 1);
    size_t count = kind == KIND_RECURSION ? 4 : 2 + random_below(&random, 5);
    Cluster *cluster = cluster_new(seed, count, random_file(&random, kind));
    for (size_t i = 0; i < count; i++) {
        machine_start(cluster, i);
    }
    cluster_run(cluster, 10);
    for (size_t i = 0; kind == KIND_RECURSION && i < count; i++) {
        machine_feed(cluster, i, (size_t)RECURSION_ROUNDS * BATCH, 1, false);
    }
    cluster->faults = (Faults){
        .loss = 0.2 * random_uniform(&random) * random_uniform(&random),
        .repeats = 0.2 * random_uniform(&random),
        .failed_saves = 0.3 * random_uniform(&random),
        .max_delay_ms = UINT64_C(1) << random_below(&random, 11),
        .ignores_keys = ignores_keys,
    };
    for (size_t step = 0; step < STEPS; step++) {
        misbehave(cluster, kind);
        cluster_run(cluster, random_below(&random, UINT64_C(1) << random_below(&random, 11)));
        if (kind == KIND_ADMM && !oracle_check_verdict(cluster).converged && seed % 2) {
            cluster_await(cluster);
        }
    }
    heal(cluster, kind);
    if (cluster_converge(cluster, HEAL_LIMIT_MS) && kind == KIND_RECURSION) {
        oracle_check_recursion(cluster, RECURSION_ROUNDS);
    } else if (!cluster->failure[0]) {
        oracle_check_rest(cluster);
    }
    Played played = {test_format("%s", cluster->failure), cluster->rebuilds, cluster->resets,
                     cluster->worst_verdict};
    cluster_free(cluster);
    return played;
}

static void play_all(Kind kind) {
    uint64_t rebuilds = 0;
    uint64_t resets = 0;
    uint64_t seeds = kind == KIND_ADMM ? ADMM_SEEDS : SEEDS_OF_EACH_KIND;
    double worst_verdict = 0;
    for (uint64_t seed = kind; seed < seeds * KIND_COUNT; seed += KIND_COUNT) {
        Played played = play(seed, false);
        cr_expect_str_empty(played.failure, "SEED=%" PRIu64 " %s", seed, played.failure);
        rebuilds += played.rebuilds;
        resets += played.resets;
        worst_verdict = fmax(worst_verdict, played.worst_verdict);
    }
    cr_log_info("%" PRIu64 " rebuilds, %" PRIu64 " resets, converged within %.2f tolerances",
                rebuilds, resets, worst_verdict);
    cr_expect(kind == KIND_RECURSION || size_min(rebuilds, resets) > SEEDS_OF_EACH_KIND / 10);
}

Test(schedules, exact_agents_end_with_the_pooled_fit) {
    play_all(KIND_EXACT);
}

Test(schedules, admm_agents_end_at_the_pooled_fit_and_never_claim_it_early) {
    play_all(KIND_ADMM);
}

Test(schedules, live_agents_end_in_agreement) {
    play_all(KIND_LIVE);
}

Test(schedules, lockstep_agents_end_in_agreement) {
    play_all(KIND_LOCKSTEP);
}

Test(schedules, lockstep_computes_the_recursion) {
    play_all(KIND_RECURSION);
}

/* Bursts of large records, which exact learns two at a time and live in whole batches. Returns how
 * many crashes fell between the start and the end of such a pair. */
static uint64_t play_replay(uint64_t seed, const char *learning) {
    Cluster *cluster = cluster_new(seed, 2, test_format("{'learning': {%s}}", learning));
    Random *random = &cluster->random;
    heal(cluster, KIND_EXACT);
    machine_feed(cluster, 0, 9000, 1, false); /* the pilot of a young accumulator forbids pairs */
    cluster->faults = (Faults){.failed_saves = 0.3, .max_delay_ms = 400};
    for (size_t step = 0; step < 8; step++) {
        for (size_t records = 1 + random_below(random, 3); records > 0; records--) {
            machine_feed(cluster, 0, 512 + random_below(random, 100), 1, false);
        }
        cluster_run(cluster, random_below(random, 1500));
        if (random_below(random, 2)) {
            machine_crash(cluster, 0);
            machine_start(cluster, 0);
        }
    }
    heal(cluster, KIND_EXACT);
    if (cluster_converge(cluster, HEAL_LIMIT_MS)) {
        oracle_check_rest(cluster);
    }
    cr_expect_str_empty(cluster->failure, "seed %" PRIu64 ", %s: %s", seed, learning,
                        cluster->failure);
    uint64_t crashes = cluster->machines[0].crashes_side_by_side;
    cluster_free(cluster);
    return crashes;
}

Test(schedules, replays_count_each_row_once_through_crashes) {
    uint64_t crashes_side_by_side = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        crashes_side_by_side += play_replay(seed, "'penalty': {'lambda': 0.5}, 'hac_lags': 30");
        play_replay(seed, "'penalty': {'lambda': 0.5}, 'min_new_rows': 512");
        play_replay(seed, "'method': 'consensus', 'batch': 7, 'tolerance': 1e-4");
    }
    cr_assert_gt(crashes_side_by_side, 0);
}

Test(schedules, a_planted_double_count_is_caught) {
    ASSERT_CONTAINS(play(KIND_EXACT, true).failure, "which acknowledged");
    ASSERT_CONTAINS(play(KIND_LIVE, true).failure, "has not learned each of its rows once");
    /* In some schedules no request is retried, or its rows are wiped. */
    size_t caught = 0;
    for (uint64_t i = 0; i < 10; i++) {
        caught += strstr(play(KIND_ADMM + i * KIND_COUNT, true).failure, "pooled fit") != NULL;
    }
    cr_assert_geq(caught, 5);
}

Test(schedules, one) {
    const char *seed = getenv("SEED");
    const char *failure = play(strtoull(seed ? seed : "2000", NULL, 10), false).failure;
    cr_assert_str_empty(failure, "%s", failure);
}
