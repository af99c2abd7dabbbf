#include "daemon/io/stream_server.h"

#include "daemon/io/certificate.h"
#include "daemon/io/log.h"
#include "daemon/io/loop_private.h"
#include "daemon/io/socket.h"
#include "daemon/io/tls_session.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_BYTES = 256 << 10,
    MAX_UNSENT_BYTES = 64 << 20,
    MAX_CONNECTIONS = 4096,
    TOKEN_TIMEOUT_MS = 10000,
    LINGER_MS = 5000,
    KEEPALIVE_S = 60,
};

typedef enum { STREAM_AWAITING_TOKEN, STREAM_OPEN, STREAM_LINGERING, STREAM_GONE } StreamPhase;

struct Stream {
    uv_tcp_t tcp;
    uv_shutdown_t shutdown;
    StreamServer *server;
    StreamPhase phase;
    void *state;
    bool has_ended; /* nothing more will be read */
    bool is_shut;   /* nothing more will be written */
    int failure;    /* a libuv error that on_end has yet to report */
    Timer *timer;
    TlsSession *tls; /* NULL on a port without TLS */
    Buffer token;
    char peer[ADDRESS_TEXT_SIZE];
    TAILQ_ENTRY(Stream) entry;
};

struct StreamServer {
    uv_tcp_t listener;
    Loop *loop;
    StreamServerConfig config;
    char *scratch;                                /* every stream reads into this */
    Buffer plain;                                 /* and decrypts into this */
    gnutls_certificate_credentials_t certificate; /* NULL without TLS */
    bool has_refused_user;
    size_t count;
    size_t max_count;
    TAILQ_HEAD(, Stream) streams;
};

typedef struct {
    uv_write_t request;
    char bytes[];
} Write;

static uv_stream_t *as_uv(Stream *stream) {
    return (uv_stream_t *)&stream->tcp;
}

static void free_owner(uv_handle_t *handle) {
    free(handle->data);
}

static void destroy(Stream *stream) {
    stream->phase = STREAM_GONE;
    TAILQ_REMOVE(&stream->server->streams, stream, entry);
    stream->server->count--;
    timer_free(stream->timer);
    tls_session_free(stream->tls);
    buffer_free(&stream->token);
    uv_close((uv_handle_t *)&stream->tcp, free_owner);
}

static void refuse(Stream *stream, ErrorKind kind, const char *message) {
    char *line =
        mem_printf("{\"error\":{\"code\":\"%s\",\"message\":\"%s\"}}\n", error_code(kind), message);
    stream_write(stream, slice_of(line));
    free(line);
    stream_close(stream);
}

static void refuse_token(Stream *stream) {
    refuse(stream, ERROR_UNAUTHORIZED, "the first line must be the fleet's feed token");
}

static void open_stream(Stream *stream) {
    const StreamServerConfig *config = &stream->server->config;
    stream->phase = STREAM_OPEN;
    timer_stop(stream->timer);
    stream->state = config->on_open(config->context, stream);
}

/* Returns what follows the token's line. */
static Slice read_token(Stream *stream, Slice bytes) {
    const char *newline = memchr(bytes.data, '\n', bytes.size);
    size_t length = newline ? (size_t)(newline - bytes.data) + 1 : bytes.size;
    if (stream->token.size + length > TOKEN_MAX_BYTES + strlen("\r\n")) {
        refuse_token(stream);
        return bytes;
    }
    buffer_append(&stream->token, bytes.data, length);
    const Credentials *credentials = stream->server->config.credentials;
    Slice token = scan_trim(buffer_slice(&stream->token));
    if (newline && (credentials_grant_token(credentials, token).access & ACCESS_FEED)) {
        open_stream(stream);
    } else if (newline) {
        refuse_token(stream);
    }
    return (Slice){bytes.data + length, bytes.size - length};
}

static void end_input(Stream *stream, int cause) {
    stream->has_ended = true;
    uv_read_stop(as_uv(stream));
    if (stream->phase == STREAM_AWAITING_TOKEN) {
        refuse_token(stream);
    } else if (stream->phase == STREAM_OPEN) {
        Error failure;
        error_format(&failure, ERROR_UNAVAILABLE, "%s: %s", stream->peer, uv_strerror(cause));
        stream->server->config.on_end(stream->state, cause == UV_EOF ? NULL : &failure);
    } else if (stream->is_shut) {
        destroy(stream);
    }
}

static void lend_scratch(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    Stream *stream = handle->data;
    *buffer = uv_buf_init(stream->server->scratch, READ_BYTES - TLS_RECORD_BYTES);
}

static void take_bytes(Stream *stream, Slice bytes) {
    if (stream->phase == STREAM_AWAITING_TOKEN && bytes.size > 0) {
        bytes = read_token(stream, bytes);
    }
    if (stream->phase == STREAM_OPEN && bytes.size > 0) {
        stream->server->config.on_data(stream->state, bytes);
    }
}

static void take_encrypted(Stream *stream, Slice bytes) {
    Buffer *plain = &stream->server->plain;
    buffer_truncate(plain, 0);
    TlsState state = tls_session_receive(stream->tls, bytes, plain);
    take_bytes(stream, buffer_slice(plain));
    if (state == TLS_FOREIGN) {
        tls_session_free(stream->tls);
        stream->tls = NULL;
    }
    if (state == TLS_FOREIGN && stream->phase == STREAM_AWAITING_TOKEN) {
        refuse(stream, ERROR_UNAUTHORIZED,
               "this port speaks TLS; security.feed_tls set to false would allow plain text");
    } else if (state != TLS_OPEN) {
        end_input(stream, state == TLS_ENDED ? UV_EOF : UV_EPROTO);
    }
}

static void on_read(uv_stream_t *handle, ssize_t count, const uv_buf_t *buffer) {
    Stream *stream = handle->data;
    if (count < 0) {
        end_input(stream, (int)count);
        return;
    }
    Slice bytes = {buffer->base, (size_t)count};
    if (stream->tls && stream->phase != STREAM_LINGERING) {
        take_encrypted(stream, bytes);
    } else {
        take_bytes(stream, bytes);
    }
}

static void on_timer(void *context) {
    Stream *stream = context;
    if (stream->phase == STREAM_AWAITING_TOKEN) {
        refuse_token(stream);
    } else if (stream->phase == STREAM_LINGERING) {
        destroy(stream);
    } else if (!stream->has_ended) {
        end_input(stream, stream->failure);
    }
}

/* Connections that never sent a token give way to newcomers. */
static bool make_room(StreamServer *server) {
    Stream *stream;
    TAILQ_FOREACH(stream, &server->streams, entry) {
        if (stream->phase != STREAM_OPEN) {
            destroy(stream);
            return true;
        }
    }
    return false;
}

/* A sender that has closed its socket reads no refusal, so the log has the first. */
static void admit_user(Stream *stream, const Address *peer, const Address *own) {
    StreamServer *server = stream->server;
    Grant grant = credentials_grant_user(server->config.credentials, peer, own);
    if (grant.access & ACCESS_FEED) {
        open_stream(stream);
        return;
    }
    if (!server->has_refused_user) {
        log_warning("the feed port refused rows from %s: " NOT_THE_FLEETS_USER
                    ". A sender is known only while it waits for the answer",
                    grant.who);
    }
    server->has_refused_user = true;
    refuse(stream, ERROR_FORBIDDEN, "this user may not send rows: " NOT_THE_FLEETS_USER);
}

static void transmit(void *context, Slice bytes);

static void on_connection(uv_stream_t *listener, int status) {
    StreamServer *server = listener->data;
    if (status < 0) {
        return;
    }
    bool has_room = server->count < server->max_count || make_room(server);
    Stream *stream = mem_alloc(1, sizeof *stream);
    uv_tcp_init(listener->loop, &stream->tcp);
    stream->tcp.data = stream;
    stream->server = server;
    stream->timer = timer_new(server->loop, on_timer, stream);
    TAILQ_INSERT_TAIL(&server->streams, stream, entry);
    server->count++;
    int descriptor = -1;
    if (uv_accept(listener, as_uv(stream)) != 0 ||
        uv_fileno((uv_handle_t *)&stream->tcp, &descriptor) != 0) {
        destroy(stream);
        return;
    }
    Address peer;
    Address own;
    socket_ends(descriptor, &peer, &own);
    address_text(&peer, stream->peer);
    if (server->certificate) {
        stream->tls = tls_session_new(server->certificate, transmit, stream);
    }
    uv_tcp_nodelay(&stream->tcp, 1);
    uv_tcp_keepalive(&stream->tcp, 1, KEEPALIVE_S);
    stream_resume(stream);
    if (!has_room) {
        refuse(stream, ERROR_UNAVAILABLE, "the feed port has too many connections");
    } else if (credentials_guard(server->config.credentials, PORT_FEED)) {
        timer_start(stream->timer, TOKEN_TIMEOUT_MS, 0);
    } else {
        admit_user(stream, &peer, &own);
    }
}

StreamServer *stream_server_new(Loop *loop, const StreamServerConfig *config, Error *error) {
    int listener =
        socket_listen(config->credentials, PORT_FEED, &config->address, config->listen, error);
    if (listener < 0) {
        return NULL;
    }
    StreamServer *server = mem_alloc(1, sizeof *server);
    server->loop = loop;
    server->config = *config;
    server->scratch = mem_resize(NULL, READ_BYTES, 1);
    server->max_count = socket_connection_limit(MAX_CONNECTIONS);
    TAILQ_INIT(&server->streams);
    uv_tcp_init(loop_uv(loop), &server->listener);
    server->listener.data = server;
    int result = uv_tcp_open(&server->listener, listener);
    if (result == 0) {
        result = uv_listen((uv_stream_t *)&server->listener, SOMAXCONN, on_connection);
    } else {
        close(listener);
    }
    if (result != 0) {
        error_format(error, ERROR_SYSTEM, "cannot listen for the feed: %s", uv_strerror(result));
        stream_server_free(server);
        return NULL;
    }
    const TlsIdentity *tls = credentials_tls(config->credentials, PORT_FEED, &config->address);
    if (tls && !(server->certificate = certificate_open(tls, error))) {
        stream_server_free(server);
        return NULL;
    }
    return server;
}

void stream_server_free(StreamServer *server) {
    if (!server) {
        return;
    }
    while (!TAILQ_EMPTY(&server->streams)) {
        destroy(TAILQ_FIRST(&server->streams));
    }
    if (server->certificate) {
        gnutls_certificate_free_credentials(server->certificate);
    }
    buffer_free(&server->plain);
    free(server->scratch);
    uv_close((uv_handle_t *)&server->listener, free_owner);
}

size_t stream_server_connections(const StreamServer *server) {
    return server->count;
}

const char *stream_peer(const Stream *stream) {
    return stream->peer;
}

void stream_pause(Stream *stream) {
    uv_read_stop(as_uv(stream));
}

void stream_resume(Stream *stream) {
    if (!stream->has_ended) {
        uv_read_start(as_uv(stream), lend_scratch, on_read);
    }
}

size_t stream_unsent_bytes(const Stream *stream) {
    return uv_stream_get_write_queue_size((const uv_stream_t *)&stream->tcp);
}

/* A failed write counts as drained too. Reading then resumes, takes the rows that had already
 * arrived, and meets the failure itself. */
static void on_written(uv_write_t *request, int status) {
    (void)status;
    Stream *stream = request->handle->data;
    free(request);
    if (stream->phase == STREAM_OPEN && stream->server->config.on_drained &&
        stream_unsent_bytes(stream) == 0) {
        stream->server->config.on_drained(stream->state);
    }
}

static void transmit(void *context, Slice bytes) {
    Stream *stream = context;
    if (stream->failure != 0 || bytes.size == 0) {
        return;
    }
    if (stream_unsent_bytes(stream) + bytes.size > MAX_UNSENT_BYTES) {
        stream->failure = UV_ENOBUFS;
        timer_start(stream->timer, 0, 0);
        return;
    }
    Write *write = mem_resize(NULL, 1, sizeof *write + bytes.size);
    memcpy(write->bytes, bytes.data, bytes.size);
    uv_buf_t buffer = uv_buf_init(write->bytes, (unsigned)bytes.size);
    if (uv_write(&write->request, as_uv(stream), &buffer, 1, on_written) != 0) {
        free(write);
    }
}

void stream_write(Stream *stream, Slice bytes) {
    if (stream->tls) {
        tls_session_send(stream->tls, bytes);
    } else {
        transmit(stream, bytes);
    }
}

static void on_shut(uv_shutdown_t *request, int status) {
    Stream *stream = request->handle->data;
    stream->is_shut = true;
    if (stream->phase == STREAM_LINGERING && (stream->has_ended || status < 0)) {
        destroy(stream);
    }
}

void stream_close(Stream *stream) {
    stream->phase = STREAM_LINGERING;
    if (stream->tls) {
        tls_session_end(stream->tls);
    }
    stream_resume(stream);
    bool is_shutting = uv_shutdown(&stream->shutdown, as_uv(stream), on_shut) == 0;
    timer_start(stream->timer, is_shutting ? LINGER_MS : 0, 0);
}
