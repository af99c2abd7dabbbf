/* Convergence, from made-up reports of a ring of four. */
#include "daemon/coordinator/history.h"
#include "proto/fleet/fleet_view.h"
#include "tests/support/harness.h"

#include <math.h>
#include <stdio.h>

enum { AGENTS = 4, ROWS = 100 };

typedef struct {
    Fleet *fleet;
    FleetView *view;
    uint64_t now_ms;
    AgentReport reports[AGENTS];
    PeerReport peers[AGENTS][2];
    Origin origins[AGENTS][AGENTS + 1];
    double probes[AGENTS][2];
} Scene;

TestSuite(view, .timeout = 120);

static void stage_agent(Scene *scene, size_t i) {
    const Fleet *fleet = scene->fleet;
    AgentReport *report = &scene->reports[i];
    *report = (AgentReport){.incarnation = 1,
                            .fingerprint = fleet->recipe->fingerprint,
                            .learning = fleet->recipe->learning,
                            .rows = ROWS,
                            .rows_learned = ROWS,
                            .model_rows = ROWS,
                            .topology_version = 1,
                            .topology_hash = fleet->topology->hash,
                            .rmse = 0.75,
                            .peers = scene->peers[i],
                            .peer_count = 2,
                            .origins = scene->origins[i],
                            .origin_count = AGENTS,
                            .probes = scene->probes[i],
                            .probe_count = 2};
    snprintf(report->id, AGENT_ID_SIZE, "a%zu", i);
    for (size_t side = 0; side < 2; side++) {
        snprintf(report->peers[side].id, AGENT_ID_SIZE, "a%zu", (i + 1 + 2 * side) % AGENTS);
        report->peers[side].state = PEER_UP;
        report->probes[side] = 1;
    }
    for (size_t j = 0; j < AGENTS; j++) {
        report->origins[j] = (Origin){.incarnation = 1, .rows = ROWS};
        snprintf(report->origins[j].id, AGENT_ID_SIZE, "a%zu", j);
    }
}

/* A fleet that has converged. */
static void stage(Scene *scene, const char *learning) {
    cJSON *document =
        test_json("{'version': 1, 'model': {'inputs': [{'name': 'x'}], 'targets': [{'name': 'y'}], "
                  "'features': {'kind': 'linear'}}, 'learning': {%s}, 'agents': ["
                  "{'id': 'a0', 'gossip': 'h:1', 'http': 'h:2'}, {'id': 'a1', 'gossip': 'h:3', "
                  "'http': 'h:4'},"
                  "{'id': 'a2', 'gossip': 'h:5', 'http': 'h:6'}, {'id': 'a3', 'gossip': 'h:7', "
                  "'http': 'h:8'}]}",
                  learning);
    Error error;
    *scene = (Scene){.fleet = fleet_from_json(document, "fleet.json", &error), .now_ms = 100000};
    cr_assert_not_null(scene->fleet, "%s", error.message);
    scene->view = fleet_view_new(scene->fleet, scene->fleet->topology);
    for (size_t i = 0; i < AGENTS; i++) {
        stage_agent(scene, i);
    }
}

static void strike(Scene *scene) {
    fleet_view_free(scene->view);
    fleet_free(scene->fleet);
}

/* A second passes, and the first `count` agents answer. */
static void poll_agents(Scene *scene, size_t count) {
    scene->now_ms += 1000;
    for (size_t i = 0; i < count; i++) {
        Buffer body = {0};
        json_print(test_own_json(report_to_json(&scene->reports[i])), false, &body);
        fleet_view_add_answer(scene->view, test_format("a%zu", i), buffer_slice(&body),
                              scene->now_ms);
        buffer_free(&body);
    }
}

static cJSON *status_at(const Scene *scene, uint64_t lag_ms) {
    return test_own_json(fleet_view_status(scene->view, scene->now_ms, lag_ms));
}

static const char *reason_of(const cJSON *status) {
    cr_assert_eq(cJSON_IsTrue(json_get(status, "converged")), json_get(status, "reason") == NULL);
    return json_get_text(status, "reason");
}

/* About the counts of this very poll. */
static const char *reason_now(Scene *scene) {
    poll_agents(scene, AGENTS);
    return reason_of(status_at(scene, 1));
}

static const cJSON *agent_now(const Scene *scene, int agent) {
    return cJSON_GetArrayItem(json_get(status_at(scene, 1), "agents"), agent);
}

Test(fleet_view, a_stream_converges_on_old_counts_but_a_wait_needs_new_ones) {
    Scene scene;
    stage(&scene, "'method': 'exact'");
    for (int second = 0; second < 300; second++) {
        for (size_t i = 0; i < AGENTS; i++) {
            scene.origins[i][2].rows = scene.reports[2].rows;
        }
        scene.reports[2].rows_learned = scene.reports[2].rows += 10;
        poll_agents(&scene, AGENTS);
    }
    cr_assert_str_empty(reason_of(status_at(&scene, FLEET_VIEW_LAG_MS)));
    cr_assert_str_eq(reason_of(status_at(&scene, 1)),
                     "the model of a0 covers 3090 of the 3100 rows of a2");
    cr_assert_str_eq(reason_of(status_at(&scene, 0)), "waiting for a fresh report from a0");
    cr_assert_float_eq(json_get_number(agent_now(&scene, 2), "rows_per_second"), 10, 1e-9);
    strike(&scene);
}

Test(fleet_view, a_stale_report_counts_as_down) {
    Scene scene;
    stage(&scene, "'method': 'consensus', 'schedule': 'lockstep'");
    ASSERT_CONTAINS(reason_of(status_at(&scene, 1)), "a0, a1, a2, a3 are down");
    cr_assert_str_empty(reason_now(&scene));
    for (int second = 0; second < 6; second++) {
        poll_agents(&scene, AGENTS - 1);
    }
    cr_assert_str_eq(reason_of(status_at(&scene, FLEET_VIEW_LAG_MS)),
                     "a3 is down (its last report is 6 s old); the lockstep rounds wait for a3");
    cr_assert_eq(json_get_count(status_at(&scene, 1), "rows"), (uint64_t)AGENTS * ROWS);
    cr_assert_str_empty(reason_now(&scene));
    strike(&scene);
}

Test(fleet_view, a_broken_link_or_a_partition_is_never_converged) {
    Scene scene;
    stage(&scene, "'method': 'exact'");
    scene.peers[0][0].state = scene.peers[1][1].state = PEER_DOWN;
    cr_assert_str_eq(reason_now(&scene), "the link from a0 to a1 is down");
    scene.peers[0][1].state = scene.peers[3][0].state = PEER_DOWN;
    ASSERT_CONTAINS(reason_now(&scene), "a partition cuts off a0;");
    strike(&scene);
}

Test(fleet_view, the_odd_one_out_is_refused_even_if_our_file_is_older) {
    Scene scene;
    stage(&scene, "'method': 'exact'");
    for (size_t i = 1; i < AGENTS; i++) {
        scene.reports[i].fingerprint = 7;
    }
    cr_assert_str_eq(reason_now(&scene),
                     "a0 is refused (its fingerprint differs from the fleet's)");
    scene.reports[0].fingerprint = 7;
    cr_assert_str_empty(reason_now(&scene));
    scene.reports[2].learning.penalty.kind = PENALTY_LASSO;
    ASSERT_CONTAINS(reason_now(&scene), "a0 and a2 have different penalties");
    cr_assert_str_eq(json_get_text(agent_now(&scene, 2), "state"), "up");
    scene.reports[1].topology_version = 0;
    cr_assert_str_eq(reason_now(&scene), "a1 is on topology 0, not on 1");
    snprintf(scene.reports[3].id, AGENT_ID_SIZE, "b");
    cr_assert_str_eq(reason_now(&scene), "a3 is refused (b answers at its address)");
    strike(&scene);
}

Test(fleet_view, retired_and_forgotten_origins_must_reach_every_model) {
    Scene scene;
    stage(&scene, "'method': 'exact'");
    Origin retired = {.id = "old", .incarnation = 9, .rows = 50};
    for (size_t i = 0; i < AGENTS; i++) {
        scene.origins[i][scene.reports[i].origin_count++] = retired;
        const char *lack = test_format("the model of a%zu covers 0 of the 50 rows of old", i + 1);
        cr_assert_str_eq(reason_now(&scene), i + 1 < AGENTS ? lack : "");
    }
    cr_assert_eq(json_get_count(status_at(&scene, 1), "rows"), AGENTS * ROWS + 50);
    for (size_t i = 0; i < AGENTS; i++) {
        scene.reports[i].origin_count--;
        scene.reports[i].forgotten = &retired;
        scene.reports[i].forgotten_count = 1;
        const char *rest =
            test_format("the model of a%zu still holds the forgotten rows of old", i + 1);
        cr_assert_str_eq(reason_now(&scene), i + 1 < AGENTS ? rest : "");
    }
    cr_assert_eq(json_get_count(status_at(&scene, 1), "rows"), (uint64_t)AGENTS * ROWS);
    strike(&scene);
}

Test(fleet_view, a_reset_or_a_rebuild_starts_the_count_anew) {
    Scene scene;
    stage(&scene, "'method': 'exact'");
    poll_agents(&scene, AGENTS);
    scene.reports[1].incarnation = 2;
    scene.reports[1].rows = scene.reports[1].rows_learned = 0;
    scene.reports[2].generation = 1;
    scene.reports[2].rows = scene.reports[2].rows_learned = 60;
    poll_agents(&scene, AGENTS);
    cr_assert_str_eq(reason_of(status_at(&scene, FLEET_VIEW_LAG_MS)),
                     "the model of a0 lacks the rebuilt rows of a2");
    for (size_t i = 0; i < AGENTS; i++) {
        scene.origins[i][2] = report_own_origin(&scene.reports[2]);
    }
    poll_agents(&scene, AGENTS);
    cr_assert_str_empty(reason_of(status_at(&scene, FLEET_VIEW_LAG_MS)));
    strike(&scene);
}

Test(fleet_view, disagreement_is_relative_to_the_size_of_the_target) {
    Scene scene;
    stage(&scene, "'method': 'consensus', 'tolerance': 0.2");
    scene.probes[0][0] = scene.probes[0][1] = 1.5;
    scene.probes[1][0] = scene.probes[1][1] = 0.5;
    cr_assert_str_eq(reason_now(&scene), "the disagreement of 0.4 is above the tolerance of 0.2");
    scene.reports[0].rows += 4;
    poll_agents(&scene, AGENTS);
    cr_assert_float_eq(json_get_number(status_at(&scene, FLEET_VIEW_LAG_MS), "disagreement"),
                       0.5 / hypot(1, 7 * 0.75), 1e-12, "a stream widens the yardstick");
    scene.reports[3].has_diverged = true;
    snprintf(scene.reports[3].problem, REASON_SIZE, "try 0.001");
    ASSERT_CONTAINS(reason_now(&scene), "a3 is diverging: try 0.001");
    cr_assert(cJSON_IsTrue(json_get(status_at(&scene, 1), "diverged")));
    strike(&scene);
}

/* Rows come, while two agents stand at either side of the rest. */
static const char *reason_under_a_stream(Scene *scene, size_t pair, double distance) {
    for (size_t i = 0; i < AGENTS; i++) {
        double offset = i / 2 != pair ? 0 : i % 2 ? distance : -distance;
        scene->probes[i][0] = scene->probes[i][1] = 1 + offset;
        scene->reports[i].rows_learned = scene->reports[i].rows += 10;
    }
    poll_agents(scene, AGENTS);
    return reason_of(status_at(scene, FLEET_VIEW_LAG_MS));
}

Test(fleet_view, a_stream_may_throw_agents_off_but_not_keep_them_apart) {
    Scene scene;
    stage(&scene, "'method': 'consensus'");
    reason_under_a_stream(&scene, 1, 2);
    for (size_t second = 0; second < 100; second++) {
        cr_assert_str_empty(reason_under_a_stream(&scene, second % 2, 2));
    }
    ASSERT_CONTAINS(reason_of(status_at(&scene, 1)), "the disagreement of 1.6 is above");
    for (int second = 1; second < 100; second++) {
        const char *reason = reason_under_a_stream(&scene, 0, 0.4 + second / 1000.0);
        cr_assert_eq(*reason != '\0', second >= FLEET_VIEW_LAG_MS / 1000, "%d: %s", second, reason);
    }
    strike(&scene);
}

Test(fleet_view, lockstep_names_partial_batches_and_whom_it_waits_for) {
    Scene scene;
    stage(&scene, "'method': 'consensus', 'schedule': 'lockstep'");
    scene.reports[0].rows += 40;
    snprintf(scene.reports[0].waiting_for, AGENT_ID_SIZE, "a1");
    snprintf(scene.reports[2].waiting_for, AGENT_ID_SIZE, "a2");
    cr_assert_str_eq(reason_now(&scene),
                     "a0 has learned 100 of its 140 rows; the lockstep rounds wait for a2");
    scene.reports[2].rows += scene.reports[2].rows_held_back = 3;
    ASSERT_CONTAINS(reason_now(&scene), "a2 has 3 rows held back by a partial batch");
    strike(&scene);
}

Test(fleet_view, drift_is_the_verdict_of_the_guard) {
    Scene scene;
    stage(&scene, "'method': 'exact', 'guard': true");
    scene.reports[0].rmse = 3;
    scene.reports[1].is_drifting = true;
    snprintf(scene.reports[1].health_reason, REASON_SIZE, "y reads high");
    cr_assert_str_empty(reason_now(&scene));
    cr_assert(cJSON_IsFalse(json_get(agent_now(&scene, 0), "drift")));
    cr_assert_str_eq(json_get_text(agent_now(&scene, 1), "drift_reason"), "y reads high");
    strike(&scene);
}

Test(fleet_view, history_is_bounded_and_stays_in_order) {
    History *history = history_new();
    cJSON *status = test_json("{'rows': 1, 'agents': [{'id': '%03000d', 'state': 'up'}]}", 0);
    for (int second = 1; second <= 5000; second++) {
        history_add(history, second < 5000 ? second : 10, status);
    }
    Buffer body = {0};
    Error error;
    history_print(history, 0, true, &body);
    cr_assert_lt(body.size, HISTORY_MAX_BYTES + (1 << 20));
    const cJSON *points =
        json_get(test_own_json(json_parse(buffer_slice(&body), &error)), "points");
    cr_assert_eq(cJSON_GetArraySize(points), HISTORY_MAX_POINTS);
    cr_assert_eq(json_get_number(points->child, "time"), 5001 - HISTORY_MAX_POINTS);
    cr_assert_null(json_get(points->child, "agents"));
    const cJSON *last = cJSON_GetArrayItem(points, HISTORY_MAX_POINTS - 1);
    cr_assert_eq(json_get_number(last, "time"), 4999.001);
    cr_assert_not_null(json_get(last, "agents"));
    buffer_free(&body);
    history_free(history);
}
