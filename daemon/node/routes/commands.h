/* The routes that change an agent. Each answers once its change is durable. */
#pragma once

#include "daemon/node/host.h"

Commands *commands_new(Node *node);
/* Takes NULL too. */
void commands_free(Commands *commands);
/* Answers the commands whose save has ended. */
void commands_poll(Commands *commands);

/* `context` is the Node. */
/* False once the agent is stopping. */
bool commands_are_taken(const Node *node, Error *error);
/* Takes `answer`. */
void commands_answer_once_saved(Node *node, HttpRequest *request, cJSON *answer);

void route_put_topology(void *context, HttpRequest *request);
void route_forget(void *context, HttpRequest *request);
void route_reset(void *context, HttpRequest *request);
void route_remove_model(void *context, HttpRequest *request);
void route_renew(void *context, HttpRequest *request);
void route_recipe(void *context, HttpRequest *request);
void route_rebuild(void *context, HttpRequest *request);
