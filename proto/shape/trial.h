/* Whether a new version may take over. Each site fits both versions' features to its own rows, and
 * scores them on rows that tuning has set aside. */
#pragma once

#include "proto/fleet/recipe.h"
#include "proto/shape/tune/sample.h"

typedef struct {
    uint64_t known;  /* rows with no level that the model lacks */
    uint64_t within; /* of those, the ones within its reach */
} Familiar;

Familiar familiar_rows(const ModelSpec *spec, const RowBlock *rows);

enum { TRIAL_OLD, TRIAL_NEW, TRIAL_SIDES };

/* Of one site, or summed over several. */
typedef struct {
    double learned[TRIAL_SIDES];
    double known[TRIAL_SIDES];
    double within[TRIAL_SIDES];
    double loss[TRIAL_SIDES];
    double scored_rows; /* 0, or at least SAMPLE_LEAST_SHARED */
} TrialSums;

/* Each sample is of the same records, read under its side's model. */
TrialSums trial_sums(const Recipe *const sides[TRIAL_SIDES],
                     const Sample *const samples[TRIAL_SIDES]);
void trial_add(TrialSums *total, const TrialSums *more);
/* Appends why. */
bool trial_is_won(const TrialSums *total, const ModelSpec *spec, Buffer *why);
