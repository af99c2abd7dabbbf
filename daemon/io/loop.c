#include "daemon/io/loop_private.h"
#include "proto/base/memory.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

static const int STOP_SIGNALS[] = {SIGTERM, SIGINT, SIGHUP};

struct Loop {
    uv_loop_t uv;
    bool is_stopping;
    size_t work_count;

    uv_signal_t signals[COUNT_OF(STOP_SIGNALS)];
    LoopCallback on_signal;
    void *signal_context;

    uv_async_t wake;
    pthread_mutex_t lock; /* guards the two fields below, and each event's is_posted */
    TAILQ_HEAD(, LoopEvent) events;
    size_t event_count;
};

typedef struct {
    uv_work_t request;
    Loop *loop;
    LoopCallback work;
    LoopCallback done;
    void *context;
} Work;

static void unlink_event(Loop *loop, LoopEvent *event) {
    TAILQ_REMOVE(&loop->events, event, entry);
    event->is_posted = false;
    loop->event_count--;
}

/* Events posted meanwhile wait for the next turn, so a busy peer cannot starve the sockets. */
static void run_events(uv_async_t *wake) {
    Loop *loop = wake->data;
    pthread_mutex_lock(&loop->lock);
    for (size_t left = loop->event_count; left > 0 && loop->event_count > 0; left--) {
        LoopEvent *event = TAILQ_FIRST(&loop->events);
        unlink_event(loop, event);
        pthread_mutex_unlock(&loop->lock);
        event->callback(event->context);
        pthread_mutex_lock(&loop->lock);
    }
    pthread_mutex_unlock(&loop->lock);
}

void loop_post(Loop *loop, LoopEvent *event) {
    pthread_mutex_lock(&loop->lock);
    if (!event->is_posted) {
        event->is_posted = true;
        TAILQ_INSERT_TAIL(&loop->events, event, entry);
        loop->event_count++;
    }
    pthread_mutex_unlock(&loop->lock);
    uv_async_send(&loop->wake);
}

void loop_withdraw(Loop *loop, LoopEvent *event) {
    pthread_mutex_lock(&loop->lock);
    if (event->is_posted) {
        unlink_event(loop, event);
    }
    pthread_mutex_unlock(&loop->lock);
}

static void raise_file_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

Loop *loop_new(Error *error) {
    signal(SIGPIPE, SIG_IGN);
    raise_file_limit();
    Loop *loop = mem_alloc(1, sizeof *loop);
    int result = uv_loop_init(&loop->uv);
    if (result != 0) {
        error_format(error, ERROR_SYSTEM, "cannot make the event loop: %s", uv_strerror(result));
        free(loop);
        return NULL;
    }
    /* These share descriptors that uv_loop_init() made, so they cannot fail. */
    uv_async_init(&loop->uv, &loop->wake, run_events);
    loop->wake.data = loop;
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++) {
        uv_signal_init(&loop->uv, &loop->signals[i]);
        loop->signals[i].data = loop;
    }
    pthread_mutex_init(&loop->lock, NULL);
    TAILQ_INIT(&loop->events);
    return loop;
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle)) {
        uv_close(handle, NULL);
    }
}

void loop_free(Loop *loop) {
    if (!loop) {
        return;
    }
    uv_walk(&loop->uv, close_handle, NULL);
    if (loop->on_signal) {
        /* Closing the handles restored the default action, and a repeated signal must not turn a
         * finished stop into a failure. */
        for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++) {
            signal(STOP_SIGNALS[i], SIG_IGN);
        }
    }
    while (uv_run(&loop->uv, UV_RUN_DEFAULT) != 0) {
    }
    uv_loop_close(&loop->uv);
    pthread_mutex_destroy(&loop->lock);
    free(loop);
}

uv_loop_t *loop_uv(Loop *loop) {
    return &loop->uv;
}

void loop_run(Loop *loop) {
    while (!loop->is_stopping) {
        uv_run(&loop->uv, UV_RUN_DEFAULT);
    }
    loop->is_stopping = false;
}

void loop_stop(Loop *loop) {
    loop->is_stopping = true;
    uv_stop(&loop->uv);
}

static void on_signal(uv_signal_t *handle, int number) {
    (void)number;
    Loop *loop = handle->data;
    loop->on_signal(loop->signal_context);
}

void loop_on_stop_signal(Loop *loop, LoopCallback callback, void *context) {
    loop->on_signal = callback;
    loop->signal_context = context;
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++) {
        /* nohup asks for SIGHUP to stay ignored. */
        struct sigaction inherited = {0};
        sigaction(STOP_SIGNALS[i], NULL, &inherited);
        if (STOP_SIGNALS[i] != SIGHUP || inherited.sa_handler != SIG_IGN) {
            uv_signal_start(&loop->signals[i], on_signal, STOP_SIGNALS[i]);
        }
    }
}

static void run_work(uv_work_t *request) {
    Work *work = request->data;
    work->work(work->context);
}

static void end_work(uv_work_t *request, int status) {
    (void)status;
    Work *work = request->data;
    work->loop->work_count--;
    if (work->done) {
        work->done(work->context);
    }
    free(work);
}

void loop_work(Loop *loop, LoopCallback work, LoopCallback done, void *context) {
    Work *item = mem_alloc(1, sizeof *item);
    *item = (Work){.loop = loop, .work = work, .done = done, .context = context};
    item->request.data = item;
    loop->work_count++;
    uv_queue_work(&loop->uv, &item->request, run_work, end_work);
}

void loop_finish_work(Loop *loop) {
    while (loop->work_count > 0) {
        uv_run(&loop->uv, UV_RUN_ONCE);
    }
}
