/* One attempt to connect to a peer's gossip address. */
#pragma once

#include "daemon/io/credentials.h"
#include "daemon/io/loop.h"

#include <nng/nng.h>

typedef struct GossipDial GossipDial;

/* Takes the stream, which is NULL unless NNG's result is 0. It may free the dial. */
typedef void (*GossipDialed)(void *context, nng_stream *stream, int result);

GossipDial *gossip_dial_new(Loop *loop, const Credentials *credentials, const Member *peer,
                            GossipDialed on_end, void *context);
/* Calls nothing back, and takes NULL too. Free the stream that it made first. */
void gossip_dial_free(GossipDial *dial);
/* Completes the connection's first frame, which proves the id of its sender. */
void gossip_dial_sign(const GossipDial *dial, const char *id, Buffer *frame);
