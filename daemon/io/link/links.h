/* Gossip links: a connection to each peer and one listener, with mutual TLS when the fleet has
 * certificates. Frames passed to a callback are valid during it.
 *
 * Whoever dials a connection asks on it, and the other end answers. A line is the exception: an
 * agent dials it for a peer that cannot dial back, and then that peer asks. */
#pragma once

#include "daemon/io/credentials.h"
#include "daemon/io/loop.h"

typedef struct Links Links;

typedef enum { LINE_BORROWED, LINE_RETURNED } LineEvent;

typedef struct {
    Address address;    /* with port 0, nothing listens */
    const char *listen; /* overrides the host to bind, unless NULL or empty */
    const Credentials *credentials;
    size_t max_frame_bytes;
    uint64_t timeout_ms; /* the least for connecting, and for an exchange in which no byte moves */
    void *context;
    /* Appends the reply to `reply`, which starts empty. `caller` is the id that the sender's
     * certificate proves: empty if it proves none, and NULL in a fleet without certificates. */
    void (*on_request)(void *context, const char *caller, Slice frame, Buffer *reply);
    void (*on_reply)(void *context, const char *peer, Slice frame);
    /* The kind is ERROR_UNAUTHORIZED when TLS refused either side, ERROR_TOO_LARGE for a frame past
     * the limit, and otherwise ERROR_UNAVAILABLE. */
    void (*on_failure)(void *context, const char *peer, const Error *cause);
    /* The peer has lent a line, which the next request takes; or one lent to it has closed. */
    void (*on_line)(void *context, const char *peer, LineEvent event);
    const char *id;        /* this agent's */
    uint64_t heartbeat_ms; /* how long an idle peer goes without asking */
} LinksConfig;

Links *links_new(Loop *loop, const LinksConfig *config, Error *error);
/* Calls nothing back. Not for use inside one of its callbacks. */
void links_free(Links *links);
/* Copies the frame. One exchange at a time for each peer; it ends in on_reply or on_failure, which
 * may send the next. The link is made on first use, and made anew after a failure or a change of
 * address. */
void links_send(Links *links, const Member *peer, Slice frame);
/* Dials a line for the peer, unless one is on its way. */
void links_lend(Links *links, const Member *peer);
/* Closes the peer's link, if there is one. Its exchange under way is not reported. */
void links_unlink(Links *links, const char *peer);
