#include "proto/base/clock.h"

#include <time.h>

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double clock_seconds(void) {
    return seconds_on(CLOCK_MONOTONIC);
}

Instant clock_now(void) {
    return (Instant){(uint64_t)(clock_seconds() * 1000), seconds_on(CLOCK_REALTIME)};
}

void clock_sleep_ms(uint64_t duration_ms) {
    struct timespec duration = {(time_t)(duration_ms / 1000), (long)(duration_ms % 1000) * 1000000};
    nanosleep(&duration, NULL);
}
