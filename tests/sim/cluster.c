#include "tests/sim/cluster.h"

#include "proto/base/memory.h"
#include "tests/sim/oracle.h"
#include "tests/support/harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { START_MS = 1000000, JUDGE_EVERY_MS = 200 };

struct Setup {
    Setup *next;
    Fleet *fleet;
    FeatureMap *map;
};

static Setup *add_setup(Cluster *cluster, size_t members, const char *overrides) {
    cJSON *document = cJSON_Duplicate(
        test_json("{'version': 1, 'agents': [], 'gossip': {'timeout_ms': 500},"
                  " 'model': {'inputs': [{'name': 'x1'}, {'name': 'x2'}],"
                  "           'targets': [{'name': 'y'}], 'features': {'kind': 'linear'}},"
                  " 'learning': {'penalty': {'lambda': 0.5}}}"),
        true);
    for (size_t i = 0; i < members; i++) {
        Member member = {.gossip = {"sim", (uint16_t)(1 + 2 * i)},
                         .http = {"sim", (uint16_t)(2 + 2 * i)}};
        snprintf(member.id, sizeof member.id, "a%zu", i);
        cJSON_AddItemToArray(json_get(document, "agents"), member_to_json(&member));
    }
    for (const cJSON *key = test_json("%s", overrides)->child; key; key = key->next) {
        json_set(document, key->string, cJSON_Duplicate(key, true));
    }
    /* The oracle counts on every row being learned, and a test names the rule that delays it. */
    const char *const keys[] = {"guard", "publish"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!json_get(json_get(document, "learning"), keys[i])) {
            cJSON_AddFalseToObject(json_get(document, "learning"), keys[i]);
        }
    }
    cJSON *learning = json_get(document, "learning");
    if (!json_get(learning, "method")) {
        cJSON_AddStringToObject(learning, "method", "exact");
    }
    Error error;
    Setup setup = {cluster->setups, fleet_from_json(document, "fleet.json", &error), NULL};
    cJSON_Delete(document);
    bool is_shaped = setup.fleet && setup.fleet->recipe->model.input_count > 0;
    setup.map = is_shaped ? features_new(&setup.fleet->recipe->model, &error) : NULL;
    if (!setup.fleet || (is_shaped && !setup.map)) {
        cr_assert_fail("%s", error.message);
    }
    return cluster->setups = mem_copy(&setup, 1, sizeof setup);
}

static void give_setup(Cluster *cluster, size_t index, const Setup *setup) {
    Machine *machine = &cluster->machines[index];
    machine->fleet = setup->fleet;
    machine->map = setup->map;
    machine->id = setup->fleet->members[size_min(index, setup->fleet->agent_count - 1)].id;
}

Cluster *cluster_new(uint64_t seed, size_t count, const char *overrides) {
    Cluster *cluster = mem_alloc(1, sizeof *cluster);
    cluster->random = random_new(seed, 0);
    cluster->faults.max_delay_ms = 4;
    cluster->now_ms = START_MS;
    cluster->count = count;
    cluster->machines = mem_alloc(count, sizeof *cluster->machines);
    const Setup *setup = add_setup(cluster, count, overrides);
    for (size_t i = 0; i < count; i++) {
        give_setup(cluster, i, setup);
    }
    return cluster;
}

void cluster_configure(Cluster *cluster, size_t machine, size_t members, const char *overrides) {
    give_setup(cluster, machine, add_setup(cluster, members, overrides));
}

void cluster_free(Cluster *cluster) {
    for (size_t i = 0; i < cluster->count; i++) {
        machine_crash(cluster, i);
        machine_lose_disk(cluster, i);
        buffer_free(&cluster->machines[i].notices);
    }
    for (size_t i = 0; i < cluster->life_count; i++) {
        block_free(&cluster->lives[i].rows);
    }
    for (Setup *setup = cluster->setups, *next; setup; setup = next) {
        next = setup->next;
        features_release(setup->map);
        fleet_free(setup->fleet);
        free(setup);
    }
    events_free(&cluster->events);
    free(cluster->lives);
    free(cluster->machines);
    free(cluster);
}

size_t cluster_add_life(Cluster *cluster, uint64_t incarnation, uint64_t generation) {
    cluster->lives = mem_resize(cluster->lives, cluster->life_count + 1, sizeof *cluster->lives);
    cluster->lives[cluster->life_count] = (Life){incarnation, generation, block_new(2, 1), false};
    return cluster->life_count++;
}

void cluster_fail(Cluster *cluster, const char *format, ...) {
    if (cluster->failure[0]) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    snprintf(cluster->failure, sizeof cluster->failure, "at %" PRIu64 " ms: %s",
             cluster->now_ms - START_MS, test_vformat(format, arguments));
    va_end(arguments);
}

void cluster_run(Cluster *cluster, uint64_t duration_ms) {
    uint64_t until_ms = cluster->now_ms + duration_ms;
    Event event;
    while (!cluster->failure[0] && events_pop(&cluster->events, until_ms, &event)) {
        cluster->now_ms = event.time_ms;
        if (event.kind == EVENT_TICK || event.kind == EVENT_JOB || event.kind == EVENT_SAVE) {
            machine_handle(cluster, &event);
        } else {
            network_handle(cluster, &event);
        }
        buffer_free(&event.bytes);
    }
    cluster->now_ms = until_ms;
}

static const Topology *newest_topology(const Cluster *cluster) {
    const Topology *newest = NULL;
    for (size_t i = 0; i < cluster->count; i++) {
        const Agent *agent = cluster->machines[i].agent;
        if (agent && (!newest || topology_compare(agent_topology(agent), newest) > 0)) {
            newest = agent_topology(agent);
        }
    }
    return newest ? newest : cluster->machines[0].fleet->topology;
}

static Verdict judge_model(Cluster *cluster, const char *name) {
    const Topology *topology = newest_topology(cluster);
    AgentReport *reports = mem_alloc(topology->count, sizeof *reports);
    Sighting *sightings = mem_alloc(topology->count, sizeof *sightings);
    for (size_t i = 0; i < topology->count; i++) {
        sightings[i] = (Sighting){.standing = STANDING_DOWN, .cause = "it is not running"};
        Error lacking;
        if (cluster->machines[i].agent &&
            agent_learner(cluster->machines[i].agent, name, &lacking)) {
            reports[i] = agent_report(cluster->machines[i].agent, name);
            sightings[i] = (Sighting){.report = &reports[i], .noted_rows = reports[i].rows};
        }
    }
    Agreement agreement = {.tolerance = cluster->machines[0].fleet->recipe->learning.tolerance};
    Verdict verdict = convergence_judge(topology, sightings, agreement);
    for (size_t i = 0; i < topology->count; i++) {
        report_free(&reports[i]);
    }
    free(reports);
    free(sightings);
    return verdict;
}

Verdict cluster_verdict(Cluster *cluster) {
    Verdict verdict = judge_model(cluster, NULL);
    for (size_t i = 0; verdict.converged && i < newest_topology(cluster)->count; i++) {
        const Agent *agent = cluster->machines[i].agent;
        for (size_t k = 1; verdict.converged && agent_model_name(agent, k); k++) {
            Verdict named = judge_model(cluster, agent_model_name(agent, k));
            verdict = named.converged ? verdict : named;
        }
    }
    return verdict;
}

void cluster_await(Cluster *cluster) {
    for (size_t i = 0; i < cluster->count; i++) {
        if (cluster->machines[i].agent) {
            agent_flush(cluster->machines[i].agent, 2, machine_now(cluster, i));
            machine_settle(cluster, i);
        }
    }
}

bool cluster_converge(Cluster *cluster, uint64_t limit_ms) {
    for (uint64_t spent_ms = 0; !cluster->failure[0]; spent_ms += JUDGE_EVERY_MS) {
        Verdict verdict = oracle_check_verdict(cluster);
        if (verdict.converged) {
            return !cluster->failure[0];
        }
        if (verdict.needs_exchanges) {
            cluster_await(cluster);
        }
        if (spent_ms >= limit_ms) {
            cluster_fail(cluster, "not converged: %s", verdict.reason);
        }
        cluster_run(cluster, JUDGE_EVERY_MS);
    }
    return false;
}

bool cluster_offer(Cluster *cluster, size_t machine, uint64_t version, size_t members,
                   const char *topology) {
    const Setup *first = cluster->setups;
    while (first->next) {
        first = first->next;
    }
    Error error;
    JsonNode json = json_root(test_json("%s", topology), "", &error);
    Topology *offered = topology_read(json, version, first->fleet->members, members);
    Agent *agent = cluster->machines[machine].agent;
    bool taken =
        agent && agent_offer_topology(agent, offered, machine_now(cluster, machine), &error);
    topology_release(offered);
    machine_settle(cluster, machine);
    return taken;
}
