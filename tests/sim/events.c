#include "tests/sim/events.h"

#include "proto/base/memory.h"

#include <stdlib.h>

static bool is_before(const Event *a, const Event *b) {
    return a->time_ms != b->time_ms ? a->time_ms < b->time_ms : a->order < b->order;
}

void events_push(Events *events, Event event) {
    event.order = events->pushed++;
    events->items = mem_reserve(events->items, &events->capacity, events->count + 1, sizeof event);
    size_t hole = events->count++;
    for (; hole > 0 && is_before(&event, &events->items[(hole - 1) / 2]); hole = (hole - 1) / 2) {
        events->items[hole] = events->items[(hole - 1) / 2];
    }
    events->items[hole] = event;
}

bool events_pop(Events *events, uint64_t until_ms, Event *event) {
    Event *items = events->items;
    if (events->count == 0 || items[0].time_ms > until_ms) {
        return false;
    }
    *event = items[0];
    const Event *last = &items[--events->count];
    size_t hole = 0;
    for (size_t child = 1; child < events->count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < events->count && is_before(&items[child + 1], &items[child]);
        if (!is_before(&items[child], last)) {
            break;
        }
        items[hole] = items[child];
    }
    items[hole] = *last;
    return true;
}

void events_free(Events *events) {
    for (size_t i = 0; i < events->count; i++) {
        buffer_free(&events->items[i].bytes);
    }
    free(events->items);
}
