#include "daemon/io/link_listener.h"

#include "daemon/io/endpoint.h"
#include "daemon/io/log.h"
#include "daemon/io/loop_private.h"
#include "daemon/io/socket.h"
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

static int start_listening(LinkListener *listener, const Address *bound) {
    const TlsIdentity *identity = credentials_tls(listener->config->credentials, PORT_GOSSIP);
    char url[URL_SIZE];
    nng_listener endpoint;
    int result = nng_listener_create(&endpoint, listener->socket,
                                     endpoint_url(identity ? "tls+tcp" : "tcp", bound, false, url));
    if (result != 0) {
        return result;
    }
    nng_listener_set_size(endpoint, NNG_OPT_RECVMAXSZ,
                          listener->config->max_frame_bytes + LINK_HEADER_BYTES);
    nng_listener_set_bool(endpoint, NNG_OPT_TCP_NODELAY, true);
    /* Reaps, in the end, the connections of peers that vanished without a word. */
    nng_listener_set_bool(endpoint, NNG_OPT_TCP_KEEPALIVE, true);
    if (identity) {
        nng_tls_config *tls;
        result = endpoint_tls(identity, NULL, &tls);
        if (result == 0) {
            result = nng_listener_set_ptr(endpoint, NNG_OPT_TLS_CONFIG, tls);
            nng_tls_config_free(tls);
        }
    }
    return result != 0 ? result : nng_listener_start(endpoint, 0);
}

LinkListener *link_listener_new(Loop *loop, const LinksConfig *config, Error *error) {
    Address bound;
    if (!socket_plan_listener(config->credentials, PORT_GOSSIP, &config->address, config->listen,
                              &bound, error)) {
        return NULL;
    }
    LinkListener *listener = mem_alloc(1, sizeof *listener);
    listener->loop = loop;
    listener->config = config;
    int result = nng_rep0_open(&listener->socket);
    for (size_t i = 0; result == 0 && i < RESPONDER_COUNT; i++) {
        result = start_responder(listener, &listener->responders[i]);
    }
    if (result == 0) {
        result = start_listening(listener, &bound);
    }
    if (result != 0) {
        char text[ADDRESS_TEXT_SIZE];
        error_format(error, ERROR_SYSTEM, "cannot listen for gossip on %s: %s",
                     address_text(&bound, text),
                     result == NNG_EADDRINUSE ? "Address already in use" : nng_strerror(result));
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
    nng_close(listener->socket);
    free(listener);
}
