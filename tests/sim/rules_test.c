/* One scenario for each rule of docs/protocol.md. */
#include "daemon/agent/state.h"
#include "daemon/learner/exact/exact.h"
#include "daemon/mesh/state.h"
#include "proto/wire/frame.h"
#include "tests/sim/oracle.h"
#include "tests/support/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(rules, .timeout = 300);

enum { LIMIT_MS = 30000, ROWS = 40 };

#define LIVE "'learning': {'method': 'consensus', 'tolerance': 1e-6}"
#define LOCKSTEP "'learning': {'method': 'consensus', 'schedule': 'lockstep', 'tolerance': 1e-6}"
#define MODEL(features)                                                                 \
    "'model': {'inputs': [{'name': 'x1'}, {'name': 'x2'}], 'targets': [{'name': 'y'}]," \
    " 'features': {" features "}}"

static void release_cluster(void *cluster) {
    cluster_free(cluster);
}

static Cluster *planned(size_t count, const char *overrides) {
    return test_own(cluster_new(1, count, overrides), release_cluster);
}

static void run(Cluster *cluster, uint64_t duration_ms) {
    cluster_run(cluster, duration_ms);
    cr_assert_str_empty(cluster->failure, "%s", cluster->failure);
}

static void converge(Cluster *cluster) {
    cr_assert(cluster_converge(cluster, LIMIT_MS), "%s", cluster->failure);
}

static Cluster *start_and_feed(Cluster *cluster, size_t rows) {
    for (size_t i = 0; i < cluster->count; i++) {
        machine_start(cluster, i);
    }
    run(cluster, 50);
    for (size_t i = 0; i < cluster->count; i++) {
        cr_assert(machine_feed(cluster, i, rows, 1, false));
    }
    return cluster;
}

static Cluster *converged(size_t count, const char *overrides) {
    Cluster *cluster = start_and_feed(planned(count, overrides), ROWS);
    converge(cluster);
    return cluster;
}

static const Estimate *model_of(const Cluster *cluster, size_t machine) {
    return machine_estimate(cluster, machine);
}

static const cJSON *status_of(const Cluster *cluster, size_t machine) {
    Error error;
    return test_own_json(agent_status(cluster->machines[machine].agent, NULL, &error));
}

static void assert_held_up_by(Cluster *cluster, const char *cause) {
    Verdict verdict = cluster_verdict(cluster);
    cr_assert_not(verdict.converged);
    ASSERT_CONTAINS(verdict.reason, cause);
}

static void restart(Cluster *cluster, size_t machine) {
    machine_crash(cluster, machine);
    machine_start(cluster, machine);
}

Test(rules, a_key_outlives_its_log_record_for_the_window) {
    Cluster *cluster = converged(1, "{}");
    run(cluster, 5000);
    cr_assert_eq(cluster->machines[0].covered, 1);
    restart(cluster, 0);
    uint64_t hash = 0;
    Slice answer;
    for (size_t i = 1; i < 4096; i++) {
        machine_feed(cluster, 0, 0, 1, false);
    }
    cr_assert(agent_find_answer(cluster->machines[0].agent, slice_of("0"), &hash, &answer));
    cr_assert(slice_equal(answer, slice_of("accepted")));
    machine_feed(cluster, 0, 0, 1, false);
    cr_assert_not(agent_find_answer(cluster->machines[0].agent, slice_of("0"), &hash, &answer));
}

Test(rules, a_lost_disk_loses_only_rows_not_yet_gossiped) {
    Cluster *cluster = converged(3, "{}");
    machine_feed(cluster, 0, 7, 1, false);
    machine_crash(cluster, 0);
    machine_lose_disk(cluster, 0);
    start_and_feed(cluster, 1);
    converge(cluster);
    cr_assert_eq(model_of(cluster, 0)->rows, 3 * ROWS + 3);
}

static void fill_with_empty_origins(Cluster *cluster, bool are_forgotten) {
    Learner *learner = (Learner *)machine_learner(cluster, 0);
    SummarySet *summaries = &((Exact *)learner->learning)->summaries;
    const Origins *set = are_forgotten ? &learner->forgotten : &summaries->origins;
    for (Origin origin = {.id = "old"}; set->count < MAX_ORIGINS; origin.incarnation++) {
        if (are_forgotten) {
            origins_put(&learner->forgotten, &origin);
        } else {
            summary_set_put(summaries, &origin, NULL, 0);
        }
    }
    exact_note_change(learner);
}

Test(rules, what_exceeds_the_limit_on_origins_is_named) {
    Cluster *cluster = converged(2, "{}");
    fill_with_empty_origins(cluster, false);
    machine_crash(cluster, 1);
    machine_lose_disk(cluster, 1);
    run(start_and_feed(cluster, 1), 3000);
    ASSERT_CONTAINS(cluster->machines[0].notices.data, "no room for the summary of a1");
    assert_held_up_by(cluster, "no room for the summary of a1");
    Error error;
    cr_assert(agent_forget(cluster->machines[0].agent, "old", machine_now(cluster, 0), &error));
    machine_settle(cluster, 0);
    converge(cluster);

    cluster = converged(2, "{}");
    cr_assert(agent_forget(cluster->machines[1].agent, "a1", machine_now(cluster, 1), &error));
    fill_with_empty_origins(cluster, true);
    machine_settle(cluster, 1);
    run(cluster, 3000);
    assert_held_up_by(cluster, "no room to forget a1");
}

Test(rules, a_dead_origin_survives_a_restart_of_all_the_others) {
    Cluster *cluster = converged(3, "{}");
    run(cluster, 3000);
    for (size_t i = 0; i < 3; i++) {
        machine_crash(cluster, i);
    }
    machine_start(cluster, 1);
    cr_assert_eq(model_of(cluster, 1)->rows, (uint64_t)3 * ROWS);
}

Test(rules, a_retired_agent_takes_no_rows_and_its_summary_stays) {
    Cluster *cluster = converged(4, "{}");
    cr_assert(cluster_offer(cluster, 0, 2, 3, "{}"));
    run(cluster, 3000);
    cr_assert_not(machine_feed(cluster, 3, 1, 1, false));
    machine_crash(cluster, 3);
    machine_feed(cluster, 1, 1, 1, false);
    converge(cluster);
    cr_assert_eq(model_of(cluster, 2)->rows, 4 * ROWS + 1);
}

Test(rules, an_idle_link_costs_the_same_in_any_fleet) {
    static const size_t COUNTS[] = {3, 60};
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
        Cluster *cluster = converged(COUNTS[i], "{}");
        run(cluster, 2000);
        cluster->machines[0].bytes_sent = 0;
        run(cluster, 10000);
        /* What one agent sends on two links is what one link carries both ways. */
        uint64_t per_second = cluster->machines[0].bytes_sent / 10;
        cr_assert(per_second > 0 && per_second < 1000, "%u", (unsigned)per_second);
    }
}

Test(rules, the_bandwidth_cap_holds_and_the_fleet_still_converges) {
    Cluster *cluster = start_and_feed(
        planned(4, "{'gossip': {'max_bytes_per_second': 20000}, " MODEL("'count': 40") "}"), ROWS);
    for (size_t i = 0; i < 400; i++) {
        machine_feed(cluster, i % 4, 1, 1, false);
        run(cluster, 50);
    }
    cr_assert_lt(cluster->machines[0].bytes_sent,
                 UINT64_C(20000) * 22); /* 20 s, a burst and a frame */
    cr_assert_gt(cluster->machines[0].bytes_sent, UINT64_C(10000) * 20);
    converge(cluster);
}

Test(rules, a_summary_waits_for_its_minimum_of_new_rows) {
    Cluster *cluster = converged(2, "{'learning': {'penalty': {'lambda': 1}, 'min_new_rows': 10}}");
    machine_feed(cluster, 0, 9, 1, false);
    run(cluster, 3000);
    cr_assert_eq(model_of(cluster, 1)->rows, (uint64_t)2 * ROWS);
    assert_held_up_by(cluster, "min_new_rows");
    machine_feed(cluster, 0, 1, 1, false);
    converge(cluster);
    cr_assert_eq(model_of(cluster, 1)->rows, 2 * ROWS + 10);
}

static double slope_after_a_change(const char *half_life) {
    Cluster *cluster = converged(
        2, test_format("{'learning': {'penalty': {'lambda': 0}, 'half_life': %s}}", half_life));
    machine_crash(cluster, 1);
    for (size_t i = 0; i < 20; i++) {
        run(cluster, 1000);
        machine_feed(cluster, 0, ROWS, 3, false);
    }
    run(cluster, 1000);
    return model_of(cluster, 0)->coefficients[1];
}

Test(rules, a_dead_origin_fades_in_seconds_but_not_in_rows) {
    cr_assert_float_eq(slope_after_a_change("{'seconds': 1}"), 3, 0.05);
    cr_assert_float_eq(slope_after_a_change("{'rows': 40}"), 2.3, 0.3);
}

Test(rules, a_time_far_in_the_future_is_refused_until_the_clock_is_right) {
    Cluster *cluster = converged(2, "{'learning': {'half_life': {'seconds': 60}}}");
    cluster->machines[1].clock_error_s = 86400;
    machine_feed(cluster, 1, 1, 1, false);
    run(cluster, 3000);
    assert_held_up_by(cluster, "in the future");
    cr_assert_eq(model_of(cluster, 0)->rows, (uint64_t)2 * ROWS);
    cluster->machines[1].clock_error_s = 0;
    machine_feed(cluster, 1, 1, 1, false);
    converge(cluster);
}

Test(rules, a_removal_crosses_a_healed_partition) {
    Cluster *cluster = converged(4, "{}");
    cluster->machines[2].side = cluster->machines[3].side = 1;
    machine_feed(cluster, 3, ROWS, 50, false);
    Error error;
    cr_assert(agent_forget(cluster->machines[0].agent, "a3", machine_now(cluster, 0), &error));
    machine_settle(cluster, 0);
    run(cluster, 3000);
    restart(cluster, 0);
    cluster->machines[2].side = cluster->machines[3].side = 0;
    converge(cluster);
    for (size_t i = 0; i < 4; i++) {
        cr_assert_eq(model_of(cluster, i)->rows, (uint64_t)3 * ROWS);
    }
    cr_assert_not(machine_feed(cluster, 3, 1, 1, false));
    cluster = converged(2, "{" LIVE "}");
    cr_assert_not(agent_forget(cluster->machines[0].agent, "a1", machine_now(cluster, 0), &error));
}

Test(rules, peers_on_other_terms_are_refused_by_name) {
    static const char *const CASES[][3] = {
        {"{}", "{" LIVE "}", "method"},
        {"{}", "{" MODEL("'count': 5") "}", "fingerprint"},
        {"{}", "{'learning': {'half_life': {'rows': 9}}}", "half-life"},
        {"{" LIVE "}", "{" LOCKSTEP "}", "schedule"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Cluster *cluster = planned(2, CASES[i][0]);
        cluster_configure(cluster, 1, 2, CASES[i][1]);
        run(start_and_feed(cluster, ROWS), 3000);
        const cJSON *peer = json_get(status_of(cluster, 0), "peers")->child;
        cr_assert_str_eq(json_get_text(peer, "state"), "refused");
        ASSERT_CONTAINS(json_get_text(peer, "reason"), CASES[i][2]);
        cr_assert_eq(model_of(cluster, 0)->rows, ROWS);
    }
}

Test(rules, different_penalties_gossip_but_do_not_converge) {
    Cluster *cluster = planned(2, "{}");
    cluster_configure(cluster, 1, 2, "{'learning': {'penalty': {'lambda': 9}}}");
    run(start_and_feed(cluster, ROWS), 3000);
    cr_assert_eq(model_of(cluster, 1)->rows, (uint64_t)2 * ROWS);
    assert_held_up_by(cluster, "penalt");
}

static void raise_version(Buffer *frame) {
    frame->data[FRAME_VERSION_OFFSET] = FRAME_VERSION + 1;
}

/* Numbers end a frame that has any, but for the four bytes of lockstep's empty list of votes. */
static void plant_nan(Buffer *bytes) {
    const double nan = NAN;
    Terms terms;
    Slice body = cluster_first_body(bytes, &terms);
    bool is_lockstep = terms.schedule == SCHEDULE_LOCKSTEP;
    bool is_exact = terms.method == METHOD_EXACT;
    if (body.size > (is_exact ? 300U : is_lockstep ? 107U : 8U)) {
        memcpy(bytes->data + bytes->size - sizeof nan - (is_lockstep ? 4 : 0), &nan, sizeof nan);
    }
}

Test(rules, another_wire_version_or_a_nan_changes_nothing) {
    static const struct {
        const char *fleet;
        void (*tamper)(Buffer *frame);
        const char *reason;
    } CASES[] = {
        {"{}", raise_version, "wire version"},
        {"{}", plant_nan, "finite"},
        {"{" LIVE "}", plant_nan, "finite"},
        {"{" LOCKSTEP "}", plant_nan, "finite"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Cluster *cluster = start_and_feed(planned(2, CASES[i].fleet), 0);
        cluster->faults.tamper = CASES[i].tamper;
        machine_feed(cluster, 0, ROWS, 1, false);
        machine_feed(cluster, 1, 0, 1, true);
        run(cluster, 3000);
        ASSERT_CONTAINS(buffer_slice(&cluster->machines[1].notices).data, CASES[i].reason);
        cr_assert_eq(model_of(cluster, 1)->coefficients[1], 0, "case %zu", i);
        cr_assert_not(cluster_verdict(cluster).converged);
    }
}

Test(rules, a_request_that_repeats_a_channel_gets_no_larger_reply) {
    Cluster *cluster = converged(2, "{}");
    Buffer request = {0};
    size_t sizes[2];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        Buffer reply = {0};
        channels_write_request(cluster->machines[0].agent->mesh->neighbours[0], &request);
        cr_assert(channels_answer(cluster->machines[1].agent->mesh->neighbours[0],
                                  buffer_slice(&request), &reply));
        sizes[i] = reply.size;
        buffer_free(&reply);
    }
    buffer_free(&request);
    cr_assert(sizes[0] > 0 && sizes[1] <= sizes[0], "%zu bytes, then %zu", sizes[0], sizes[1]);
}

Test(rules, a_second_agent_with_the_same_id_changes_nothing) {
    Cluster *cluster = planned(3, "{}");
    for (size_t i = 0; i < 3; i++) {
        cluster_configure(cluster, i, 2, "{}"); /* the third machine also calls itself a1 */
    }
    run(start_and_feed(cluster, ROWS), 5000);
    cr_assert_eq(model_of(cluster, 0)->rows, (uint64_t)2 * ROWS);
    ASSERT_CONTAINS(test_print_json(json_get(status_of(cluster, 0), "strangers")), "duplicate id");
    ASSERT_CONTAINS(test_print_json(json_get(status_of(cluster, 2), "peers")), "duplicate id");
}

Test(rules, rival_topologies_end_in_one_and_the_file_only_seeds) {
    static const char *const FLEETS[] = {"{}", "{" LIVE "}", "{" LOCKSTEP "}"};
    for (size_t i = 0; i < COUNT_OF(FLEETS); i++) {
        Cluster *cluster = start_and_feed(planned(5, FLEETS[i]), ROWS);
        cr_assert(cluster_offer(cluster, 0, 2, 5, "{'graph': 'star'}"));
        cr_assert(cluster_offer(cluster, 3, 2, 5, "{'graph': 'path'}"));
        run(cluster, 5000);
        restart(cluster, 2);
        ASSERT_CONTAINS(cluster->machines[2].notices.data, "meshfit apply");
        cr_assert_not(cluster_offer(cluster, 2, 1, 5, "{}"));
        for (size_t k = 0; k < 5; k++) {
            cr_assert_eq(json_get_count(status_of(cluster, k), "topology_version"), 2);
            cr_assert_eq(agent_topology(cluster->machines[k].agent)->hash,
                         agent_topology(cluster->machines[0].agent)->hash);
        }
    }
}

/* Of each two graphs one has the higher hash, so both orders are tried. */
Test(rules, a_wiped_member_does_not_publish_its_edited_file) {
    static const char *const LEARNING[] = {"'learning': {'penalty': {'lambda': 1}}", LIVE,
                                           LOCKSTEP};
    static const char *const GRAPHS[] = {"ring", "star"};
    for (size_t i = 0; i < 4 * COUNT_OF(LEARNING); i++) {
        static const char FILE[] = "{%s, 'topology': {'graph': '%s'}}";
        Cluster *cluster = planned(4, test_format(FILE, LEARNING[i / 4], GRAPHS[i % 2]));
        run(start_and_feed(cluster, i / 2 % 2 ? ROWS : 0), 3000);
        uint64_t hash = agent_topology(cluster->machines[0].agent)->hash;
        machine_crash(cluster, 1);
        machine_lose_disk(cluster, 1);
        cluster_configure(cluster, 1, 4, test_format(FILE, LEARNING[i / 4], GRAPHS[1 - i % 2]));
        machine_start(cluster, 1);
        run(cluster, 5000);
        for (size_t k = 0; k < 4; k++) {
            cr_assert_eq(agent_topology(cluster->machines[k].agent)->hash, hash, "case %zu", i);
            cr_assert(machine_feed(cluster, k, ROWS, 1, true));
        }
        converge(cluster);
    }
}

Test(rules, a_newcomer_joins_under_every_method) {
    static const char *const FLEETS[] = {"{}", "{" LIVE "}", "{" LOCKSTEP "}"};
    for (size_t i = 0; i < COUNT_OF(FLEETS); i++) {
        Cluster *cluster = planned(4, FLEETS[i]);
        for (size_t k = 0; k < 3; k++) {
            cluster_configure(cluster, k, 3, FLEETS[i]);
        }
        run(start_and_feed(cluster, ROWS), 3000);
        cr_assert(cluster_offer(cluster, 1, 2, 4, "{}"));
        run(cluster, 5000);
        for (size_t k = 0; k < 4; k++) {
            cr_assert_eq(cJSON_GetArraySize(json_get(status_of(cluster, k), "strangers")), 0);
            cr_assert(machine_feed(cluster, k, ROWS, 1, true));
        }
        converge(cluster);
        oracle_check_rest(cluster);
        run(cluster, 0);
    }
}

Test(rules, a_partition_is_never_converged) {
    Cluster *cluster = converged(4, "{}");
    cluster->machines[0].side = 1;
    run(cluster, 2000);
    assert_held_up_by(cluster, "a0");
    cluster->machines[0].side = 0;
    cr_assert(cluster_converge(cluster, 3000));
}

Test(rules, lockstep_names_what_it_waits_for) {
    Cluster *cluster = start_and_feed(planned(3, "{" LOCKSTEP "}"), 0);
    machine_feed(cluster, 0, ROWS, 1, false);
    machine_feed(cluster, 1, ROWS, 1, false);
    machine_feed(cluster, 2, 6, 1, false);
    run(cluster, 2000);
    cr_assert_str_eq(cluster_verdict(cluster).waiting_for, "a2");
    assert_held_up_by(cluster, "batch");
}

Test(rules, empty_rounds_pause_and_new_rows_reopen_the_stream) {
    Cluster *cluster = start_and_feed(planned(3, "{" LOCKSTEP "}"), 6);
    for (size_t i = 0; i < 3; i++) {
        machine_feed(cluster, i, 0, 1, true);
    }
    converge(cluster);
    run(cluster, 5000);
    uint64_t paused_at = json_get_count(status_of(cluster, 0), "round");
    run(cluster, 5000);
    cr_assert_eq(json_get_count(status_of(cluster, 0), "round"), paused_at);
    machine_feed(cluster, 1, 8, 1, false);
    run(cluster, 2000);
    cr_assert_eq(json_get_count(status_of(cluster, 1), "round"), paused_at + 2);
}

Test(rules, an_agent_with_no_rows_adopts_its_neighbours_estimate) {
    Cluster *cluster = start_and_feed(planned(3, "{" LIVE "}"), 0);
    machine_feed(cluster, 0, 400, 1, false);
    converge(cluster);
    cr_assert_float_eq(model_of(cluster, 2)->coefficients[1], 1, 0.1);
}

Test(rules, two_thousand_consensus_agents_agree) {
    Cluster *cluster =
        converged(2000, "{'topology': {'graph': 'expander'}, 'learning': {'method': 'consensus', "
                        "'tolerance': 0.001}}");
    oracle_check_rest(cluster);
    run(cluster, 0);
    cr_assert_float_eq(model_of(cluster, 1999)->coefficients[1], 1, 0.1);
}
