/* The recent past of the fleet's status, in memory. The oldest points make way for new ones. */
#pragma once

#include "proto/base/json.h"

enum { HISTORY_MAX_POINTS = 3600, HISTORY_MAX_BYTES = 8 << 20 };

typedef struct History History;

History *history_new(void);
void history_free(History *history);
/* `status` is the body of /v1/status. Points stay in order even if the clock goes back. */
void history_add(History *history, double time_s, const cJSON *status);
/* Adds a point to the history of each model in `other_models`, and drops those of all others. */
void history_add_others(History *history, double time_s, const cJSON *status);
/* That of a model other than the default, or NULL. */
History *history_of_other(const History *history, const char *name);
/* Appends the body of /v1/history: the points after `since_s`, oldest first. NULL has none. */
void history_print(const History *history, double since_s, bool with_agents, Buffer *out);
