/* libmicrohttpd on the loop: its epoll descriptor, its connections, and each request's course. */
#include "daemon/io/http/private.h"
#include "daemon/io/socket.h"
#include "daemon/io/tls_session.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_CONNECTIONS = 4096,
    /* Room for newcomers while the connections that they evicted are being closed. */
    EVICTION_MARGIN = 32,
    DEFAULT_IDLE_TIMEOUT_S = 60,
    DISCARD_S = 5,
    MIN_BUDGET_BYTES = 1 << 20,
    CLOSING_TURNS = 4,
};

static HttpConnection *connection_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static bool is_deferred(const HttpConnection *connection) {
    return connection->request && connection->request->state == REQUEST_DEFERRED;
}

/* A full server drops the connection that has gone longest without a new request, so idle or
 * trickling clients cannot lock others out. */
static void evict_one(HttpServer *server) {
    HttpConnection *connection;
    TAILQ_FOREACH(connection, &server->connections, entry) {
        if (!connection->is_evicted && !is_deferred(connection)) {
            connection->is_evicted = true;
            shutdown(connection->descriptor, SHUT_RDWR);
            return;
        }
    }
}

static void on_connection(void *context, struct MHD_Connection *handle, void **slot,
                          enum MHD_ConnectionNotificationCode code) {
    HttpServer *server = context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        HttpConnection *connection = *slot;
        TAILQ_REMOVE(&server->connections, connection, entry);
        server->counters.connections--;
        free(connection);
        return;
    }
    if (++server->counters.connections > server->max_connections) {
        evict_one(server);
    }
    HttpConnection *connection = mem_alloc(1, sizeof *connection);
    connection->descriptor =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    Address own;
    socket_ends(connection->descriptor, &connection->peer, &own);
    if (!credentials_guard(server->config.credentials, PORT_HTTP)) {
        connection->user =
            credentials_grant_user(server->config.credentials, &connection->peer, &own);
    }
    TAILQ_INSERT_TAIL(&server->connections, connection, entry);
    *slot = connection;
}

/* Closing a socket with unread input resets it, and the client may then lose the answer. So the
 * rest of the body is read and dropped, for a short while. */
static void refuse_mid_body(HttpRequest *request) {
    http_interrupt_with_answer(request);
    request->state = REQUEST_DISCARDING;
    request->discard_until_ms = clock_now().monotonic_ms + (uint64_t)DISCARD_S * 1000;
    MHD_set_connection_option(request->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)DISCARD_S);
}

static bool on_head(HttpRequest *request, const char *method, const char *path) {
    HttpServer *server = request->server;
    HttpConnection *connection = connection_of(request->connection);
    connection->request = request;
    request->peer = &connection->peer;
    request->grant = connection->user;
    TAILQ_REMOVE(&server->connections, connection, entry);
    TAILQ_INSERT_TAIL(&server->connections, connection, entry);

    http_admit(request, method, path);
    if (request->state != REQUEST_ANSWERED) {
        return true;
    }
    const char *expect = http_header(request, "Expect");
    if (expect && strcasecmp(expect, "100-continue") == 0) {
        return http_queue_answer(request);
    }
    const char *length = http_header(request, "Content-Length");
    if ((length && strcmp(length, "0") != 0) || http_header(request, "Transfer-Encoding")) {
        refuse_mid_body(request);
    }
    return true;
}

static bool on_piece(HttpRequest *request, Slice piece) {
    if (request->state != REQUEST_READING) {
        return clock_now().monotonic_ms < request->discard_until_ms;
    }
    Error error;
    if (!http_body_add(&request->body, piece, &error)) {
        http_answer_error(request, &error);
        refuse_mid_body(request);
    }
    return true;
}

static void answer_closing(HttpRequest *request) {
    http_answer_error(request, &(Error){ERROR_UNAVAILABLE, "the daemon is stopping"});
}

/* Runs when the body is complete, and again when a deferred request is resumed. */
static bool on_complete(HttpRequest *request) {
    if (request->state == REQUEST_READING) {
        Error error;
        request->state = REQUEST_HANDLING;
        if (request->server->is_closing) {
            answer_closing(request);
        } else if (http_body_finish(&request->body, &error)) {
            request->route->handle(request->server->config.context, request);
        } else {
            http_answer_error(request, &error);
        }
    }
    if (request->state == REQUEST_HANDLING) {
        request->state = REQUEST_DEFERRED;
        MHD_suspend_connection(request->connection);
        return true;
    }
    return request->state == REQUEST_ANSWERED && http_queue_answer(request);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **slot) {
    (void)version;
    HttpServer *server = context;
    HttpRequest *request = *slot;
    bool keep_open;
    if (!request) {
        if (server->is_closing) {
            return MHD_NO;
        }
        request = *slot = mem_alloc(1, sizeof *request);
        request->server = server;
        request->connection = connection;
        keep_open = on_head(request, method, path);
    } else if (*size > 0) {
        keep_open = on_piece(request, (Slice){data, *size});
        *size = 0;
    } else {
        keep_open = on_complete(request);
    }
    return keep_open ? MHD_YES : MHD_NO;
}

static void on_finished(void *context, struct MHD_Connection *connection, void **slot,
                        enum MHD_RequestTerminationCode code) {
    (void)context;
    (void)code;
    HttpRequest *request = *slot;
    if (request) {
        connection_of(connection)->request = NULL;
        http_body_free(&request->body);
        http_charge_answer(request, 0);
        buffer_free(&request->token);
        buffer_free(&request->headers);
        buffer_free(&request->answer);
        free(request);
        *slot = NULL;
    }
}

static void run(void *context) {
    HttpServer *server = context;
    timer_stop(server->timer);
    MHD_run(server->daemon);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    if (MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES) {
        timer_start(server->timer, wait_ms, 0);
    }
}

static struct MHD_Daemon *start_daemon(HttpServer *server, int listener) {
    const TlsIdentity *tls =
        credentials_tls(server->config.credentials, PORT_HTTP, &server->config.address);
    struct MHD_OptionItem tls_options[] = {
        {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, tls ? tls->certificate : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, tls ? tls->key : NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (tls ? MHD_USE_TLS : 0);
    unsigned idle_s = server->config.idle_timeout_s;
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)server->max_connections + EVICTION_MARGIN,
        MHD_OPTION_CONNECTION_TIMEOUT, idle_s > 0 ? idle_s : DEFAULT_IDLE_TIMEOUT_S,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_finished, server,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_END);
    // clang-format on
}

static size_t body_budget(const HttpServerConfig *config) {
    size_t budget = MIN_BUDGET_BYTES;
    for (const HttpRoute *route = config->routes; route->method; route++) {
        budget = size_max(budget, (size_t)route->max_body_bytes / 2 * 3);
    }
    return config->max_total_body_bytes > 0 ? config->max_total_body_bytes : budget;
}

HttpServer *http_server_new(Loop *loop, const HttpServerConfig *config, Error *error) {
    int listener =
        socket_listen(config->credentials, PORT_HTTP, &config->address, config->listen, error);
    if (listener < 0) {
        return NULL;
    }
    HttpServer *server = mem_alloc(1, sizeof *server);
    server->config = *config;
    server->budget.max_bytes = body_budget(config);
    server->max_connections = socket_connection_limit(MAX_CONNECTIONS);
    server->timer = timer_new(loop, run, server);
    TAILQ_INIT(&server->connections);
    server->daemon = start_daemon(server, listener);
    if (server->daemon) {
        int events = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
        server->watch = watch_new(loop, events, run, server, error);
    } else {
        error_format_errno(error, "cannot start the HTTP server");
    }
    if (!server->watch) {
        http_server_free(server);
        return NULL;
    }
    return server;
}

void http_server_free(HttpServer *server) {
    if (!server) {
        return;
    }
    server->is_closing = true;
    HttpConnection *connection;
    TAILQ_FOREACH(connection, &server->connections, entry) {
        if (is_deferred(connection)) {
            answer_closing(connection->request);
        }
    }
    watch_free(server->watch);
    if (server->daemon) {
        /* Resuming, queueing and writing an answer each take a turn. */
        for (unsigned turn = 0; turn < CLOSING_TURNS; turn++) {
            MHD_run(server->daemon);
        }
        MHD_stop_daemon(server->daemon);
    }
    timer_free(server->timer);
    free(server);
}

HttpServerCounters http_server_counters(const HttpServer *server) {
    HttpServerCounters counters = server->counters;
    counters.body_bytes = server->budget.held_bytes;
    return counters;
}
