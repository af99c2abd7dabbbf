#include "proto/fit/publish_rule.h"

enum {
    DAY_S = 86400,
    /* Of summaries that an agent passes on because they have aged, and because of a surprise. */
    AGED_BYTES_PER_DAY = 16000000,
    EARLY_BYTES_PER_DAY = 44000000,
};

PublishRule publish_rule(const Learning *learning, size_t summary_bytes, size_t agent_count) {
    PublishRule rule = learning->publish;
    double round_bytes = (double)summary_bytes * (double)agent_count;
    if (isnan(rule.max_age_s)) {
        rule.max_age_s = fmin(ceil(DAY_S * round_bytes / AGED_BYTES_PER_DAY), DAY_S);
    }
    if (isnan(rule.early_per_day)) {
        rule.early_per_day = ceil(EARLY_BYTES_PER_DAY / round_bytes);
    }
    return rule;
}
