/* The asking side of the gossip links. A link lives for as long as its connection works: any
 * failure ends it, so no late reply, resend or hidden redial outlives an exchange. */
#include "daemon/io/links.h"

#include "daemon/io/endpoint.h"
#include "daemon/io/link_dialer.h"
#include "daemon/io/link_listener.h"
#include "daemon/io/loop_private.h"
#include "proto/base/memory.h"

#include <nng/protocol/reqrep0/req.h>
#include <stdlib.h>
#include <string.h>

typedef enum { LINK_FAILED, LINK_DIALING, LINK_IDLE, LINK_ASKING } LinkState;

typedef struct Link {
    Links *links;
    Member peer;
    LinkState state;
    nng_socket socket;
    LinkDialer *dialer; /* in LINK_DIALING */
    nng_aio *sending;
    nng_aio *receiving;
    nng_msg *request; /* until the link is connected */
    Timer *deadline;
    Error failure; /* in LINK_FAILED, until the timer reports it */

    LoopEvent connected;
    LoopEvent replied;
    LoopEvent lost;
    TAILQ_ENTRY(Link) entry;
} Link;

struct Links {
    Loop *loop;
    LinksConfig config;
    LinkListener *listener;
    TAILQ_HEAD(, Link) peers;
};

static void link_free(Link *link) {
    Links *links = link->links;
    TAILQ_REMOVE(&links->peers, link, entry);
    nng_aio_stop(link->sending);
    nng_aio_stop(link->receiving);
    link_dialer_free(link->dialer);
    nng_close(link->socket);
    if (link->replied.is_posted) {
        nng_msg_free(nng_aio_get_msg(link->receiving));
    }
    loop_withdraw(links->loop, &link->connected);
    loop_withdraw(links->loop, &link->replied);
    loop_withdraw(links->loop, &link->lost);
    nng_aio_free(link->sending);
    nng_aio_free(link->receiving);
    nng_msg_free(link->request);
    timer_free(link->deadline);
    free(link);
}

static void fail(Link *link) {
    const LinksConfig *config = &link->links->config;
    Member peer = link->peer;
    Error cause = link->failure;
    link_free(link);
    config->on_failure(config->context, peer.id, &cause);
}

static void on_deadline(void *context) {
    Link *link = context;
    if (link->state != LINK_FAILED) {
        endpoint_explain_timeout(link->links->config.timeout_ms, &link->peer.gossip,
                                 link->state == LINK_ASKING, &link->failure);
    }
    fail(link);
}

/* On NNG's threads. A receive may start only once its send is complete. */
static void on_sent(void *context) {
    Link *link = context;
    if (nng_aio_result(link->sending) == 0) {
        nng_recv_aio(link->socket, link->receiving);
    } else {
        nng_msg_free(nng_aio_get_msg(link->sending));
        loop_post(link->links->loop, &link->lost);
    }
}

/* On NNG's threads. */
static void on_received(void *context) {
    Link *link = context;
    loop_post(link->links->loop,
              nng_aio_result(link->receiving) == 0 ? &link->replied : &link->lost);
}

/* On NNG's threads. */
static void on_pipe_event(nng_pipe pipe, nng_pipe_ev event, void *context) {
    (void)pipe;
    Link *link = context;
    loop_post(link->links->loop, event == NNG_PIPE_EV_ADD_POST ? &link->connected : &link->lost);
}

static void ask(Link *link) {
    nng_msg *request = link->request;
    link->request = NULL;
    link->state = LINK_ASKING;
    /* Succeeds unless NNG is still finishing the last send, and saves a hop between threads. */
    if (nng_sendmsg(link->socket, request, NNG_FLAG_NONBLOCK) == 0) {
        nng_recv_aio(link->socket, link->receiving);
    } else {
        nng_aio_set_msg(link->sending, request);
        nng_send_aio(link->socket, link->sending);
    }
}

static void on_replied(void *context) {
    Link *link = context;
    const LinksConfig *config = &link->links->config;
    nng_msg *reply = nng_aio_get_msg(link->receiving);
    Member peer = link->peer; /* the callback may end the link */
    link->state = LINK_IDLE;
    timer_stop(link->deadline);
    config->on_reply(config->context, peer.id, (Slice){nng_msg_body(reply), nng_msg_len(reply)});
    nng_msg_free(reply);
}

static void on_lost(void *context) {
    Link *link = context;
    if (link->state == LINK_IDLE) {
        link_free(link);
    } else {
        endpoint_explain(NNG_ECONNRESET, &link->peer.gossip, true, &link->failure);
        fail(link);
    }
}

static void on_connected(void *context) {
    Link *link = context;
    if (link->state == LINK_DIALING) {
        link_dialer_free(link->dialer);
        link->dialer = NULL;
        ask(link);
    }
}

static void on_dial_failed(void *context, const Error *cause) {
    Link *link = context;
    link->failure = *cause;
    fail(link);
}

static Link *link_new(Links *links, const Member *peer) {
    Link *link = mem_alloc(1, sizeof *link);
    link->links = links;
    link->peer = *peer;
    link->deadline = timer_new(links->loop, on_deadline, link);
    link->connected = (LoopEvent){.callback = on_connected, .context = link};
    link->replied = (LoopEvent){.callback = on_replied, .context = link};
    link->lost = (LoopEvent){.callback = on_lost, .context = link};
    TAILQ_INSERT_TAIL(&links->peers, link, entry);
    return link;
}

static bool start_dialing(Link *link) {
    if (nng_req0_open(&link->socket) != 0 ||
        nng_socket_set_ms(link->socket, NNG_OPT_REQ_RESENDTIME, NNG_DURATION_INFINITE) != 0 ||
        nng_pipe_notify(link->socket, NNG_PIPE_EV_ADD_POST, on_pipe_event, link) != 0 ||
        nng_pipe_notify(link->socket, NNG_PIPE_EV_REM_POST, on_pipe_event, link) != 0 ||
        nng_aio_alloc(&link->sending, on_sent, link) != 0 ||
        nng_aio_alloc(&link->receiving, on_received, link) != 0) {
        return false;
    }
    link->state = LINK_DIALING;
    link->dialer = link_dialer_new(link->links->loop, &link->links->config, &link->peer,
                                   link->socket, on_dial_failed, link);
    return true;
}

static Link *find_link(Links *links, const char *id) {
    Link *link;
    TAILQ_FOREACH(link, &links->peers, entry) {
        if (strcmp(link->peer.id, id) == 0) {
            break;
        }
    }
    return link;
}

static bool is_reusable(const Link *link, const Address *address) {
    return link->state == LINK_IDLE && link->peer.gossip.port == address->port &&
           strcmp(link->peer.gossip.host, address->host) == 0;
}

void links_send(Links *links, const Member *peer, Slice frame) {
    bool fits = frame.size <= links->config.max_frame_bytes;
    nng_msg *request = NULL;
    if (fits && nng_msg_alloc(&request, frame.size) == 0 && frame.size > 0) {
        memcpy(nng_msg_body(request), frame.data, frame.size);
    }
    Link *link = find_link(links, peer->id);
    if (link && !(request && is_reusable(link, &peer->gossip))) {
        link_free(link);
        link = NULL;
    }
    link = link ? link : link_new(links, peer);
    link->request = request;
    if (!fits) {
        error_format(&link->failure, ERROR_TOO_LARGE,
                     "a frame of %zu bytes is larger than the limit of %zu", frame.size,
                     links->config.max_frame_bytes);
    } else if (link->state == LINK_IDLE) {
        ask(link);
    } else if (!request || !start_dialing(link)) {
        error_format(&link->failure, ERROR_UNAVAILABLE, "out of memory for a link");
    }
    timer_start(link->deadline, link->state == LINK_FAILED ? 0 : links->config.timeout_ms, 0);
}

void links_unlink(Links *links, const char *peer) {
    Link *link = find_link(links, peer);
    if (link) {
        link_free(link);
    }
}

Links *links_new(Loop *loop, const LinksConfig *config, Error *error) {
    Links *links = mem_alloc(1, sizeof *links);
    links->loop = loop;
    links->config = *config;
    TAILQ_INIT(&links->peers);
    links->listener = link_listener_new(loop, &links->config, error);
    if (!links->listener) {
        free(links);
        return NULL;
    }
    return links;
}

void links_free(Links *links) {
    if (!links) {
        return;
    }
    for (Link *link = TAILQ_FIRST(&links->peers), *next; link; link = next) {
        next = TAILQ_NEXT(link, entry);
        link_free(link);
    }
    link_listener_free(links->listener);
    free(links);
}
