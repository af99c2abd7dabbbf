#include "daemon/io/link_listener.h"

#include "daemon/io/link_port.h"
#include "daemon/io/log.h"
#include "daemon/io/loop_private.h"
#include "proto/base/memory.h"

#include <nng/protocol/reqrep0/rep.h>
#include <stdlib.h>

/* Requests past this many wait inside NNG, one for each connection. */
enum { RESPONDER_COUNT = 8 };

/* Receives on NNG's threads, answers on the loop, and starts again. */
typedef struct {
    LinkListener *listener;
    nng_ctx context;
    nng_aio *receiving;
    nng_aio *sending;
    nng_pipe pipe;
    LoopEvent received;
} Responder;

struct LinkListener {
    Loop *loop;
    const LinksConfig *config;
    nng_socket socket;
    LinkPort *port;
    Responder responders[RESPONDER_COUNT];
};

/* On NNG's threads. A receive fails only when the listener is closing. */
static void on_received(void *context) {
    Responder *responder = context;
    if (nng_aio_result(responder->receiving) == 0) {
        loop_post(responder->listener->loop, &responder->received);
    }
}

/* On NNG's threads. */
static void on_sent(void *context) {
    Responder *responder = context;
    if (nng_aio_result(responder->sending) != 0) {
        nng_msg_free(nng_aio_get_msg(responder->sending));
        nng_pipe_close(responder->pipe);
    }
    nng_aio_set_msg(responder->sending, NULL);
    nng_ctx_recv(responder->context, responder->receiving);
}

static void respond(void *context) {
    Responder *responder = context;
    const LinksConfig *config = responder->listener->config;
    nng_msg *message = nng_aio_get_msg(responder->receiving);
    nng_aio_set_msg(responder->receiving, NULL);
    responder->pipe = nng_msg_get_pipe(message);

    Buffer reply = {0};
    config->on_request(config->context, (Slice){nng_msg_body(message), nng_msg_len(message)},
                       &reply);
    nng_msg_clear(message);
    if (reply.size <= config->max_frame_bytes &&
        nng_msg_append(message, buffer_slice(&reply).data, reply.size) == 0) {
        nng_aio_set_msg(responder->sending, message);
        nng_ctx_send(responder->context, responder->sending);
    } else {
        log_warning("cannot send a gossip reply of %zu bytes; the limit is %zu", reply.size,
                    config->max_frame_bytes);
        nng_msg_free(message);
        nng_pipe_close(responder->pipe);
        nng_ctx_recv(responder->context, responder->receiving);
    }
    buffer_free(&reply);
}

static int start_responder(LinkListener *listener, Responder *responder) {
    responder->listener = listener;
    responder->received = (LoopEvent){.callback = respond, .context = responder};
    int result = nng_ctx_open(&responder->context, listener->socket);
    if (result == 0) {
        result = nng_aio_alloc(&responder->receiving, on_received, responder);
    }
    if (result == 0) {
        result = nng_aio_alloc(&responder->sending, on_sent, responder);
    }
    if (result == 0) {
        nng_aio_set_timeout(responder->sending,
                            (nng_duration)size_min(listener->config->timeout_ms, INT32_MAX));
        nng_ctx_recv(responder->context, responder->receiving);
    }
    return result;
}

LinkListener *link_listener_new(Loop *loop, const LinksConfig *config, Error *error) {
    LinkListener *listener = mem_alloc(1, sizeof *listener);
    listener->loop = loop;
    listener->config = config;
    int result = nng_rep0_open(&listener->socket);
    for (size_t i = 0; result == 0 && i < RESPONDER_COUNT; i++) {
        result = start_responder(listener, &listener->responders[i]);
    }
    if (result == 0) {
        listener->port = link_port_new(loop, config, listener->socket, error);
    } else {
        error_format(error, ERROR_SYSTEM, "cannot start NNG: %s", nng_strerror(result));
    }
    if (!listener->port) {
        link_listener_free(listener);
        return NULL;
    }
    return listener;
}

static void stop_responder(Responder *responder) {
    /* In this order, since the end of a send starts a receive. */
    nng_aio_stop(responder->sending);
    nng_aio_stop(responder->receiving);
    if (responder->received.is_posted) {
        loop_withdraw(responder->listener->loop, &responder->received);
        nng_msg_free(nng_aio_get_msg(responder->receiving));
    }
    nng_aio_free(responder->sending);
    nng_aio_free(responder->receiving);
    nng_ctx_close(responder->context);
}

void link_listener_free(LinkListener *listener) {
    if (!listener) {
        return;
    }
    for (size_t i = 0; i < RESPONDER_COUNT; i++) {
        stop_responder(&listener->responders[i]);
    }
    link_port_free(listener->port);
    nng_close(listener->socket);
    free(listener);
}
