#include "daemon/coordinator/watchers.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <stdlib.h>

enum { LOOK_MS = 10, MAX_WAIT_MS = 2000 };

typedef struct {
    HttpRequest *request;
    WatchHandler handle;
    uint64_t since_ms; /* its reports must be newer */
} Watcher;

struct Watchers {
    Poller *poller;
    void *context;
    Timer *timer;
    Watcher *waiting; /* no more than the server has connections */
    size_t count;
    size_t capacity;
};

static bool is_ready(const Watchers *watchers, const Watcher *watcher) {
    return watcher->since_ms == 0 || clock_now().monotonic_ms >= watcher->since_ms + MAX_WAIT_MS ||
           poller_has_heard_since(watchers->poller, watcher->since_ms - 1);
}

static void answer_ready(void *context) {
    Watchers *watchers = context;
    for (size_t i = watchers->count; i-- > 0;) {
        Watcher watcher = watchers->waiting[i];
        if (is_ready(watchers, &watcher)) {
            watchers->waiting[i] = watchers->waiting[--watchers->count];
            watcher.handle(watchers->context, watcher.request);
        }
    }
    if (watchers->count > 0) {
        timer_start(watchers->timer, LOOK_MS, 0);
    }
}

void watchers_serve(Watchers *watchers, HttpRequest *request, bool wants_news,
                    WatchHandler handle) {
    Watcher watcher = {request, handle, poller_note_watcher(watchers->poller)};
    if (wants_news && watcher.since_ms) {
        watcher.since_ms = clock_now().monotonic_ms;
    }
    watchers->waiting =
        mem_reserve(watchers->waiting, &watchers->capacity, watchers->count + 1, sizeof watcher);
    watchers->waiting[watchers->count++] = watcher;
    answer_ready(watchers);
}

Watchers *watchers_new(Loop *loop, Poller *poller, void *context) {
    Watchers *watchers = mem_alloc(1, sizeof *watchers);
    *watchers = (Watchers){poller, context, .timer = timer_new(loop, answer_ready, watchers)};
    return watchers;
}

void watchers_free(Watchers *watchers) {
    if (watchers) {
        timer_free(watchers->timer);
        free(watchers->waiting);
        free(watchers);
    }
}
