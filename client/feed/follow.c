#include "client/feed/follow.h"

#include "client/common/console.h"
#include "client/common/source.h"
#include "client/feed/position.h"
#include "client/feed/tail.h"
#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/rows/splitter.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { POLL_MS = 100, MAX_POSITION_BYTES = 16 << 20 };

typedef struct {
    Sender *sender;
    const char *position_path;
    double retry_s;
    sigset_t stop_signals;
    bool stopping;
    Tail tail;
    Splitter *splitter;
    uint64_t run;
    uint64_t sequence; /* of the last piece */
    bool unsaved;      /* the position file is behind */
    Buffer bytes;
} Follower;

/* Returns false, and sooner, once a stop signal has come. */
static bool pause_for(Follower *follower, uint64_t duration_ms) {
    struct timespec duration = {(time_t)(duration_ms / 1000), (long)(duration_ms % 1000) * 1000000};
    follower->stopping =
        follower->stopping || sigtimedwait(&follower->stop_signals, NULL, &duration) > 0;
    return !follower->stopping;
}

static bool save(Follower *follower, const Piece *pending, Error *error) {
    const Tail *tail = &follower->tail;
    Buffer splitter = {0};
    Buffer piece = {0};
    Buffer bytes = {0};
    splitter_save(follower->splitter, &splitter);
    if (pending) {
        piece_encode(pending, &piece);
    }
    position_encode(&(Position){follower->run, follower->sequence, tail->inode, tail->offset,
                                tail->in_copy, buffer_slice(&tail->recent), buffer_slice(&splitter),
                                buffer_slice(&piece), false},
                    &bytes);
    bool ok = file_replace(follower->position_path, buffer_slice(&bytes), 0600, error);
    follower->unsaved = !ok;
    buffer_free(&splitter);
    buffer_free(&piece);
    buffer_free(&bytes);
    return ok;
}

/* A first piece that the agent cannot read was cut with the wrong options. Nothing is learned yet,
 * so the next run may start afresh with others. Any later piece would be sent again. */
static void handle_refusal(const Follower *follower, Error *error) {
    if (error->kind == ERROR_MALFORMED && follower->sequence == 1) {
        unlink(follower->position_path);
    } else if (error->kind == ERROR_MALFORMED) {
        error_format(error, error->kind,
                     "%s (to give up these rows and start the log again, remove %s)",
                     error->message, follower->position_path);
    }
}

/* A stop signal ends the tries, and leaves the piece in the position file for the next run. */
static bool deliver(Follower *follower, const Piece *piece, Error *error) {
    RowCounts counts = {0};
    double deadline_s = clock_seconds() + follower->retry_s;
    while (
        !sender_send(follower->sender, piece, follower->run, follower->sequence, &counts, error)) {
        if (error->kind != ERROR_UNAVAILABLE || clock_seconds() > deadline_s) {
            handle_refusal(follower, error);
            return error_prefix(error, "%s", follower->tail.path);
        }
        console_progress("%s; trying again", error->message);
        if (!pause_for(follower, POLL_MS)) {
            return true;
        }
    }
    for (size_t i = 0; i < counts.error_count; i++) {
        console_note("%s: line %" PRIu64 ": %s", follower->tail.path, counts.errors[i].line,
                     counts.errors[i].message);
    }
    console_progress("%s: %" PRIu64 " rows accepted, %" PRIu64 " skipped", follower->tail.path,
                     follower->sender->total.accepted, follower->sender->total.skipped);
    row_counts_free(&counts);
    follower->unsaved = true;
    return true;
}

static bool send_pieces(Follower *follower, Error *error) {
    Sender *sender = follower->sender;
    while (pause_for(follower, sender_pause_ms(sender, 0))) {
        Piece piece;
        SplitResult result =
            splitter_next(follower->splitter, sender_piece_records(sender), &piece, error);
        if (result != SPLIT_PIECE) {
            return result == SPLIT_NONE || error_prefix(error, "%s", follower->tail.path);
        }
        sender_pause_ms(sender, splitter_record_count(follower->splitter));
        follower->sequence++;
        if (!save(follower, &piece, error) || !deliver(follower, &piece, error)) {
            return false;
        }
    }
    return true;
}

static bool take_bytes(Follower *follower, Error *error) {
    Slice bytes = buffer_slice(&follower->bytes);
    uint64_t start = follower->tail.offset - bytes.size;
    if (splitter_offset(follower->splitter) == start && bytes.data[0] == '\0') {
        /* A writer that keeps its offset through a truncation leaves a hole of zeros. */
        for (; bytes.size > 0 && bytes.data[0] == '\0'; start++) {
            bytes = (Slice){bytes.data + 1, bytes.size - 1};
        }
        splitter_restart(follower->splitter, start);
    }
    splitter_push(follower->splitter, bytes);
    return send_pieces(follower, error);
}

static bool change_file(Follower *follower, bool finished, Error *error) {
    if (finished) {
        splitter_end(follower->splitter);
        if (!send_pieces(follower, error)) {
            return false;
        }
    }
    if (follower->stopping) {
        return true;
    }
    bool lost = !finished && splitter_offset(follower->splitter) < follower->tail.offset;
    console_note("%s: was %s%s", follower->tail.path,
                 finished || follower->tail.is_packed ? "rotated" : "truncated",
                 lost ? "; its half-written last line is left out" : "");
    splitter_restart(follower->splitter, 0);
    return tail_next_file(&follower->tail, error);
}

static bool step(Follower *follower, Error *error) {
    TailEvent event = tail_read(&follower->tail, &follower->bytes, error);
    switch (event) {
    case TAIL_BYTES:
        return take_bytes(follower, error);
    case TAIL_FINISHED:
    case TAIL_CUT:
        return change_file(follower, event == TAIL_FINISHED, error);
    case TAIL_IDLE:
        if (follower->tail.descriptor < 0) {
            console_progress("%s: waiting for the file to appear", follower->tail.path);
        }
        pause_for(follower, POLL_MS);
        return !follower->unsaved || save(follower, NULL, error);
    default:
        return error_prefix(error, "%s", follower->tail.path);
    }
}

static bool resume_from(Follower *follower, Slice saved, Error *error) {
    Position position;
    Piece pending;
    if (!position_decode(saved, &position, error) ||
        !splitter_restore(follower->splitter, position.splitter, error) ||
        (position.pending.size > 0 && !piece_decode(position.pending, &pending, error))) {
        return error_prefix(error, "%s", follower->position_path);
    }
    Tail *tail = &follower->tail;
    follower->run = position.run;
    follower->sequence = position.sequence;
    tail->inode = position.inode;
    tail->offset = position.offset;
    tail->in_copy = position.in_copy;
    buffer_append(&tail->recent, position.recent.data, position.recent.size);
    if (!tail_resume(tail, splitter_offset(follower->splitter))) {
        console_note("%s: the file of the last run is gone, or packed with other than gzip; going "
                     "on with the next",
                     tail->path);
        struct stat status;
        tail->saved = stat(follower->position_path, &status) == 0 ? status.st_mtim : tail->saved;
        if (!tail_next_file(tail, error)) {
            return false;
        }
        splitter_restart(follower->splitter, 0);
    }
    follower->sender->is_following = !position.has_plain_key;
    return position.pending.size == 0 || deliver(follower, &pending, error);
}

static bool resume(Follower *follower, Error *error) {
    Buffer saved = {0};
    bool ok = file_read(follower->position_path, MAX_POSITION_BYTES, &saved, error)
                  ? resume_from(follower, buffer_slice(&saved), error)
                  : error->kind == ERROR_NOT_FOUND;
    buffer_free(&saved);
    return ok;
}

/* Returns the descriptor that holds the lock, or -1. */
static int lock_position(const char *position_path, Error *error) {
    char *path = mem_printf("%s.lock", position_path);
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0) {
        error_format_errno(error, "%s (choose another place with --position)", path);
    } else if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
        error_format(error, ERROR_CONFLICT,
                     "another meshfit feed is following this log: it holds %s", path);
        close(descriptor);
        descriptor = -1;
    }
    free(path);
    return descriptor;
}

bool follow_log(Sender *sender, const char *path, const char *position_path, Error *error) {
    int lock = lock_position(position_path, error);
    if (lock < 0) {
        return false;
    }
    Follower follower = {.sender = sender,
                         .position_path = position_path,
                         .retry_s = isnan(sender->retry_s) ? INFINITY : sender->retry_s,
                         .tail = {.path = path, .descriptor = -1},
                         .splitter = splitter_new(&sender->dialect, sender->spec),
                         .run = random_unique()};
    sender->retry_s = 0; /* deliver() does the trying, and watches for signals meanwhile */
    sigemptyset(&follower.stop_signals);
    sigaddset(&follower.stop_signals, SIGINT);
    sigaddset(&follower.stop_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &follower.stop_signals, NULL);
    bool ok = resume(&follower, error);
    sender->is_following = true;
    while (ok && !follower.stopping) {
        ok = step(&follower, error);
    }
    ok = ok && (!follower.unsaved || save(&follower, NULL, error));
    tail_close(&follower.tail);
    splitter_free(follower.splitter);
    buffer_free(&follower.bytes);
    close(lock);
    return ok;
}
