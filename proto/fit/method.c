#include "proto/fit/method.h"

const char *const METHOD_NAMES[] = {"exact", "consensus", "admm", NULL};
const char *const SCHEDULE_NAMES[] = {"live", "lockstep", NULL};

static const MethodTraits METHODS[METHOD_COUNT] = {
    [METHOD_EXACT] = {.fits_pooled = true, .shares_sums = true, .tolerance = 0.05},
    [METHOD_CONSENSUS] = {.tolerance = 0.05},
    [METHOD_ADMM] = {.fits_pooled = true, .approaches_fit = true, .tolerance = 0.01},
};

const MethodTraits *method_traits(const Learning *learning) {
    return &METHODS[learning->method];
}

uint64_t learning_batch_rows(const Learning *learning, const FeatureMap *map) {
    return learning->min_new_rows
               ? learning->min_new_rows
               : UINT64_C(2) * features_width(map) * spec_output_count(features_spec(map));
}

const char *learning_conflict(const Learning *a, const Learning *b) {
    if (a->method != b->method) {
        return "method";
    }
    if (a->schedule != b->schedule) {
        return "schedule";
    }
    if (a->half_life.rows != b->half_life.rows || a->half_life.seconds != b->half_life.seconds) {
        return "half_life";
    }
    return a->hac_lags != b->hac_lags ? "hac_lags" : NULL;
}
