/* Every command, in the order of `meshfit --help`. */
#pragma once

#include "client/common/cli.h"

typedef struct {
    const char *title;              /* NULL ends the list */
    const Command *const *commands; /* ends with NULL */
} CommandGroup;

extern const CommandGroup COMMAND_GROUPS[];

/* Counts through all groups; NULL past the last command. */
const Command *command_at(size_t index);
