/* The asking side of the gossip links. Any failure ends a link's connection, so no late reply
 * outlives an exchange. */
#include "daemon/io/link/links.h"

#include "daemon/io/endpoint.h"
#include "daemon/io/link/dial.h"
#include "daemon/io/link/listener.h"
#include "daemon/io/link/patience.h"
#include "daemon/io/loop_private.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

typedef struct Link {
    Links *links;
    Member peer;
    Patience patience;
    GossipDial *dial; /* NULL on a line that the peer has lent */
    Buffer request;   /* until the link is connected */
    Channel *channel; /* from then on */
    bool has_answered;
    bool is_asking;
    uint64_t moved_ms;
    Timer *deadline;
    Error failure; /* found inside links_send(), which calls nothing back: the timer reports it */
    TAILQ_ENTRY(Link) entry;
} Link;

struct Links {
    Loop *loop;
    LinksConfig config;
    LinkListener *listener;
    TAILQ_HEAD(, Link) peers;
};

static void disconnect(Link *link) {
    channel_free(link->channel);
    gossip_dial_free(link->dial);
    buffer_free(&link->request);
    link->channel = NULL;
    link->dial = NULL;
    link->has_answered = link->is_asking = false;
    link->failure.kind = ERROR_NONE;
}

static void link_free(Link *link) {
    TAILQ_REMOVE(&link->links->peers, link, entry);
    disconnect(link);
    timer_free(link->deadline);
    free(link);
}

static uint64_t limit_ms(const Link *link) {
    return link->channel ? patience_for_answer_ms(&link->patience)
                         : patience_for_dial_ms(&link->patience);
}

static void await_progress(Link *link) {
    link->moved_ms = clock_now().monotonic_ms;
    timer_start(link->deadline, limit_ms(link), 0);
}

static const char *place_of(const Link *link, char text[ADDRESS_TEXT_SIZE]) {
    return link->dial ? address_text(&link->peer.gossip, text) : "on the connection that it opened";
}

static void on_deadline(void *context) {
    Link *link = context;
    const LinksConfig *config = &link->links->config;
    Member peer = link->peer;
    Error cause = link->failure;
    if (cause.kind == ERROR_NONE) {
        char text[ADDRESS_TEXT_SIZE];
        endpoint_explain_timeout(limit_ms(link), place_of(link, text), link->channel, &cause);
        patience_note_timeout(&link->patience, link->channel);
    }
    disconnect(link);
    config->on_failure(config->context, peer.id, &cause);
}

/* An idle connection just ends, and the next request makes another. */
static void on_failure(void *context, int result) {
    Link *link = context;
    if (!link->is_asking) {
        disconnect(link);
        return;
    }
    if (link->failure.kind != ERROR_NONE) {
        return;
    }
    char text[ADDRESS_TEXT_SIZE];
    endpoint_explain(result, place_of(link, text), link->has_answered, &link->failure);
    timer_start(link->deadline, 0, 0);
}

static void on_progress(void *context) {
    Link *link = context;
    if (link->is_asking && link->failure.kind == ERROR_NONE) {
        patience_note_progress(&link->patience, clock_now().monotonic_ms - link->moved_ms);
        await_progress(link);
    }
}

static void on_reply(void *context, Slice frame) {
    Link *link = context;
    if (!link->is_asking || link->failure.kind != ERROR_NONE) {
        on_failure(link, NNG_EPROTO);
        return;
    }
    const LinksConfig *config = &link->links->config;
    Member peer = link->peer; /* the callback may end the link */
    link->has_answered = true;
    link->is_asking = false;
    patience_note_exchange(&link->patience);
    timer_stop(link->deadline);
    config->on_reply(config->context, peer.id, frame);
}

static ChannelEvents events_of(Link *link) {
    return (ChannelEvents){link, on_progress, on_reply, on_failure};
}

static void send_waiting_request(Link *link) {
    channel_send(link->channel, buffer_slice(&link->request));
    buffer_free(&link->request);
}

static void on_dialed(void *context, nng_stream *stream, int result) {
    Link *link = context;
    if (!stream) {
        on_failure(link, result);
        return;
    }
    const Links *links = link->links;
    link->channel =
        channel_new(links->loop, stream, links->config.max_frame_bytes, events_of(link));
    on_progress(link);
    gossip_dial_sign(link->dial, links->config.id, &link->request);
    send_waiting_request(link);
}

static Link *link_new(Links *links, const Member *peer) {
    Link *link = mem_alloc(1, sizeof *link);
    link->links = links;
    link->peer = *peer;
    link->patience.least_ms = links->config.timeout_ms;
    link->deadline = timer_new(links->loop, on_deadline, link);
    TAILQ_INSERT_TAIL(&links->peers, link, entry);
    return link;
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

static void dial(Link *link) {
    const Links *links = link->links;
    if (link->peer.gossip.port != 0) {
        link->dial =
            gossip_dial_new(links->loop, links->config.credentials, &link->peer, on_dialed, link);
    } else {
        error_format(&link->failure, ERROR_UNAVAILABLE,
                     "it has no gossip address, and has not called");
        timer_start(link->deadline, 0, 0);
    }
}

void links_send(Links *links, const Member *peer, Slice frame) {
    const LinksConfig *config = &links->config;
    Link *link = find_link(links, peer->id);
    link = link ? link : link_new(links, peer);
    if (link->is_asking || !address_equal(&link->peer.gossip, &peer->gossip)) {
        disconnect(link);
        link->peer = *peer;
    }
    link->is_asking = true;
    await_progress(link);
    if (frame.size > config->max_frame_bytes) {
        error_format(&link->failure, ERROR_TOO_LARGE,
                     "a frame of %zu bytes is larger than the limit of %zu", frame.size,
                     config->max_frame_bytes);
        timer_start(link->deadline, 0, 0);
    } else if (link->channel) {
        channel_send(link->channel, frame);
    } else {
        buffer_append(&link->request, frame.data, frame.size);
        dial(link);
    }
}

/* A request that waits for a dial leaves on the line instead. */
static void borrow_line(void *context, const char *peer, Channel *channel, uint64_t setup_ms) {
    Links *links = context;
    Link *link = find_link(links, peer);
    if (!link || link->channel || link->failure.kind == ERROR_TOO_LARGE) {
        channel_free(channel);
        return;
    }
    gossip_dial_free(link->dial);
    link->dial = NULL;
    link->channel = channel;
    link->has_answered = true;
    channel_redirect(channel, events_of(link));
    patience_note_progress(&link->patience, setup_ms);
    if (link->request.size) {
        link->failure.kind = ERROR_NONE;
        await_progress(link);
        send_waiting_request(link);
    }
    links->config.on_line(links->config.context, peer, LINE_BORROWED);
}

void links_lend(Links *links, const Member *peer) {
    link_listener_lend(links->listener, peer);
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
    links->listener = link_listener_new(loop, &links->config, borrow_line, links, error);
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
