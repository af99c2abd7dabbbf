/* Asynchronous requests to agents, with a token for each and the fleet's TLS. Connections are kept
 * and reused, and calls to one agent may overlap. */
#pragma once

#include "daemon/io/credentials.h"
#include "daemon/io/loop.h"

typedef struct HttpClient HttpClient;

typedef struct {
    const Member *agent;      /* its id and http address */
    const char *method;       /* GET when NULL */
    const char *path;         /* with its query */
    Slice body;               /* any bytes */
    const char *content_type; /* application/json when NULL */
    const char *viewer;       /* a token that the call is made for; NULL for this process's own */
    uint64_t timeout_ms;      /* of the whole call; 0 for 5,000 */
} HttpCall;

/* Valid during the callback. */
typedef struct {
    unsigned status; /* 0 when no answer came */
    Slice body;
    /* NULL for a 2xx answer. Otherwise the agent's own message with the kind of its status, or the
     * cause of the failure: ERROR_UNAUTHORIZED for TLS, and ERROR_UNAVAILABLE for the rest. */
    const Error *error;
} HttpResult;

typedef void (*HttpCallback)(void *context, const HttpResult *result);

HttpClient *http_client_new(Loop *loop, const Credentials *credentials, Error *error);
/* Drops the calls under way without calling back. Not for use inside one of its callbacks. */
void http_client_free(HttpClient *client);
/* Copies all of `call`, and calls back exactly once. */
void http_client_call(HttpClient *client, const HttpCall *call, HttpCallback callback,
                      void *context);
