/* Files that can be read more than once. A pipe is first copied to a temporary file with no name,
 * which therefore cannot be left behind. */
#pragma once

#include "proto/shape/input.h"

/* Borrows the names. Free `files` also after an error. */
bool input_files_open(const char *const *names, size_t count, Inputs *files, Error *error);
