/* The agent's HTTP interface. Every handler's context is the Node. */
#pragma once

#include "daemon/node/host.h"
#include "daemon/node/ingest/row_options.h"

extern const HttpRoute NODE_ROUTES[];

/* The query's options, with the body as their piece's text. Free them also after an error. */
bool route_read_options(const HttpRequest *request, RowOptions *options, Error *error);

void route_rows(void *context, HttpRequest *request);
void route_predict(void *context, HttpRequest *request);
/* The query's `flush`, or 0. */
bool read_flush(const HttpRequest *request, uint64_t *flush, Error *error);
void route_status(void *context, HttpRequest *request);
/* See AgentHost. */
void status_complete(void *context, cJSON *status);
void route_metrics(void *context, HttpRequest *request);

typedef struct {
    uint64_t rows;
    uint64_t lost; /* of those, the ones that the log no longer keeps */
} KeptRowCounts;

KeptRowCounts node_count_kept_rows(const Node *node, const char *model);
