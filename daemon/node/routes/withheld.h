/* What operators see of the guard, and how they overrule it. */
#pragma once

#include "daemon/node/host.h"

/* Adds `unwell_series`, and amends `health` for rejected rows, which never reach the guard. */
void withheld_complete_status(const Node *node, const char *model, cJSON *status);
void withheld_write_metrics(const Node *node, const char *model, const AgentReport *report,
                            Buffer *out);

/* Logs the release that the agent asks for, if it does. Call after each change. */
void withheld_poll(Node *node);

/* `context` is the Node. */
void route_withheld(void *context, HttpRequest *request);
void route_release(void *context, HttpRequest *request);
