/* The file that a command is told to write. */
#pragma once

#include "client/common/cli.h"

/* Refuses a path given to `option` that is one of the files to read, or cannot be written. Call it
 * first, so that a slip costs neither data nor a long wait. */
bool output_check(const Arguments *arguments, const char *option, Error *error);
