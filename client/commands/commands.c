#include "client/commands/commands.h"

extern const Command command_run __attribute__((weak)), command_init __attribute__((weak)),
    command_up __attribute__((weak)), command_feed __attribute__((weak)),
    command_status __attribute__((weak)), command_wait __attribute__((weak)),
    command_predict __attribute__((weak)), command_score __attribute__((weak)),
    command_fit __attribute__((weak)), command_features __attribute__((weak)),
    command_export __attribute__((weak)), command_topology_show __attribute__((weak)),
    command_topology_set __attribute__((weak)), command_topology_check __attribute__((weak)),
    command_agent_add __attribute__((weak)), command_agent_retire __attribute__((weak)),
    command_apply __attribute__((weak)), command_forget __attribute__((weak)),
    command_reset __attribute__((weak)), command_rebuild __attribute__((weak)),
    command_keygen __attribute__((weak)), command_deploy_compose __attribute__((weak)),
    command_deploy_swarm __attribute__((weak)), command_simulate __attribute__((weak)),
    command_study_consensus __attribute__((weak)),
    command_study_moving_objects __attribute__((weak)), command_help __attribute__((weak)),
    command_ping __attribute__((weak));

static const Command *const LEARN[] = {
    &command_run, &command_init, &command_up, &command_feed, &command_status, &command_wait, NULL,
};
static const Command *const USE[] = {
    &command_predict, &command_score, &command_export, &command_fit, &command_features, NULL,
};
static const Command *const CHANGE[] = {
    &command_topology_show,  &command_topology_set,
    &command_topology_check, &command_agent_add,
    &command_agent_retire,   &command_apply,
    &command_forget,         &command_reset,
    &command_rebuild,        NULL,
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
    static const size_t SIZES[] = {6, 5, 9, 4, 4};
    for (size_t group = 0; COMMAND_GROUPS[group].title; group++) {
        for (size_t i = 0; i < SIZES[group]; i++) {
            if (COMMAND_GROUPS[group].commands[i] && index-- == 0) {
                return COMMAND_GROUPS[group].commands[i];
            }
        }
    }
    return NULL;
}
