/* What the rest of daemon/io needs of the loop. */
#pragma once

#include "daemon/io/loop.h"

#include <sys/queue.h>
#include <uv.h>

/* A call that another thread asks the loop to make. Its owner embeds it, so posting allocates
 * nothing and the queue is bounded by the number of owners. */
typedef struct LoopEvent {
    LoopCallback callback;
    void *context;
    bool is_posted;
    TAILQ_ENTRY(LoopEvent) entry;
} LoopEvent;

uv_loop_t *loop_uv(Loop *loop);
/* From any thread. Posting an event that still waits does nothing. */
void loop_post(Loop *loop, LoopEvent *event);
/* Before freeing an event, once no thread can post it any more. */
void loop_withdraw(Loop *loop, LoopEvent *event);

typedef struct Watch Watch;

/* Calls back while the descriptor is readable or in error, or writable if that is asked for. */
Watch *watch_new(Loop *loop, int descriptor, LoopCallback callback, void *context, Error *error);
void watch_want(Watch *watch, bool readable, bool writable);
/* Before the descriptor is closed. Safe inside the callback, and for NULL. */
void watch_free(Watch *watch);
