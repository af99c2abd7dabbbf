/* An owner's commands. None does anything while the machine is down. */
#include "tests/sim/cluster.h"
#include "tests/support/harness.h"

static void rebuild(Cluster *cluster, size_t index, const Rebuild *wanted) {
    Machine *machine = &cluster->machines[index];
    Error error;
    if (machine->agent && machine->snapshot.size) {
        if (!agent_rebuild(machine->agent, wanted, machine_now(cluster, index), &error)) {
            cluster_fail(cluster, "%s refuses a rebuild: %s", machine->id, error.message);
        }
        machine_settle(cluster, index);
    }
}

void change_rebuild(Cluster *cluster, size_t index, bool leaves_out) {
    const Machine *machine = &cluster->machines[index];
    if (!machine->agent) {
        return;
    }
    Error error;
    const Recipe *in_force = learner_recipe(machine_learner(cluster, index));
    Recipe *recipe = recipe_from_json(in_force->document, in_force->name, &error);
    Rebuild wanted = {.recipe = recipe};
    if (leaves_out && machine->log_count) {
        double time_s = machine->log[random_below(&cluster->random, machine->log_count)].time_s;
        wanted.leave_out = (TimeSpan){time_s, time_s + 0.5, NULL};
    }
    rebuild(cluster, index, &wanted);
    recipe_free(recipe);
}

void change_publish(Cluster *cluster, size_t index, const char *name, const char *learning) {
    const Machine *machine = &cluster->machines[index];
    if (!machine->agent) {
        return;
    }
    Error error;
    cJSON *document = cJSON_Duplicate(machine->fleet->recipe->document, true);
    json_set(document, "learning", cJSON_Duplicate(test_json("{%s}", learning), true));
    Recipe *recipe = recipe_from_json(document, name, &error);
    cr_assert(recipe, "%s", error.message);
    rebuild(cluster, index, &(Rebuild){recipe, .version = ++cluster->versions + 1});
    recipe_free(recipe);
    cJSON_Delete(document);
}

void change_remove(Cluster *cluster, size_t index, const char *name) {
    Error error;
    if (cluster->machines[index].agent) {
        cr_assert(agent_remove_model(cluster->machines[index].agent, name,
                                     machine_now(cluster, index), &error));
        machine_settle(cluster, index);
    }
}

void change_reset(Cluster *cluster, size_t index) {
    const Machine *machine = &cluster->machines[index];
    if (machine->agent && machine->snapshot.size) {
        agent_reset(machine->agent, random_bits(&cluster->random) | 1, machine_now(cluster, index));
        machine_settle(cluster, index);
    }
}
