#include "proto/model/quantiles.h"

#include <math.h>

const double QUANTILE_SHARES[SPEC_QUANTILES] = {0.005, 0.025, 0.1, 0.25, 0.75, 0.9, 0.975, 0.995};
static const float NORMAL[SPEC_QUANTILES] = {-2.576F, -1.96F, -1.282F, -0.674F,
                                             0.674F,  1.282F, 1.96F,   2.576F};
/* Of a normal law's reach. */
static const double LEAST_REACH = 0.1;
/* Of the quantile's normal score: the further out, the rarer the errors that teach it. */
static const double STEP = 0.02;

void quantiles_of_target(const ColumnSpec *target, float *quantiles) {
    const double *known = target->held_out.quantiles;
    for (size_t i = 0; i < SPEC_QUANTILES; i++) {
        quantiles[i] = known[0] < known[SPEC_QUANTILES - 1] ? (float)known[i] : NORMAL[i];
    }
}

/* Linear in the score between two quantiles, and in proportion to it beyond the outermost. */
static double quantile_at(const float *quantiles, double score) {
    size_t above = 0;
    while (above < SPEC_QUANTILES && NORMAL[above] < score) {
        above++;
    }
    if (above == 0 || above == SPEC_QUANTILES) {
        size_t end = above ? above - 1 : 0;
        return (double)quantiles[end] / NORMAL[end] * score;
    }
    double share = (score - NORMAL[above - 1]) / ((double)NORMAL[above] - NORMAL[above - 1]);
    return (1 - share) * quantiles[above - 1] + share * quantiles[above];
}

void quantiles_reach(const float *quantiles, double score, double reach[2]) {
    reach[0] = fmax(-quantile_at(quantiles, -score), LEAST_REACH * score);
    reach[1] = fmax(quantile_at(quantiles, score), LEAST_REACH * score);
}

void quantiles_follow(float *quantiles, double error) {
    for (size_t i = 0; i < SPEC_QUANTILES; i++) {
        quantiles[i] +=
            (float)(STEP * fabsf(NORMAL[i]) * (QUANTILE_SHARES[i] - (error <= quantiles[i])));
        if (i > 0 && quantiles[i] < quantiles[i - 1]) {
            float lower = quantiles[i];
            quantiles[i] = quantiles[i - 1];
            quantiles[i - 1] = lower;
        }
    }
}
