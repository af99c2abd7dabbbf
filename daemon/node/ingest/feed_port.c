#include "daemon/node/ingest/feed_port.h"

#include "daemon/io/log.h"
#include "daemon/io/stream_server.h"
#include "daemon/node/ingest/parts.h"
#include "daemon/node/ingest/row_options.h"
#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/rows/splitter.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define OPTIONS_MARK "#meshfit "

enum {
    /* This much is read while the previous piece is written. Less waits, and shares one sync. */
    PIECE_BYTES = 768 << 10,
    MAX_TOTAL_UNCUT_BYTES = 8 << 20,
    MAX_UNSENT_BYTES = 1 << 20,
    MAX_OPTIONS_BYTES = 64 << 10,
};

typedef struct Feed {
    FeedPort *port;
    Stream *stream;
    FeatureMap *map; /* that the splitter borrows from */
    cJSON *option_values;
    RowOptions options;
    char name[32];      /* of its stream, unless the options have one */
    Splitter *splitter; /* NULL until the options are known */
    Buffer opening;     /* what came before that */
    size_t uncut_bytes; /* its share of the port's */
    Piece piece;
    size_t submissions; /* under way; at most two */
    bool is_piece_lent; /* it lies in the splitter, so nothing may be read */
    bool has_ended;
    bool is_broken;
    RowCounts counts;
    LIST_ENTRY(Feed) link;
} Feed;

struct FeedPort {
    Node *node;
    StreamServer *server;
    LIST_HEAD(, Feed) feeds;
    size_t uncut_bytes;
};

static void count_uncut(Feed *feed, size_t bytes) {
    feed->port->uncut_bytes += bytes - feed->uncut_bytes;
    feed->uncut_bytes = bytes;
}

/* The counts are of rows that are durable, also beside an error. */
static void close_feed(Feed *feed, const Error *failure) {
    cJSON *answer = row_counts_to_json(&feed->counts);
    if (failure) {
        cJSON *problem = cJSON_AddObjectToObject(answer, "error");
        cJSON_AddStringToObject(problem, "code", error_code(failure->kind));
        cJSON_AddStringToObject(problem, "message", failure->message);
        log_warning("closing the feed from %s: %s", stream_peer(feed->stream), failure->message);
    }
    Buffer line = {0};
    json_print(answer, false, &line);
    buffer_append_text(&line, "\n");
    stream_write(feed->stream, buffer_slice(&line));
    stream_close(feed->stream);
    buffer_free(&line);
    cJSON_Delete(answer);

    LIST_REMOVE(feed, link);
    count_uncut(feed, 0);
    buffer_free(&feed->opening);
    splitter_free(feed->splitter);
    row_options_free(&feed->options);
    cJSON_Delete(feed->option_values);
    features_release(feed->map);
    row_counts_free(&feed->counts);
    free(feed);
}

static const char *look_up_option(const void *values, const char *name) {
    const cJSON *value = json_get(values, name);
    if (cJSON_IsBool(value)) {
        return cJSON_IsTrue(value) ? "true" : "false";
    }
    return value ? value->valuestring : NULL;
}

static bool parse_options(Feed *feed, Slice text, Error *error) {
    if (!(feed->option_values = json_parse(text, error))) {
        return false;
    }
    if (!cJSON_IsObject(feed->option_values)) {
        return error_set(error, ERROR_USAGE, "must be an object");
    }
    for (cJSON *value = feed->option_values->child; value; value = value->next) {
        char number[NUMBER_TEXT_SIZE];
        if (cJSON_IsNumber(value)) {
            value->valuestring = mem_strdup(number_text(value->valuedouble, number));
        }
        if (!row_options_exists(value->string) || !(value->valuestring || cJSON_IsBool(value))) {
            return error_set(error, ERROR_USAGE, "%s: no such option, or not a plain value",
                             value->string);
        }
    }
    return true;
}

/* Makes the splitter once it is clear whether the first line holds options. */
static bool read_options(Feed *feed, Error *error) {
    const size_t mark_size = strlen(OPTIONS_MARK);
    Slice text = buffer_slice(&feed->opening);
    if (memcmp(text.data, OPTIONS_MARK, size_min(text.size, mark_size)) == 0) {
        const char *end = memchr(text.data, '\n', text.size);
        if (!end && !feed->has_ended) {
            return text.size <= MAX_OPTIONS_BYTES ||
                   error_set(error, ERROR_TOO_LARGE, "the line of options is over %d bytes",
                             MAX_OPTIONS_BYTES);
        }
        size_t size = end ? (size_t)(end - text.data) + 1 : text.size;
        if (size >= mark_size &&
            !parse_options(feed, (Slice){text.data + mark_size, size - mark_size}, error)) {
            return error_prefix(error, "the line of options");
        }
        buffer_consume(&feed->opening, size);
    }
    if (!row_options_read(look_up_option, feed->option_values, &feed->options, error)) {
        return false;
    }
    feed->splitter = splitter_new(&feed->options.piece.dialect, features_spec(feed->map));
    splitter_push(feed->splitter, buffer_slice(&feed->opening));
    buffer_free(&feed->opening);
    return true;
}

static void advance(Feed *feed);

static void on_submitted(void *context, const IngestResult *result) {
    Feed *feed = context;
    feed->submissions--;
    if (result->failure) {
        if (feed->submissions == 0) {
            close_feed(feed, result->failure);
        }
        return;
    }
    row_counts_add(&feed->counts, result->counts);
    if (result->predictions.size) {
        stream_write(feed->stream, result->predictions);
    }
    advance(feed);
}

static void on_writing(void *context) {
    Feed *feed = context;
    feed->is_piece_lent = false;
    advance(feed);
}

/* With no piece, it ends the lockstep stream. */
static void submit(Feed *feed, const Piece *piece) {
    Ingest *ingest = feed->port->node->ingest;
    /* Lags never reach from one connection into another, but joined readings come over many. */
    const char *stream = ingest_spec(ingest)->join_max_age_s > 0 ? "feed" : feed->name;
    Submission submission = {
        .pieces = piece,
        .piece_count = piece != NULL,
        .stream = slice_of(feed->options.stream ? feed->options.stream : stream),
        .model = feed->options.model,
        .ends_stream = !piece,
        .allow_absent = true,
        .is_partial = true,
        .waits_for_room = true,
        .predicts = feed->options.predicts,
        .predict = feed->options.predict,
        .done = on_submitted,
        .on_writing = on_writing,
        .context = feed,
    };
    feed->submissions++;
    feed->is_piece_lent = true;
    ingest_submit(ingest, &submission);
}

static SplitResult next_piece(Feed *feed, Error *error) {
    size_t most = parts_max_records(features_spec(feed->map),
                                    feed->options.predicts ? &feed->options.predict : NULL);
    /* A connection that broke may have stopped in mid-line. */
    if (feed->has_ended && !feed->is_broken) {
        splitter_end(feed->splitter);
    }
    return splitter_next(feed->splitter, most, &feed->piece, error);
}

static void regulate(Feed *feed) {
    count_uncut(feed, feed->splitter ? splitter_uncut_bytes(feed->splitter) : 0);
    bool is_full =
        feed->uncut_bytes >= PIECE_BYTES || feed->port->uncut_bytes >= MAX_TOTAL_UNCUT_BYTES;
    if (feed->is_piece_lent || (feed->submissions && is_full) ||
        stream_unsent_bytes(feed->stream) > MAX_UNSENT_BYTES) {
        stream_pause(feed->stream);
    } else {
        stream_resume(feed->stream);
    }
}

/* May free the feed. */
static void advance(Feed *feed) {
    Error error;
    if (!feed->splitter && !read_options(feed, &error)) {
        close_feed(feed, &error);
        return;
    }
    bool is_unread = !feed->is_broken && stream_unsent_bytes(feed->stream) > MAX_UNSENT_BYTES;
    if (feed->splitter && !feed->is_piece_lent && !is_unread &&
        (feed->submissions == 0 || splitter_uncut_bytes(feed->splitter) >= PIECE_BYTES)) {
        SplitResult result = next_piece(feed, &error);
        if (result == SPLIT_PIECE) {
            submit(feed, &feed->piece);
        } else if (result == SPLIT_NONE && feed->has_ended && !feed->is_broken &&
                   feed->options.ends_stream) {
            feed->options.ends_stream = false;
            submit(feed, NULL);
        } else if (feed->submissions == 0 && (result == SPLIT_ERROR || feed->has_ended)) {
            close_feed(feed, result == SPLIT_ERROR ? &error : NULL);
            return;
        }
    }
    regulate(feed);
}

static void *on_open(void *context, Stream *stream) {
    FeedPort *port = context;
    Feed *feed = mem_alloc(1, sizeof *feed);
    feed->port = port;
    feed->stream = stream;
    feed->map = features_retain(ingest_widest_map(port->node->ingest));
    snprintf(feed->name, sizeof feed->name, "feed-%016" PRIx64, random_unique());
    LIST_INSERT_HEAD(&port->feeds, feed, link);
    return feed;
}

static void on_data(void *state, Slice bytes) {
    Feed *feed = state;
    if (feed->splitter) {
        splitter_push(feed->splitter, bytes);
    } else {
        buffer_append(&feed->opening, bytes.data, bytes.size);
    }
    advance(feed);
}

static void on_end(void *state, const Error *failure) {
    Feed *feed = state;
    feed->has_ended = true;
    feed->is_broken = failure != NULL;
    advance(feed);
}

static void on_drained(void *state) {
    advance(state);
}

FeedPort *feed_port_new(Node *node, Error *error) {
    FeedPort *port = mem_alloc(1, sizeof *port);
    port->node = node;
    StreamServerConfig config = {.address = node->member->feed,
                                 .listen = node->config->listen,
                                 .credentials = node->credentials,
                                 .context = port,
                                 .on_open = on_open,
                                 .on_data = on_data,
                                 .on_end = on_end,
                                 .on_drained = on_drained};
    if (!(port->server = stream_server_new(node->loop, &config, error))) {
        free(port);
        return NULL;
    }
    return port;
}

void feed_port_free(FeedPort *port) {
    if (!port) {
        return;
    }
    for (Feed *feed = LIST_FIRST(&port->feeds), *next; feed; feed = next) {
        next = LIST_NEXT(feed, link);
        close_feed(feed, &(Error){ERROR_UNAVAILABLE, "the agent is stopping"});
    }
    stream_server_free(port->server);
    free(port);
}

size_t feed_port_connections(const FeedPort *port) {
    return port ? stream_server_connections(port->server) : 0;
}
