/* The feed port's server, over TCP or TLS. Where the fleet has tokens, a connection's first line
 * must be one. The server checks and removes the line, and answers a wrong one itself, so the
 * callbacks see only connections that were let in. */
#pragma once

#include "daemon/io/credentials.h"
#include "daemon/io/loop.h"

typedef struct StreamServer StreamServer;
typedef struct Stream Stream;

typedef struct {
    Address address;
    const char *listen; /* overrides the host to bind, unless NULL or empty */
    const Credentials *credentials;
    void *context;
    /* Returns the state that the other callbacks get. The stream starts out reading. */
    void *(*on_open)(void *context, Stream *stream);
    /* At most 256 KiB, valid during the call. */
    void (*on_data)(void *state, Slice bytes);
    /* Nothing more will come. With `failure` NULL the sender closed its half and can still be
     * written to; otherwise the connection broke. Either way, call stream_close() when done. */
    void (*on_end)(void *state, const Error *failure);
    /* Optional. All that was written has gone out. */
    void (*on_drained)(void *state);
} StreamServerConfig;

StreamServer *stream_server_new(Loop *loop, const StreamServerConfig *config, Error *error);
/* Closes the streams that are left, and calls nothing back. */
void stream_server_free(StreamServer *server);
size_t stream_server_connections(const StreamServer *server);

/* A stream is valid until stream_close() or stream_server_free(). All these are safe inside its
 * callbacks, and after on_end. */

/* The sender's address, as text. */
const char *stream_peer(const Stream *stream);
/* While paused, TCP holds the sender back. Both may be repeated. */
void stream_pause(Stream *stream);
void stream_resume(Stream *stream);
/* Copies the bytes. Pause while stream_unsent_bytes() is large: past 64 MiB the stream breaks. */
void stream_write(Stream *stream, Slice bytes);
size_t stream_unsent_bytes(const Stream *stream);
/* No callback follows. What was written still goes out, and input is discarded for a moment, so
 * that a sender in mid-stream gets to read a last answer. */
void stream_close(Stream *stream);
