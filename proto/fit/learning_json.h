/* `learning` to and from JSON. */
#pragma once

#include "proto/base/json_read.h"
#include "proto/features/spec.h"
#include "proto/fit/method.h"

#define DEFAULT_METHOD METHOD_ADMM

/* Indexed by PenaltyKind, and ended by NULL. */
extern const char *const PENALTY_NAMES[];

Learning learning_default(Method method);

/* As in a fleet file, beside that model: an absent key has its default, and only what differs from
 * the defaults is written. Reading refuses settings that do not go together. */
Learning learning_from_file(JsonNode node, const ModelSpec *spec);
cJSON *learning_to_file(const Learning *learning, const ModelSpec *spec);

/* As in status and snapshots: every key that applies to the method, and what is absent is off. */
Learning learning_read(JsonNode node);
cJSON *learning_to_json(const Learning *learning);
