#include "daemon/learner/admm/threshold.h"

#include <math.h>

enum {
    /* About what a fleet needs to converge from afar. */
    FREE_ROUNDS = 128,
    ROUNDS_PER_DOUBLING = 32,
    HALVE_EVERY_MS = 150,
    ASKS_PER_HALVING = 2,
    HALVINGS_AT_ONCE = 2,
    MAX_HALVINGS = 12,
    /* For two digits, a wait may take so many rounds, or so many numbers on each link. */
    WAIT_ROUNDS = 512,
    WAIT_NUMBERS = 400000,
    FRAME_NUMBERS = 128, /* as many as the rest of a frame is worth */
    WAIT_MS_PER_ROUND = 300000,
};

/* What is left unsaid adds up to a few times the threshold. */
static const double TOLERANCE_SHARE = 0.25;
/* Rounding alone makes moves this small. */
static const double MIN_THRESHOLD = 1e-13;

Threshold threshold_new(size_t vector_size, double tolerance) {
    double rounds = fmax(WAIT_ROUNDS, WAIT_NUMBERS / (double)(vector_size + FRAME_NUMBERS));
    return (Threshold){.wait_budget = rounds * fmax(-log10(tolerance) / 2, 1)};
}

void threshold_start_afresh(Threshold *threshold) {
    threshold->spent_rounds = threshold->wait_rounds = 0;
}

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
    if (rounds < 0 || threshold->halvings) {
        threshold->wait_rounds = fmax(threshold->wait_rounds + rounds, 0);
    }
}

/* A waiter that has seen the agent fall silent, and asks again, shows that the threshold is too
 * coarse. Going by time alone, a busy fleet would tighten faster than anyone could judge it. */
void threshold_follow_wait(Threshold *threshold, const Flush *wait, uint64_t asked_ms,
                           bool is_at_rest, uint64_t now_ms) {
    double earned = (double)(now_ms - threshold->earned_ms) / WAIT_MS_PER_ROUND;
    bool is_new = wait && wait->id != threshold->wait_id;
    threshold->wait_rounds = is_new ? 0 : fmax(threshold->wait_rounds - earned, 0);
    threshold->wait_id = wait ? wait->id : threshold->wait_id;
    threshold->earned_ms = now_ms;
    threshold->silent_asks += asked_ms != threshold->asked_ms;
    threshold->asked_ms = asked_ms;
    bool is_due = is_at_rest && now_ms >= threshold->halve_at_ms &&
                  threshold->silent_asks >= ASKS_PER_HALVING;
    if (!wait || threshold->wait_rounds >= threshold->wait_budget) {
        threshold->halvings = 0;
    } else if (threshold->halvings == 0 || (is_due && threshold->halvings < MAX_HALVINGS)) {
        threshold->halvings += HALVINGS_AT_ONCE;
        threshold->silent_asks = 0;
        threshold->halve_at_ms = now_ms + HALVE_EVERY_MS;
    }
}
