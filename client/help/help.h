/* The command tables as text for people and shells. */
#pragma once

#include "client/commands/commands.h"

extern const char HELP_SUMMARY[];

/* Lists the commands whose names start with `prefix`. */
void help_overview(const char *prefix, Buffer *out);
void help_command(const Command *command, Buffer *out);
/* "-c, --config FLEET". */
void help_option_label(const Option *option, Buffer *out);
/* meshfit(1), in roff. */
void help_man_page(Buffer *out);
void help_bash_completion(Buffer *out);
