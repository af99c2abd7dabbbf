/* Requests that want fresh reports. After a lull, each waits a moment for a round of polls. */
#pragma once

#include "daemon/coordinator/poller.h"
#include "daemon/io/http/server.h"

typedef struct Watchers Watchers;
typedef void (*WatchHandler)(void *context, HttpRequest *request);

Watchers *watchers_new(Loop *loop, Poller *poller, void *context);
/* Leaves their requests to the server, which answers them as it is freed. */
void watchers_free(Watchers *watchers);
/* Calls `handle` with the context, at once or within two seconds. If the request `wants_news`,
 * even the reports of a brisk pace are too old for it. */
void watchers_serve(Watchers *watchers, HttpRequest *request, bool wants_news, WatchHandler handle);
