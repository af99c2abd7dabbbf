/* The flags that init and run share. */
#pragma once

#include "client/common/cli.h"
#include "proto/shape/options.h"

extern const Option COLUMN_OPTIONS[];
extern const Option LEARNING_OPTIONS[];

/* `options` starts as {0}. Free it also after an error. */
bool init_options_read(const Arguments *arguments, InitOptions *options, Error *error);
