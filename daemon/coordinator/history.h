/* The recent past of the fleet's status, in memory. The oldest points make way for new ones. */
#pragma once

#include "proto/base/json.h"

enum { HISTORY_MAX_POINTS = 3600, HISTORY_MAX_BYTES = 8 << 20 };

typedef struct History History;

History *history_new(void);
void history_free(History *history);
/* `status` is the body of /v1/status. Points stay in order even if the clock goes back. */
void history_add(History *history, double time_s, const cJSON *status);
/* Appends the body of /v1/history: the points after `since_s`, oldest first. */
void history_print(const History *history, double since_s, bool with_agents, Buffer *out);
