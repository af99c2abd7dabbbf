#include "proto/fit/settings_check.h"

#include "proto/base/memory.h"
#include "proto/fit/method.h"

Objection settings_check(const Learning *learning, bool has_classes) {
    const MethodTraits *method = method_traits(learning);
    const Penalty *penalty = &learning->penalty;
    bool is_fixed_ridge =
        penalty->kind == PENALTY_RIDGE && penalty->rule == LAMBDA_FIXED && penalty->lambda > 0;
    const struct {
        bool is_broken;
        const char *key;
        const char *sentence;
    } rules[] = {
        {has_classes && !method->fits_pooled, "method", "classes need the method admm or exact"},
        {has_classes && !is_fixed_ridge, "penalty", "classes need a ridge with a lambda above 0"},
        {has_classes && learning->hac_lags, "hac_lags", "classes have no standard errors"},
        {has_classes && learning->personal, "personal", "classes have no personal models"},
        {!method->fits_pooled && penalty->kind != PENALTY_NONE, "penalty",
         "a penalty needs the method exact or admm"},
        {!method->fits_pooled && learning->personal, "personal",
         "personal models need the method exact or admm"},
        {!method->fits_pooled && learning->guard, "guard",
         "the guard needs the method exact or admm"},
        {!method->shares_sums && learning->hac_lags, "hac_lags",
         "standard errors need the method exact"},
        {!method->fits_pooled && learning->min_new_rows > 1, "min_new_rows",
         "holding rows back needs the method exact or admm"},
        {method->approaches_fit && !is_fixed_ridge, "penalty",
         "any penalty but a ridge with a lambda above 0 needs the method exact"},
        {penalty->rule == LAMBDA_HOERL_KENNARD && penalty->kind != PENALTY_RIDGE, "penalty",
         "the rule hoerl-kennard chooses the lambda of a ridge only"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].is_broken) {
            return (Objection){rules[i].key, rules[i].sentence};
        }
    }
    return (Objection){0};
}
