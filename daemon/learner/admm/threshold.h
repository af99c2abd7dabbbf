/* How far a message must move predictions to be worth sending, in target deviations.
 *
 * It starts at a share of learning.tolerance. Each message raises it, and each new row lowers it
 * again, so a stream costs about as many numbers as its rows hold, spent on the largest moves.
 * While someone waits for the fleet, the threshold falls until messages go. Those have a budget of
 * their own, so a fleet that cannot converge does not talk for ever. */
#pragma once

#include "proto/fleet/report.h"

/* A round is one message to each neighbour. */
typedef struct {
    double spent_rounds; /* and not yet earned */
    double wait_budget;  /* in rounds */
    double wait_rounds;  /* spent of that */
    uint64_t wait_id;
    uint64_t earned_ms;
    unsigned halvings; /* for a wait */
    uint64_t halve_at_ms;
    uint64_t asked_ms;
    unsigned silent_asks; /* since its last message or halving */
} Threshold;

Threshold threshold_new(size_t vector_size, double tolerance);
/* The fleet has changed, so what was spent no longer counts. */
void threshold_start_afresh(Threshold *threshold);
double threshold_value(const Threshold *threshold, double tolerance);
/* Earns, if `rounds` is negative. */
void threshold_spend(Threshold *threshold, double rounds);
/* Call often. `wait` is NULL while nobody waits, `asked_ms` is when the waiter last asked, and
 * `is_at_rest` that nothing is above the threshold. */
void threshold_follow_wait(Threshold *threshold, const Flush *wait, uint64_t asked_ms,
                           bool is_at_rest, uint64_t now_ms);
