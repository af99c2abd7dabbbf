/* How often to ask about something that has not changed: briskly after a stir, and ever less often
 * while it stays quiet. Heartbeats and polls both go by this. */
#pragma once

#include "proto/base/memory.h"

typedef struct {
    uint64_t brisk_ms;
    uint64_t calm_ms;
} Pace;

/* The pause after a question that was asked at `asked_ms`. */
static inline uint64_t pace_pause_ms(Pace pace, uint64_t stirred_ms, uint64_t asked_ms) {
    uint64_t quiet_ms = asked_ms > stirred_ms ? asked_ms - stirred_ms : 0;
    return u64_max(pace.brisk_ms, u64_min(quiet_ms / 3, pace.calm_ms));
}

/* The pause between the questions of someone who has waited so long. Answers take time from the
 * work that is awaited, so a long wait asks less often, and ends a few percent late. */
static inline uint64_t pace_waiting_ms(uint64_t least_ms, uint64_t waited_ms) {
    enum { LONGEST_MS = 400 };
    return u64_max(least_ms, u64_min(waited_ms / 32, LONGEST_MS));
}
