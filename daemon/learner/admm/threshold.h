/* How far a message must move predictions to be worth sending, in target deviations.
 *
 * It starts at a share of learning.tolerance. Each message raises it, and each new row lowers it
 * again, so a stream costs about as many numbers as its rows hold, spent on the largest moves.
 * While someone waits for the fleet, messages are free, and the threshold falls until they go. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts as {0}. A round is one message to each neighbour. */
typedef struct {
    double spent_rounds; /* and not yet earned */
    unsigned halvings;   /* for a wait */
    uint64_t halve_at_ms;
    uint64_t asked_ms;
    unsigned silent_asks; /* since its last message or halving */
} Threshold;

double threshold_value(const Threshold *threshold, double tolerance);
/* Earns, if `rounds` is negative. */
void threshold_spend(Threshold *threshold, double rounds);
/* Call often. `asked_ms` is when the waiter last asked, and `is_at_rest` that nothing is above the
 * threshold. */
void threshold_follow_wait(Threshold *threshold, bool is_awaited, uint64_t asked_ms,
                           bool is_at_rest, uint64_t now_ms);
