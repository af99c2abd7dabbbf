#include "proto/base/give_way.h"

#include "proto/base/clock.h"

#include <sched.h>
#include <stdatomic.h>

static _Atomic double asked_until_s;

void give_way_ask(void) {
    atomic_store_explicit(&asked_until_s, clock_seconds() + 1, memory_order_relaxed);
}

void give_way(void) {
    double until_s = atomic_load_explicit(&asked_until_s, memory_order_relaxed);
    if (until_s > 0 && clock_seconds() < until_s) {
        sched_yield();
    }
}
