/* Reads a log as it grows, and finds its way on when the log is rotated or truncated. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>
#include <time.h>

/* Starts with `path` set, `descriptor` at -1, and the rest zero or as an earlier run left it. */
typedef struct {
    const char *path;
    int descriptor;
    uint64_t inode;
    uint64_t offset;       /* of the next byte to read */
    Buffer recent;         /* the bytes just before `offset`, by which the file is recognised */
    bool in_copy;          /* the file is a copy that was made before the log was truncated */
    bool is_packed;        /* it is read through a temporary copy */
    struct timespec saved; /* when an earlier run left off */
} Tail;

typedef enum {
    TAIL_BYTES,    /* there were new bytes */
    TAIL_IDLE,     /* nothing is new */
    TAIL_FINISHED, /* the writer has left this file; call tail_next_file() */
    TAIL_CUT,      /* likewise, but maybe in the middle of a line */
    TAIL_ERROR,
} TailEvent;

/* Replaces `bytes` with what follows `offset`. */
TailEvent tail_read(Tail *tail, Buffer *bytes, Error *error);
/* Moves to the start of the file that came after this one, or else after `saved`. */
bool tail_next_file(Tail *tail, Error *error);
/* Finds the file of an earlier run again, under whatever name it has now, and goes back to
 * `offset` in it. False if it is gone. */
bool tail_resume(Tail *tail, uint64_t offset);
void tail_close(Tail *tail);
