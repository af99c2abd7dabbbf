/* A learner's place in the log: the records that it knows of, and has not learned.
 *
 *   learned | with the method | waiting in memory | spilled: read again when wanted | unread
 *
 * A learner that serves reads each record as it comes. A new one has the whole log unread. */
#pragma once

#include "daemon/learner/learner.h"
#include "daemon/learner/log_reader.h"

#include <sys/queue.h>

typedef struct Waiting Waiting;
typedef STAILQ_HEAD(, Waiting) WaitingList;

typedef struct {
    ReadMemory learned_memory; /* after the last record learned, for snapshots */
    uint64_t learned_rows;     /* of the records up to there... */
    uint64_t learned_bytes;    /* ...and their size, since the start of the process */
    uint64_t first_time_s;     /* when its first record came; 0 if that is not known */
    uint64_t unused_rows;      /* see ParsedRecord */
    uint64_t strange_rows;     /* since the take-over, and since the start of... */
    uint64_t strange_epoch;    /* ...this */
    bool has_learned_end;
    uint64_t learned_rows_at_end;

    WaitingList waiting;
    Waiting *undelivered; /* the first of them that the method has not been given, or NULL */
    size_t held_bytes;    /* of their numbers */
    uint64_t delivered_bytes;

    bool has_spilled;
    ReadMemory spill_memory;
    LogReader spill; /* at the first spilled record */

    ReadMemory memory; /* after the last record read */
    LogReader head;    /* at the first unread record */
    uint64_t read_bytes;

    bool is_reading; /* a job has one of the two readers */
    Error failure;   /* of the last such job */
    uint64_t retry_at_ms;
} Backlog;

/* The learner has its counts, and `learned_memory` if it was restored. */
void backlog_start(Learner *learner);
void backlog_free(Backlog *backlog);
/* Hands the method what it wants, and reads on where that has made room. */
void backlog_advance(Learner *learner);
/* Lets go of the records that have been learned. */
void backlog_trim(Learner *learner);
