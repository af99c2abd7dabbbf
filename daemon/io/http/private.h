/* Shared by the files of the HTTP server. */
#pragma once

#include "daemon/io/http/body.h"
#include "daemon/io/http/server.h"
#include "daemon/io/loop_private.h"

#include <microhttpd.h>

typedef enum {
    REQUEST_READING,
    REQUEST_DISCARDING, /* refused and answered while its body still arrives */
    REQUEST_HANDLING,   /* inside the handler */
    REQUEST_DEFERRED,   /* the connection is suspended until the answer */
    REQUEST_ANSWERED,
} RequestState;

struct HttpRequest {
    HttpServer *server;
    struct MHD_Connection *connection;
    RequestState state;
    const HttpRoute *route;
    const Address *peer;
    Grant grant;
    Buffer token;
    HttpBody body;
    uint64_t discard_until_ms;
    unsigned status;
    Buffer headers; /* of the answer: a name and a value by turns, each ended by a NUL */
    Buffer answer;
    size_t answer_bytes; /* its share of the budget */
};

typedef struct HttpConnection {
    int descriptor;
    Address peer;
    Grant user; /* in a fleet without tokens */
    bool is_evicted;
    HttpRequest *request; /* NULL between requests */
    TAILQ_ENTRY(HttpConnection) entry;
} HttpConnection;

struct HttpServer {
    HttpServerConfig config;
    struct MHD_Daemon *daemon;
    Watch *watch;
    Timer *timer;
    bool is_closing;
    BodyBudget budget;
    HttpServerCounters counters;
    size_t max_connections;
    TAILQ_HEAD(, HttpConnection) connections; /* the one with the oldest request first */
};

/* Finds the route, checks credentials and limits, and prepares for the body. Answers the request
 * if it is refused. */
void http_admit(HttpRequest *request, const char *method, const char *path);
/* Says who asked, if an answered request has changed the fleet. */
void http_log_change(const HttpRequest *request);

/* An error with a status and code that no ErrorKind stands for. */
void http_answer_problem(HttpRequest *request, unsigned status, const char *code,
                         const char *message);
/* Changes the answer's share of the budget. */
void http_charge_answer(HttpRequest *request, size_t bytes);
/* Hands the answer to libmicrohttpd. */
bool http_queue_answer(HttpRequest *request);
/* Writes the answer to the connection directly, since libmicrohttpd cannot answer in mid-body. */
void http_interrupt_with_answer(HttpRequest *request);
