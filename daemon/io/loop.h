/* The event loop. One thread makes it and runs it, and every callback in daemon/io runs on that
 * thread unless its comment says otherwise. No callback runs inside the call that asked for it.
 *
 * An orderly stop: on the stop signal, finish what must be finished and call loop_stop(). Once
 * loop_run() has returned, call loop_finish_work(), free everything that was made on the loop, and
 * then the loop. */
#pragma once

#include "proto/base/error.h"

#include <stdint.h>

typedef struct Loop Loop;
typedef struct Timer Timer;
typedef void (*LoopCallback)(void *context);

/* Also ignores SIGPIPE, and raises the limit on open files as far as the system allows. */
Loop *loop_new(Error *error);
void loop_free(Loop *loop);
/* Returns after loop_stop(). May be called again. */
void loop_run(Loop *loop);
void loop_stop(Loop *loop);
/* Calls back on each SIGTERM, SIGINT or SIGHUP. */
void loop_on_stop_signal(Loop *loop, LoopCallback callback, void *context);

/* Runs `work` on a pool of four threads, and then `done` on the loop. */
void loop_work(Loop *loop, LoopCallback work, LoopCallback done, void *context);
/* Runs the loop until no work is left, including work that `done` callbacks add. Not for use inside
 * a callback. */
void loop_finish_work(Loop *loop);

Timer *timer_new(Loop *loop, LoopCallback callback, void *context);
/* Replaces any earlier start. A `repeat_ms` of 0 fires once. With both 0 it fires on the loop's
 * next turn, so a callback that restarts its timer that way never starves the sockets. */
void timer_start(Timer *timer, uint64_t delay_ms, uint64_t repeat_ms);
void timer_stop(Timer *timer);
/* Safe inside the timer's own callback, and for NULL. */
void timer_free(Timer *timer);
