#include "daemon/node/store/committer.h"

#include "proto/base/memory.h"

#include <stdlib.h>

typedef struct {
    LogRecord **records;
    CommitWaiter *waiters; /* one for each */
    size_t count;
    size_t record_capacity;
    size_t waiter_capacity;
} Group;

struct Committer {
    Loop *loop;
    RecordLog *log;
    CommitterEvents events;
    Group next;
    Group writing; /* with the two below, the pool's while it has records */
    bool is_durable;
    Error failure;
};

Committer *committer_new(Loop *loop, RecordLog *log, CommitterEvents events) {
    Committer committer = {.loop = loop, .log = log, .events = events};
    return mem_copy(&committer, 1, sizeof committer);
}

void committer_free(Committer *committer) {
    free(committer);
}

bool committer_is_idle(const Committer *committer) {
    return committer->writing.count == 0;
}

static void write_group(void *context) {
    Committer *committer = context;
    const Group *group = &committer->writing;
    committer->is_durable =
        record_log_append(committer->log, group->records, group->count, &committer->failure);
}

static void finish_group(void *context);

static void start_group(Committer *committer) {
    if (committer_is_idle(committer) && committer->next.count) {
        committer->writing = committer->next;
        committer->next = (Group){0};
        loop_work(committer->loop, write_group, finish_group, committer);
    }
}

static void finish_group(void *context) {
    Committer *committer = context;
    const CommitterEvents *events = &committer->events;
    Group *group = &committer->writing;
    const Error *failure = committer->is_durable ? NULL : &committer->failure;
    committer->failure.kind = ERROR_UNAVAILABLE; /* senders should try again */
    events->on_written(events->context, failure);
    for (size_t i = 0; !failure && i < group->count; i++) {
        group->waiters[i].on_durable(group->waiters[i].context);
    }
    for (size_t i = 0; i < group->count; i++) {
        group->waiters[i].done(group->waiters[i].context, failure);
    }
    free(group->records);
    free(group->waiters);
    *group = (Group){0};
    start_group(committer);
    events->on_settled(events->context);
}

void committer_add(Committer *committer, LogRecord *record, CommitWaiter waiter) {
    Group *group = &committer->next;
    group->records =
        mem_reserve(group->records, &group->record_capacity, group->count + 1, sizeof(LogRecord *));
    group->waiters =
        mem_reserve(group->waiters, &group->waiter_capacity, group->count + 1, sizeof waiter);
    group->records[group->count] = record;
    group->waiters[group->count++] = waiter;
    start_group(committer);
}
