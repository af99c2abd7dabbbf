/* Group commit: the records that arrive during one sync share the next. */
#pragma once

#include "daemon/io/loop.h"
#include "daemon/node/store/record_log.h"

typedef struct Committer Committer;

typedef struct {
    void *context;
    /* Ends each write, before the records' own callbacks. */
    void (*on_written)(void *context, const Error *failure);
    /* Follows the records' own callbacks. */
    void (*on_settled)(void *context);
} CommitterEvents;

typedef struct {
    /* Is called for every record of a write, in order, before the first `done`. */
    void (*on_durable)(void *context);
    /* `failure` is NULL when the record is durable. */
    void (*done)(void *context, const Error *failure);
    void *context;
} CommitWaiter;

Committer *committer_new(Loop *loop, RecordLog *log, CommitterEvents events);
/* It must be idle. Takes NULL too. */
void committer_free(Committer *committer);
bool committer_is_idle(const Committer *committer);
/* The record is borrowed until `done`, so what waits here is bounded by what the callers hold. */
void committer_add(Committer *committer, LogRecord *record, CommitWaiter waiter);
