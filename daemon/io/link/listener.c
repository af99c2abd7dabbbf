#include "daemon/io/link/listener.h"

#include "daemon/io/certificate.h"
#include "daemon/io/endpoint.h"
#include "daemon/io/link/dial.h"
#include "daemon/io/link/operation.h"
#include "daemon/io/link/patience.h"
#include "daemon/io/log.h"
#include "daemon/io/socket.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_CALLERS = 4096,
    OPENING_MS = 60000, /* of silence before the first request */
    ACCEPT_RETRY_MS = 100,
};

/* The first frame on a line is this mark, the version, and the lender's id. */
static const uint32_t LINE_MARK = 0x4e4c464d; /* "MFLN" */
enum { LINE_VERSION = 1 };

typedef struct Caller {
    LinkListener *listener;
    Channel *channel;             /* NULL while a line is being dialled */
    GossipDial *line;             /* NULL if the peer dialled */
    char borrower[AGENT_ID_SIZE]; /* of a line */
    char proven[AGENT_ID_SIZE];   /* by its certificate */
    bool has_asked;
    uint64_t opened_ms;
    Timer *deadline;
    TAILQ_ENTRY(Caller) entry;
} Caller;

struct LinkListener {
    Loop *loop;
    const LinksConfig *config;
    LineTaker take_line;
    void *context;
    nng_stream_listener *port; /* NULL without an address */
    Operation accepting;
    Timer *retry;
    TAILQ_HEAD(, Caller) callers; /* the first gives way when there are too many */
    size_t caller_count;
};

static void caller_free(Caller *caller) {
    TAILQ_REMOVE(&caller->listener->callers, caller, entry);
    caller->listener->caller_count--;
    channel_free(caller->channel);
    gossip_dial_free(caller->line);
    timer_free(caller->deadline);
    free(caller);
}

static void hang_up(void *context) {
    Caller gone = *(Caller *)context;
    const LinksConfig *config = gone.listener->config;
    caller_free(context);
    if (*gone.borrower && gone.has_asked) {
        config->on_line(config->context, gone.borrower, LINE_RETURNED);
    }
}

static void on_failure(void *context, int result) {
    (void)result;
    hang_up(context);
}

static void on_progress(void *context) {
    Caller *caller = context;
    uint64_t idle_ms = 2 * caller->listener->config->heartbeat_ms + PATIENCE_MAX_MS;
    timer_start(caller->deadline, caller->has_asked ? idle_ms : OPENING_MS, 0);
}

static const TlsIdentity *identity_of(const Caller *caller) {
    const LinksConfig *config = caller->listener->config;
    return credentials_tls(config->credentials, PORT_GOSSIP, &config->address);
}

/* Returns false if the frame is not the opening of a line. */
static bool hand_over_line(Caller *caller, Slice frame) {
    WireReader reader = {.rest = frame};
    char lender[AGENT_ID_SIZE];
    if (caller->line || wire_get_u32(&reader) != LINE_MARK ||
        wire_get_u8(&reader) != LINE_VERSION) {
        return false;
    }
    wire_get_text(&reader, lender, sizeof lender);
    bool is_sound =
        wire_finished(&reader) && (!identity_of(caller) || strcmp(lender, caller->proven) == 0);
    Caller taken = *caller;
    caller->channel = NULL;
    caller_free(caller);
    taken.listener->take_line(taken.listener->context, is_sound ? lender : "", taken.channel,
                              clock_now().monotonic_ms - taken.opened_ms);
    return true;
}

static void on_request(void *context, Slice frame) {
    Caller *caller = context;
    LinkListener *listener = caller->listener;
    const LinksConfig *config = listener->config;
    const TlsIdentity *identity = identity_of(caller);
    if (identity && !caller->line && !caller->has_asked) {
        certificate_take_proof(identity, config->id, &frame, caller->proven);
    }
    if (hand_over_line(caller, frame)) {
        return;
    }
    caller->has_asked = true;
    TAILQ_REMOVE(&listener->callers, caller, entry);
    TAILQ_INSERT_TAIL(&listener->callers, caller, entry);
    Buffer reply = {0};
    config->on_request(config->context, identity ? caller->proven : NULL, frame, &reply);
    if (reply.size <= config->max_frame_bytes) {
        channel_send(caller->channel, buffer_slice(&reply));
    } else {
        log_warning("cannot send a gossip reply of %zu bytes; the limit is %zu", reply.size,
                    config->max_frame_bytes);
        hang_up(caller);
    }
    buffer_free(&reply);
}

/* A newcomer stands first, so that a crowd of silent connections displaces no neighbour. */
static Caller *caller_new(LinkListener *listener) {
    Caller *caller = mem_alloc(1, sizeof *caller);
    caller->listener = listener;
    caller->opened_ms = clock_now().monotonic_ms;
    caller->deadline = timer_new(listener->loop, hang_up, caller);
    TAILQ_INSERT_HEAD(&listener->callers, caller, entry);
    listener->caller_count++;
    on_progress(caller);
    return caller;
}

static void connect_caller(Caller *caller, nng_stream *stream) {
    const LinkListener *listener = caller->listener;
    caller->channel = channel_new(listener->loop, stream, listener->config->max_frame_bytes,
                                  (ChannelEvents){caller, on_progress, on_request, on_failure});
}

static void add_caller(LinkListener *listener, nng_stream *stream) {
    if (!endpoint_is_trusted(listener->config->credentials, stream, false)) {
        nng_stream_free(stream);
        return;
    }
    if (listener->caller_count >= socket_connection_limit(MAX_CALLERS)) {
        hang_up(TAILQ_FIRST(&listener->callers));
    }
    connect_caller(caller_new(listener), stream);
}

static void on_line_dialed(void *context, nng_stream *stream, int result) {
    Caller *caller = context;
    if (!stream) {
        on_failure(caller, result);
        return;
    }
    Buffer opening = {0};
    wire_put_u32(&opening, LINE_MARK);
    wire_put_u8(&opening, LINE_VERSION);
    wire_put_text(&opening, caller->listener->config->id);
    gossip_dial_sign(caller->line, caller->listener->config->id, &opening);
    connect_caller(caller, stream);
    channel_send(caller->channel, buffer_slice(&opening));
    buffer_free(&opening);
}

void link_listener_lend(LinkListener *listener, const Member *peer) {
    Caller *caller;
    TAILQ_FOREACH(caller, &listener->callers, entry) {
        if (!caller->has_asked && strcmp(caller->borrower, peer->id) == 0) {
            return;
        }
    }
    caller = caller_new(listener);
    memcpy(caller->borrower, peer->id, AGENT_ID_SIZE);
    memcpy(caller->proven, peer->id, AGENT_ID_SIZE); /* the dial checks its certificate */
    caller->line = gossip_dial_new(listener->loop, listener->config->credentials, peer,
                                   on_line_dialed, caller);
}

static void accept_next(void *context) {
    LinkListener *listener = context;
    nng_stream_listener_accept(listener->port, listener->accepting.aio);
}

static void on_accepted(void *context) {
    LinkListener *listener = context;
    if (nng_aio_result(listener->accepting.aio) == 0) {
        add_caller(listener, nng_aio_get_output(listener->accepting.aio, 0));
        accept_next(listener);
    } else {
        timer_start(listener->retry, ACCEPT_RETRY_MS, 0);
    }
}

static nng_stream_listener *open_port(const LinksConfig *config, Error *error) {
    Address bound;
    if (!socket_plan_listener(config->credentials, PORT_GOSSIP, &config->address, config->listen,
                              &bound, error)) {
        return NULL;
    }
    nng_stream_listener *port = NULL;
    int result = endpoint_listen(config->credentials, &bound, &port);
    if (result != 0) {
        char text[ADDRESS_TEXT_SIZE];
        error_format(error, ERROR_SYSTEM, "cannot listen for gossip on %s: %s",
                     address_text(&bound, text),
                     result == NNG_EADDRINUSE ? "Address already in use" : nng_strerror(result));
        nng_stream_listener_free(port);
        return NULL;
    }
    return port;
}

LinkListener *link_listener_new(Loop *loop, const LinksConfig *config, LineTaker take_line,
                                void *context, Error *error) {
    nng_stream_listener *port = NULL;
    if (config->address.port != 0 && !(port = open_port(config, error))) {
        return NULL;
    }
    LinkListener *listener = mem_alloc(1, sizeof *listener);
    *listener = (LinkListener){.loop = loop,
                               .config = config,
                               .take_line = take_line,
                               .context = context,
                               .port = port,
                               .retry = timer_new(loop, accept_next, listener)};
    TAILQ_INIT(&listener->callers);
    operation_init(&listener->accepting, loop, on_accepted, listener);
    if (port) {
        accept_next(listener);
    }
    return listener;
}

void link_listener_free(LinkListener *listener) {
    if (listener->port) {
        nng_stream_listener_close(listener->port);
    }
    operation_free_with_stream(&listener->accepting);
    for (Caller *caller = TAILQ_FIRST(&listener->callers), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, entry);
        caller_free(caller);
    }
    nng_stream_listener_free(listener->port);
    timer_free(listener->retry);
    free(listener);
}
