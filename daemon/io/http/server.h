/* The HTTP server. It checks the route, the credentials and the limits, gathers and inflates the
 * body, and only then calls a handler. It answers 401, 403, 404, 405, 413, 415 and 503 itself, with
 * the usual error body. A GET route also serves HEAD. */
#pragma once

#include "daemon/io/credentials.h"
#include "daemon/io/loop.h"

typedef struct HttpServer HttpServer;
typedef struct HttpRequest HttpRequest;

typedef struct {
    const char *method; /* NULL ends the table */
    const char *path;   /* matched whole, without the query */
    Access access;
    uint32_t max_body_bytes; /* as sent and as inflated; 0 for 64 KiB */
    /* Must answer exactly once, at once or later. The request and all that it lends stay valid
     * until then, even if the client leaves. */
    void (*handle)(void *context, HttpRequest *request);
    /* Optional. Runs before the body is read, and may refuse the request with an error. */
    bool (*admit)(void *context, const HttpRequest *request, Error *error);
    /* For InfluxDB's clients: the token may come as ?p=, and errors are also where they look. */
    bool is_influx;
} HttpRoute;

typedef struct {
    Address address;
    const char *listen; /* overrides the host to bind, unless NULL or empty */
    const Credentials *credentials;
    const HttpRoute *routes; /* must outlive the server */
    void *context;
    /* Of all bodies and unsent answers together; past it a request gets 503. 0 for one and a half
     * times the largest route's limit. */
    size_t max_total_body_bytes;
    /* In one body; 0 for any number. A parsed value takes up to forty times its text. */
    size_t max_json_values;
    unsigned idle_timeout_s; /* 0 for 60 */
} HttpServerConfig;

typedef struct {
    uint64_t answers[6]; /* by the first digit of the status */
    size_t connections;
    size_t body_bytes; /* held now */
} HttpServerCounters;

HttpServer *http_server_new(Loop *loop, const HttpServerConfig *config, Error *error);
/* Sends the answers given so far, and 503 for the rest, whose requests are invalid from then on.
 * Not for use inside a handler. */
void http_server_free(HttpServer *server);
HttpServerCounters http_server_counters(const HttpServer *server);

const HttpRoute *http_route(const HttpRequest *request);
/* The value, or NULL. A header's name matches in any letter case. A query key with no value has the
 * value "". */
const char *http_header(const HttpRequest *request, const char *name);
const char *http_query(const HttpRequest *request, const char *name);
/* The token that let the request in; empty if none did. */
const char *http_token(const HttpRequest *request);
/* Whether the caller could use a route that needs this. */
bool http_has_access(const HttpRequest *request, Access access);
/* A NUL follows it. Another thread may read it until the answer. */
Slice http_body(const HttpRequest *request);
/* The body as JSON, for the caller to delete. */
cJSON *http_body_json(const HttpRequest *request, Error *error);

/* Adds a header to the coming answer. A value with control characters is left out. */
void http_add_header(HttpRequest *request, const char *name, const char *value);

/* Sets memory aside for an answer of up to that size, before it is made. */
bool http_reserve_answer(HttpRequest *request, uint64_t bytes, Error *error);

/* Each of these ends the request. `content_type` may be NULL when there is no body. */
void http_answer(HttpRequest *request, unsigned status, const char *content_type, Slice body);
/* Takes the buffer's contents, and leaves it empty. */
void http_answer_buffer(HttpRequest *request, unsigned status, const char *content_type,
                        Buffer *body);
/* The caller keeps `json`. */
void http_answer_json(HttpRequest *request, unsigned status, const cJSON *json);
/* With the status of the error's kind; 503 carries Retry-After. */
void http_answer_error(HttpRequest *request, const Error *error);
