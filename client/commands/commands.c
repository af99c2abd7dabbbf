#include "client/commands/commands.h"

extern const Command command_run, command_init, command_up, command_feed, command_status,
    command_wait, command_predict, command_score, command_explain, command_fit, command_features,
    command_export, command_topology_show, command_topology_set, command_topology_check,
    command_agent_add, command_agent_retire, command_apply, command_withheld, command_release,
    command_forget, command_reset, command_rebuild, command_retune, command_keygen,
    command_deploy_compose, command_deploy_swarm, command_simulate, command_study_consensus,
    command_study_moving_objects, command_help, command_ping, command_model_add,
    command_model_remove, command_model_list;

static const Command *const LEARN[] = {
    &command_run, &command_init, &command_up, &command_feed, &command_status, &command_wait, NULL,
};
static const Command *const USE[] = {
    &command_predict,  &command_score, &command_explain, &command_export, &command_fit,
    &command_features, NULL,
};
static const Command *const CHANGE[] = {
    &command_model_add,    &command_model_remove,   &command_model_list, &command_topology_show,
    &command_topology_set, &command_topology_check, &command_agent_add,  &command_agent_retire,
    &command_apply,        &command_withheld,       &command_release,    &command_forget,
    &command_reset,        &command_rebuild,        &command_retune,     NULL,
};
static const Command *const DEPLOY[] = {
    &command_keygen, &command_deploy_compose, &command_deploy_swarm, &command_ping, NULL,
};
static const Command *const EXPLORE[] = {
    &command_simulate, &command_study_consensus, &command_study_moving_objects, &command_help, NULL,
};

const CommandGroup COMMAND_GROUPS[] = {
    {"Learn", LEARN},   {"Use a model", USE}, {"Change a running fleet", CHANGE},
    {"Deploy", DEPLOY}, {"Explore", EXPLORE}, {0},
};

const Command *command_at(size_t index) {
    for (const CommandGroup *group = COMMAND_GROUPS; group->title; group++) {
        for (const Command *const *command = group->commands; *command; command++) {
            if (index-- == 0) {
                return *command;
            }
        }
    }
    return NULL;
}
