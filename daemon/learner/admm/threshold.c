#include "daemon/learner/admm/threshold.h"

#include <math.h>

enum {
    /* About what a fleet needs to converge from afar. */
    FREE_ROUNDS = 128,
    ROUNDS_PER_DOUBLING = 32,
    HALVE_EVERY_MS = 300,
    ASKS_PER_HALVING = 2,
    MAX_HALVINGS = 12,
};

/* What is left unsaid adds up to a few times the threshold. */
static const double TOLERANCE_SHARE = 0.25;
/* Rounding alone makes moves this small. */
static const double MIN_THRESHOLD = 1e-13;

double threshold_value(const Threshold *threshold, double tolerance) {
    double doublings = threshold->halvings
                           ? -(double)threshold->halvings
                           : fmax(threshold->spent_rounds - FREE_ROUNDS, 0) / ROUNDS_PER_DOUBLING;
    return fmax(TOLERANCE_SHARE * tolerance * exp2(doublings), MIN_THRESHOLD);
}

void threshold_spend(Threshold *threshold, double rounds) {
    threshold->silent_asks = rounds > 0 ? 0 : threshold->silent_asks;
    if (rounds < 0 || !threshold->halvings) {
        threshold->spent_rounds = fmax(threshold->spent_rounds + rounds, 0);
    }
}

/* A waiter that has seen the agent fall silent, and asks again, shows that the threshold is too
 * coarse. Going by time alone, a busy fleet would tighten faster than anyone could judge it. */
void threshold_follow_wait(Threshold *threshold, bool is_awaited, uint64_t asked_ms,
                           bool is_at_rest, uint64_t now_ms) {
    threshold->silent_asks += asked_ms != threshold->asked_ms;
    threshold->asked_ms = asked_ms;
    bool is_due = is_at_rest && now_ms >= threshold->halve_at_ms &&
                  threshold->silent_asks >= ASKS_PER_HALVING;
    if (!is_awaited) {
        threshold->halvings = 0;
    } else if (threshold->halvings == 0 || (is_due && threshold->halvings < MAX_HALVINGS)) {
        threshold->halvings++;
        threshold->silent_asks = 0;
        threshold->halve_at_ms = now_ms + HALVE_EVERY_MS;
    }
}
