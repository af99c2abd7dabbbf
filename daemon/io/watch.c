#include "daemon/io/loop_private.h"
#include "proto/base/memory.h"

#include <stdlib.h>

struct Watch {
    uv_poll_t poll;
    int events;
    LoopCallback callback;
    void *context;
};

static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)events;
    Watch *watch = poll->data;
    if (status < 0) {
        watch->events = 0; /* libuv has stopped polling */
    }
    watch->callback(watch->context);
}

Watch *watch_new(Loop *loop, int descriptor, LoopCallback callback, void *context, Error *error) {
    Watch *watch = mem_alloc(1, sizeof *watch);
    int result = uv_poll_init(loop_uv(loop), &watch->poll, descriptor);
    if (result != 0) {
        error_format(error, ERROR_SYSTEM, "cannot watch a socket: %s", uv_strerror(result));
        free(watch);
        return NULL;
    }
    watch->poll.data = watch;
    watch->callback = callback;
    watch->context = context;
    watch_want(watch, true, false);
    return watch;
}

void watch_want(Watch *watch, bool readable, bool writable) {
    int events = (readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0);
    if (events != watch->events) {
        watch->events = events;
        uv_poll_start(&watch->poll, events, on_ready);
    }
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

void watch_free(Watch *watch) {
    if (watch) {
        uv_close((uv_handle_t *)&watch->poll, on_closed);
    }
}
