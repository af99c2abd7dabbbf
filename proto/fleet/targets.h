/* What a report says of a model's targets, so that its reader needs no fleet file. */
#pragma once

#include "proto/base/json.h"
#include "proto/features/spec.h"

/* Adds `targets`, their names; `target_scale`, the root mean square of their scales; and
 * `has_classes`. */
void targets_describe(const ModelSpec *spec, cJSON *json);
/* A new object with just those keys of `json`. */
cJSON *targets_copy(const cJSON *json);
