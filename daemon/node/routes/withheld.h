/* What operators see of the guard, and how they overrule it. */
#pragma once

#include "daemon/node/host.h"

/* Adds `unwell_series`. */
void withheld_complete_status(const Node *node, const char *model, cJSON *status);
void withheld_write_metrics(const Node *node, const char *model, const AgentReport *report,
                            Buffer *out);

/* `context` is the Node. */
void route_withheld(void *context, HttpRequest *request);
void route_incidents(void *context, HttpRequest *request);
void route_release(void *context, HttpRequest *request);
