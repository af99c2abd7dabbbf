/* What each method does and needs. Code outside a learner asks these, and never tests a method's
 * name. */
#pragma once

#include "proto/features/features.h"
#include "proto/fit/settings.h"

#include <stdbool.h>

typedef struct {
    /* It works from each agent's sums, and ends at the penalised fit of all rows. One agent's rows
     * can be taken out again. Otherwise it takes gradient steps, with a schedule and a batch. */
    bool fits_pooled;
    /* Every agent holds every origin's sums: it can solve under any penalty, gives standard errors,
     * and reports which rows its model covers. */
    bool shares_sums;
    /* Estimates approach the pooled fit step by step, and reports say how far they have got. */
    bool approaches_fit;
    double tolerance; /* the default */
} MethodTraits;

/* Indexed by their enums, and ended by NULL. */
extern const char *const METHOD_NAMES[];
extern const char *const SCHEDULE_NAMES[];

const MethodTraits *method_traits(const Learning *learning);

/* The fewest new rows that an agent shares: learning.min_new_rows, or else twice the coefficients.
 */
uint64_t learning_batch_rows(const Learning *learning, const FeatureMap *map);

/* Rows that could be shared may wait, so an agent must be asked for them before it goes. */
static inline bool learning_defers_rows(const Learning *learning) {
    return learning->publish.growth > 0 || method_traits(learning)->approaches_fit;
}

/* Rows are learned only as fast as the slowest agent supplies them. */
static inline bool learning_is_lockstep(const Learning *learning) {
    return learning->schedule == SCHEDULE_LOCKSTEP;
}

/* The first key that makes what was learned under one useless under the other, or NULL. */
const char *learning_conflict(const Learning *a, const Learning *b);
