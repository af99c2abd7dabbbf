/* `meshfitd agent`: the host around an agent's state machine. */
#pragma once

#include "proto/fleet/fleet.h"

typedef struct {
    const Fleet *fleet;
    const char *id;
    const char *state_folder; /* the process's own; made if absent */
    bool rebuilds;            /* if the state was made under other settings than the fleet's */
    bool accepts_loss;        /* of the rows that such a rebuild no longer has */
} NodeOptions;

/* Serves until SIGTERM or SIGINT. */
bool node_run(const NodeOptions *options, Error *error);
/* Checks all that a start checks before it touches state or ports. */
bool node_check(const NodeOptions *options, Error *error);
