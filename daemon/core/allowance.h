/* A token bucket that may run into debt, so that a single cost larger than the bucket still
 * passes. It paces gossip, snapshots and solves. */
#pragma once

#include <math.h>
#include <stdint.h>

typedef struct {
    double per_second;
    double max;
    double balance;
    uint64_t at_ms;
} Allowance;

static inline double allowance_balance(const Allowance *allowance, uint64_t now_ms) {
    double earned = allowance->per_second * (double)(now_ms - allowance->at_ms) / 1000;
    return fmin(allowance->max, allowance->balance + earned);
}

static inline void allowance_spend(Allowance *allowance, double cost, uint64_t now_ms) {
    allowance->balance = allowance_balance(allowance, now_ms) - cost;
    allowance->at_ms = now_ms;
}
