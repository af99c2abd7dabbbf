#include "daemon/io/loop_private.h"
#include "proto/base/memory.h"

#include <stdlib.h>

/* libuv before 1.45 reruns a timer of 0 ms without polling in between, so the idle handle stands in
 * for that delay. */
struct Timer {
    uv_timer_t later;
    uv_idle_t next_turn;
    unsigned open_handles;
    LoopCallback callback;
    void *context;
};

Timer *timer_new(Loop *loop, LoopCallback callback, void *context) {
    Timer *timer = mem_alloc(1, sizeof *timer);
    uv_timer_init(loop_uv(loop), &timer->later);
    uv_idle_init(loop_uv(loop), &timer->next_turn);
    timer->later.data = timer;
    timer->next_turn.data = timer;
    timer->open_handles = 2;
    timer->callback = callback;
    timer->context = context;
    return timer;
}

static void fire_later(uv_timer_t *handle) {
    Timer *timer = handle->data;
    timer->callback(timer->context);
}

static void fire_next_turn(uv_idle_t *handle) {
    Timer *timer = handle->data;
    uv_idle_stop(handle);
    timer->callback(timer->context);
}

void timer_start(Timer *timer, uint64_t delay_ms, uint64_t repeat_ms) {
    timer_stop(timer);
    if (delay_ms == 0 && repeat_ms == 0) {
        uv_idle_start(&timer->next_turn, fire_next_turn);
        return;
    }
    /* The loop's time dates from the start of its turn, which would shorten the delay. */
    uv_update_time(timer->later.loop);
    uv_timer_start(&timer->later, fire_later, delay_ms, repeat_ms);
}

void timer_stop(Timer *timer) {
    uv_timer_stop(&timer->later);
    uv_idle_stop(&timer->next_turn);
}

static void on_closed(uv_handle_t *handle) {
    Timer *timer = handle->data;
    if (--timer->open_handles == 0) {
        free(timer);
    }
}

void timer_free(Timer *timer) {
    if (timer) {
        uv_close((uv_handle_t *)&timer->later, on_closed);
        uv_close((uv_handle_t *)&timer->next_turn, on_closed);
    }
}
