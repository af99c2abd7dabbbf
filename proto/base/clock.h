/* Clocks, for the edges of both programs. The cores take the time as an argument instead. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t monotonic_ms; /* never jumps; for deadlines */
    double wall_s;         /* since 1970; may jump either way */
} Instant;

Instant clock_now(void);
/* Monotonic, with the clock's full resolution. */
double clock_seconds(void);
void clock_sleep_ms(uint64_t duration_ms);
