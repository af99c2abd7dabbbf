/* Files and pipes as inputs. Both functions borrow the names. */
#pragma once

#include "proto/shape/input.h"

Inputs input_files(const char *const *names, size_t count);
/* So that all can be read more than once, a pipe is copied to a temporary file with no name, which
 * therefore cannot be left behind. Free `files` also after an error. */
bool input_files_open(const char *const *names, size_t count, Inputs *files, Error *error);
