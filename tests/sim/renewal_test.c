/* Fleets that start from nothing, under seeded faults. SCHEDULES=n in the environment plays more.
 */
#include "daemon/agent/state.h"
#include "daemon/learner/state.h"
#include "proto/rows/formats/gunzip.h"
#include "tests/sim/cluster.h"
#include "tests/support/harness.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(renewal, .timeout = 300);

enum { USUAL_SCHEDULES = 50, STEPS = 50, HEAL_LIMIT_MS = 120000 };

/* Every third agent has no x2. The rows' numbers are in the text alone. */
static void feed(Cluster *cluster, size_t index, size_t count) {
    Machine *machine = &cluster->machines[index];
    if (!machine->agent || !machine->snapshot.size) {
        return;
    }
    bool has_x2 = index % 3 != 2;
    Logged logged = {block_new(2, 1), "", .time_s = machine_now(cluster, index).wall_s};
    buffer_append_text(&logged.csv, has_x2 ? "x1,y,x2\n" : "x1,y\n");
    for (size_t i = 0; i < count; i++) {
        double x1 = random_normal(&cluster->random);
        double x2 = random_normal(&cluster->random);
        double y = x1 + fabs(x1) - x2 / 2 + 0.1 * random_normal(&cluster->random);
        buffer_printf(&logged.csv, "%.3f,%.3f", x1, y);
        buffer_printf(&logged.csv, has_x2 ? ",%.3f\n" : "\n", x2);
    }
    block_extend(&logged.rows, count);
    block_append(&cluster->lives[machine->life].rows, &logged.rows);
    machine_commit(cluster, index, logged);
}

static void ask_for_renewal(Cluster *cluster, size_t index) {
    Error error;
    if (cluster->machines[index].agent) {
        cr_assert(agent_renew(cluster->machines[index].agent, NULL, NULL,
                              machine_now(cluster, index), &error));
        machine_settle(cluster, index);
    }
}

static void misbehave(Cluster *cluster) {
    Random *random = &cluster->random;
    size_t machine = random_below(random, cluster->count);
    size_t dice = random_below(random, 100);
    if (dice < 45) {
        feed(cluster, machine, 1 + random_below(random, 40));
    } else if (dice < 49) {
        ask_for_renewal(cluster, machine);
    } else if (dice < 70) {
        machine_start(cluster, machine);
    } else if (dice < 82) {
        machine_crash(cluster, machine);
        if (random_below(random, 2)) {
            machine_start(cluster, machine);
        }
    } else {
        cluster->machines[machine].side = dice < 90;
    }
}

static void check_end(Cluster *cluster) {
    const Learner *first = machine_learner(cluster, 0);
    uint64_t total = 0;
    for (size_t i = 0; i < cluster->count; i++) {
        const Machine *machine = &cluster->machines[i];
        const Learner *learner = machine_learner(cluster, i);
        uint64_t fed = 0;
        for (size_t k = 0; k < machine->log_count; k++) {
            fed += machine->log[k].rows.count;
        }
        total += fed;
        if (recipe_is_bare(learner->recipe) || learner->version != first->version ||
            learner->recipe->fingerprint != first->recipe->fingerprint) {
            cluster_fail(cluster, "a0 and %s do not end on one model", machine->id);
        }
        if (learner->rows_learned != fed) {
            cluster_fail(cluster, "%s has learned %" PRIu64 " of its %" PRIu64 " rows", machine->id,
                         learner->rows_learned, fed);
        }
    }
    if (learner_estimate(first)->rows != total) {
        cluster_fail(cluster, "the model has %" PRIu64 " of %" PRIu64 " rows",
                     learner_estimate(first)->rows, total);
    }
}

/* Returns the version that it ends on. Learned features are slow to tune, so only some have them.
 */
static uint64_t play(uint64_t seed) {
    Random random = random_new(seed, 1);
    size_t count = 2 + random_below(&random, 4);
    Cluster *cluster = cluster_new(
        seed, count,
        test_format(
            "{'model': {'targets': [{'name': 'y'}]}, 'topology': {'graph': '%s'},"
            " 'learning': {'method': '%s', 'min_new_rows': 1, 'shape': {'features': '%s'}}}",
            seed % 4 < 2 ? "ring" : "path", seed % 2 ? "admm" : "exact",
            seed % 10 < 2 ? "auto" : "linear"));
    for (size_t i = 0; i < count; i++) {
        machine_start(cluster, i);
    }
    cluster->faults = (Faults){.loss = 0.2 * random_uniform(&random) * random_uniform(&random),
                               .repeats = 0.2 * random_uniform(&random),
                               .failed_saves = 0.3 * random_uniform(&random),
                               .max_delay_ms = UINT64_C(1) << random_below(&random, 9)};
    for (size_t step = 0; step < STEPS; step++) {
        misbehave(cluster);
        cluster_run(cluster, random_below(&random, UINT64_C(1) << random_below(&random, 13)));
    }
    cluster->faults = (Faults){.max_delay_ms = 4};
    for (size_t i = 0; i < count; i++) {
        cluster->machines[i].side = 0;
        machine_start(cluster, i);
    }
    cluster_run(cluster, 2000);
    feed(cluster, 0, 30);
    cluster_run(cluster, 2000);
    if (cluster_converge(cluster, HEAL_LIMIT_MS)) {
        check_end(cluster);
    }
    cr_expect_str_empty(cluster->failure, "seed %" PRIu64 ": %s", seed, cluster->failure);
    uint64_t version = cluster->machines[0].agent ? machine_learner(cluster, 0)->version : 0;
    cluster_free(cluster);
    return version;
}

Test(renewal, a_fleet_ends_on_one_version_with_every_row_once) {
    const char *wanted = getenv("SCHEDULES");
    uint64_t count = wanted ? strtoull(wanted, NULL, 10) : USUAL_SCHEDULES;
    uint64_t renewals = 0;
    for (uint64_t seed = 0; seed < count; seed++) {
        renewals += play(seed) - 1;
    }
    cr_log_info("%" PRIu64 " renewals", renewals);
    cr_expect_gt(renewals, 2 * count);
}

static Cluster *start_alone(const char *more) {
    Cluster *cluster =
        cluster_new(1, 1, test_format("{'model': {'targets': [{'name': 'y'}]}%s}", more));
    machine_start(cluster, 0);
    cluster_run(cluster, 2000);
    return cluster;
}

Test(renewal, a_claim_that_never_reaches_the_board_is_given_up) {
    Cluster *cluster = start_alone("");
    Buffer question = {0};
    wire_put_text(&question, DEFAULT_MODEL_NAME);
    wire_put_u64(&question, 1000);
    wire_put_u64(&question, 0);
    size_t start = wire_begin_slice(&question);
    wire_put_text(&question, "a0");
    wire_end_slice(&question, start);
    deflate_bytes(slice_of("nonsense"), &question);
    renewal_answer(cluster->machines[0].agent, 1, &(WireReader){.rest = buffer_slice(&question)});
    machine_settle(cluster, 0);
    cluster_run(cluster, 1000000);
    feed(cluster, 0, 60);
    cluster_run(cluster, 5000);
    cr_expect_not(recipe_is_bare(machine_learner(cluster, 0)->recipe));
    cr_expect_str_empty(cluster->failure);
    buffer_free(&question);
    cluster_free(cluster);
}

Test(renewal, the_highest_rank_on_the_board_leaves_a_snapshot_that_opens) {
    Cluster *cluster = start_alone("");
    Mesh *mesh = cluster->machines[0].agent->mesh;
    cr_assert(board_post(mesh, "rows/default a0", INT64_MAX, slice_of("x")));
    feed(cluster, 0, 10);
    cluster_run(cluster, 5000);
    machine_crash(cluster, 0);
    machine_start(cluster, 0);
    cr_expect_str_empty(cluster->failure);
    cluster_free(cluster);
}

Test(renewal, models_that_fall_due_together_take_turns) {
    Cluster *cluster =
        start_alone(", 'models': {'other': {'model': {'targets': [{'name': 'x1'}]}}}");
    feed(cluster, 0, 60);
    cluster_run(cluster, 5000);
    const char *notices = buffer_slice(&cluster->machines[0].notices).data;
    const char *first_ends = strstr(notices, "the model default is renewed");
    const char *second_begins = strstr(notices, "leads a renewal of the model other");
    cr_expect(first_ends && second_begins && first_ends < second_begins, "%s", notices);
    cr_expect_not_null(strstr(notices, "the model other is renewed"));
    cr_expect_str_empty(cluster->failure);
    cluster_free(cluster);
}

static void count_note(void *context, const Posting *posting) {
    *(size_t *)context += strstr(posting->key, "/other") && posting->value.size > 0;
}

static size_t count_notes(const Cluster *cluster, size_t index) {
    size_t count = 0;
    board_visit(cluster->machines[index].agent->mesh, 0, count_note, &count);
    return count;
}

Test(renewal, a_removed_model_leaves_only_its_removal_on_the_board) {
    Cluster *cluster = cluster_new(1, 3,
                                   "{'model': {'targets': [{'name': 'y'}]}, 'models': {'other': "
                                   "{'model': {'targets': [{'name': 'x1'}]}}}}");
    for (size_t i = 0; i < 3; i++) {
        machine_start(cluster, i);
    }
    cluster_run(cluster, 2000);
    for (size_t i = 0; i < 3; i++) {
        feed(cluster, i, 60);
    }
    cluster_run(cluster, 20000);
    cr_expect_geq(count_notes(cluster, 0), 8);
    machine_crash(cluster, 2);
    cr_assert(agent_remove_model(cluster->machines[0].agent, "other", machine_now(cluster, 0),
                                 &(Error){0}));
    machine_settle(cluster, 0);
    cluster_run(cluster, 20000);
    cr_expect_eq(count_notes(cluster, 1), 1);
    machine_start(cluster, 2);
    cluster_run(cluster, 60000);
    for (size_t i = 0; i < 3; i++) {
        cr_expect_eq(count_notes(cluster, i), 1);
    }
    cr_expect_str_empty(cluster->failure);
    cluster_free(cluster);
}

static bool opens_with_padding(size_t bytes) {
    Buffer text = {0};
    Buffer packed = {0};
    buffer_append_text(&text, "{}");
    memset(buffer_extend(&text, bytes), ' ', bytes);
    deflate_bytes(buffer_slice(&text), &packed);
    Edition edition;
    bool opens = edition_open(&(Posting){.value = buffer_slice(&packed)}, &edition, &(Error){0});
    cJSON_Delete(edition.json);
    buffer_free(&packed);
    buffer_free(&text);
    return opens;
}

Test(renewal, an_edition_inflates_no_further_than_a_real_one) {
    cr_expect(opens_with_padding(7 << 20));
    cr_expect_not(opens_with_padding(9 << 20));
}

/* A request under way keeps a1 from taking the new version up. */
Test(renewal, a_peer_on_the_old_version_is_logged_only_if_it_stays_there) {
    Cluster *cluster = cluster_new(1, 2, "{}");
    machine_start(cluster, 0);
    machine_start(cluster, 1);
    cluster_run(cluster, 2000);
    cluster->machines[1].agent->intakes++;
    change_publish(cluster, 0, DEFAULT_MODEL_NAME, "'method': 'exact', 'half_life': {'rows': 1e6}");
    for (int is_late = 0; is_late < 2; is_late++) {
        cluster_run(cluster, is_late ? 900000 : 60000);
        for (size_t i = 0; i < 2; i++) {
            const char *notices = buffer_slice(&cluster->machines[i].notices).data;
            cr_expect_eq(strstr(notices, "is refused") != NULL, is_late, "%s", notices);
        }
    }
    cluster->machines[1].agent->intakes--;
    cluster_free(cluster);
}
