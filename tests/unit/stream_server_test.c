#include "daemon/io/stream_server.h"

#include "proto/base/memory.h"
#include "tests/support/test_io.h"

#include <stdlib.h>
#include <sys/socket.h>

TestSuite(feed_streams, .timeout = 120);

enum { PORT = 7000 };

/* Serves one stream at a time, and answers its end with the number of bytes. */
typedef struct {
    Loop *loop;
    StreamServer *server;
    Stream *stream;
    size_t opened;
    size_t bytes;
    size_t ended;
    bool is_broken;
} Sink;

static void *on_open(void *context, Stream *stream) {
    Sink *sink = context;
    sink->stream = stream;
    sink->opened++;
    sink->bytes = 0;
    return sink;
}

static void on_data(void *state, Slice bytes) {
    ((Sink *)state)->bytes += bytes.size;
}

static void on_end(void *state, const Error *failure) {
    Sink *sink = state;
    sink->ended++;
    sink->is_broken = failure != NULL;
    stream_write(sink->stream, slice_of(test_format("%zu\n", sink->bytes)));
    stream_close(sink->stream);
}

static void free_sink(void *subject) {
    stream_server_free(((Sink *)subject)->server);
    free(subject);
}

static Sink *new_sink(const char *fleet) {
    Sink *sink = mem_alloc(1, sizeof *sink);
    sink->loop = test_loop();
    Error error;
    StreamServerConfig config = {test_address(PORT),
                                 NULL,
                                 test_credentials(fleet, "a0", false),
                                 sink,
                                 on_open,
                                 on_data,
                                 on_end,
                                 NULL};
    sink->server = stream_server_new(sink->loop, &config, &error);
    cr_assert(sink->server, "%s", error.message);
    return test_own(sink, free_sink);
}

static bool has_input(int socket) {
    char byte;
    return recv(socket, &byte, 1, MSG_DONTWAIT | MSG_PEEK) >= 0;
}

static const char *finish(Sink *sink, int socket) {
    shutdown(socket, SHUT_WR);
    RUN_UNTIL(sink->loop, has_input(socket) && stream_server_connections(sink->server) == 0);
    return test_receive(socket, NULL);
}

static const char *converse(Sink *sink, const char *text) {
    int socket = test_connect(PORT);
    test_send(socket, slice_of(text));
    return finish(sink, socket);
}

Test(feed_streams, hold_a_sender_back_while_paused_and_lose_nothing) {
    Sink *sink = new_sink(NULL);
    int socket = test_connect(PORT);
    RUN_UNTIL(sink->loop, sink->opened == 1);
    stream_pause(sink->stream);
    static const char BLOCK[1 << 16];
    size_t sent = 0;
    for (ssize_t count; (count = send(socket, BLOCK, sizeof BLOCK, MSG_DONTWAIT)) > 0;) {
        sent += (size_t)count;
    }
    test_loop_turn(sink->loop);
    cr_assert_eq(sink->bytes, 0);
    stream_resume(sink->stream);
    cr_assert_str_eq(finish(sink, socket), test_format("%zu\n", sent));
    cr_assert_not(sink->is_broken);
}

Test(feed_streams, tell_a_reset_from_an_end) {
    Sink *sink = new_sink(NULL);
    int socket = test_connect(PORT);
    RUN_UNTIL(sink->loop, sink->opened == 1);
    test_reset(socket);
    RUN_UNTIL(sink->loop, stream_server_connections(sink->server) == 0);
    cr_assert(sink->is_broken);
    cr_assert_eq(sink->ended, 1);
}

Test(feed_streams, want_the_token_first) {
    Sink *sink = new_sink("fleet");
    const char *wrong[] = {"", "\n", "x1,x2,y\n1,2,3\n", test_format("%9999s", "x"),
                           test_read("fleet/read-token")};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        ASSERT_CONTAINS(converse(sink, wrong[i]), "\"unauthorized\"");
    }
    cr_assert_eq(sink->opened, 0);
    cr_assert_str_eq(converse(sink, test_format("%s\r\nrows", test_token("fleet/feed-token"))),
                     "4\n");
    cr_assert_str_eq(converse(sink, test_read("fleet/token")), "0\n");
}
