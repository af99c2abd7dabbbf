/* A JSON tree as a Compose file. */
#pragma once

#include "proto/base/json.h"

/* Appends the object as block YAML. Every string is quoted and has its $ doubled, so neither YAML
 * nor Compose reads anything into it. */
void yaml_print(const cJSON *object, Buffer *out);
