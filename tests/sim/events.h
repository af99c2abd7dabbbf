/* The simulator's future: events in order of time, then of arrival. */
#pragma once

#include "daemon/agent/agent.h"

typedef enum {
    EVENT_TICK,
    EVENT_REQUEST, /* reaches `peer` */
    EVENT_REPLY,
    EVENT_TIMEOUT,
    EVENT_LINE, /* reaches `peer` */
    EVENT_JOB,
    EVENT_SAVE,
} EventKind;

typedef struct {
    uint64_t time_ms;
    uint64_t order;
    EventKind kind;
    size_t machine;
    size_t peer;
    uint64_t run;      /* of the machine; what an earlier run left behind is stale */
    uint64_t exchange; /* 0 for a repeat, whose reply goes nowhere */
    bool is_on_line;   /* that the peer lent; a time-out closes it */
    uint64_t covered;
    uint64_t erased;
    Buffer bytes;
    Job *job;
} Event;

/* A binary heap. Starts as {0}. */
typedef struct {
    Event *items;
    size_t count;
    size_t capacity;
    uint64_t pushed;
} Events;

void events_push(Events *events, Event event);
/* The earliest event, if it is due by `until_ms`. */
bool events_pop(Events *events, uint64_t until_ms, Event *event);
void events_free(Events *events);
