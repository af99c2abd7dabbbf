#include "proto/shape/economy.h"

#include "proto/fit/method.h"
#include "proto/fit/publish_rule.h"
#include "proto/fit/summary.h"

#include <math.h>
#include <stdlib.h>

enum {
    DAY_S = 86400,
    ROWS_PER_DAY = 1440,
    METERED_HEARTBEAT_MS = 1800000,
    METERED_REPORT_MS = 14400000,
    METERED_NEWS_BYTES_PER_DAY = 100000,
    /* A neighbour's rows outlast a gap in coverage, since taking them out and back in is costly. */
    METERED_SILENCE_S = 6 * 3600,
};

/* Bytes on the wire in both directions, from interface counters. */
static const double EXCHANGE_BYTES = 1050;
static const double REPORT_BYTES = 1800;

bool plan_choose_publishing(Plan *plan, Error *error) {
    if (plan->options.is_metered) {
        plan->learning.max_silence_s = METERED_SILENCE_S;
    }
    if (plan->spec.input_count == 0) {
        return true;
    }
    FeatureMap *map = features_new(&plan->spec, error);
    if (!map) {
        return false;
    }
    bool shares_sums = method_traits(&plan->learning)->shares_sums;
    plan->message_bytes = shares_sums
                              ? summary_encoded_bytes(map, &plan->learning)
                              : features_width(map) * plan->spec.target_count * sizeof(float);
    features_release(map);
    return true;
}

void plan_add_economy(const Plan *plan, cJSON *document) {
    if (plan->options.is_metered) {
        cJSON *gossip = cJSON_AddObjectToObject(document, "gossip");
        json_add_count(gossip, "heartbeat_ms", METERED_HEARTBEAT_MS);
        json_add_count(gossip, "report_ms", METERED_REPORT_MS);
        /* Summaries are too large for a ration; learning.publish spaces them out. */
        if (!method_traits(&plan->learning)->shares_sums) {
            json_add_count(gossip, "news_bytes_per_day", METERED_NEWS_BYTES_PER_DAY);
        }
    }
}

static double mean_links(const Plan *plan) {
    size_t count = plan->agent_count;
    bool *linked = graph_new(plan->graph, count);
    size_t ends = 0;
    for (size_t i = 0; i < count * count; i++) {
        ends += linked[i] && i / count != i % count;
    }
    free(linked);
    return (double)ends / (double)count;
}

/* A report passes through a quarter of a ring, or about the logarithm of a denser graph. */
static double mean_hops(const Plan *plan, double links) {
    double count = (double)plan->agent_count;
    bool is_chain = plan->graph == GRAPH_RING || plan->graph == GRAPH_PATH;
    return is_chain ? count / 4 : log(count) / log(fmax(links, 2));
}

DailyBytes plan_daily_bytes(const Plan *plan) {
    double links = mean_links(plan);
    double message = (double)plan->message_bytes + EXCHANGE_BYTES;
    double heartbeats = 2 * links * 1000 * DAY_S / METERED_HEARTBEAT_MS;
    double rounds = 1000.0 * DAY_S / METERED_REPORT_MS;
    DailyBytes bytes = {.idle = heartbeats * EXCHANGE_BYTES +
                                rounds * (links * EXCHANGE_BYTES +
                                          (2 * mean_hops(plan, links) + 1) * REPORT_BYTES)};
    const MethodTraits *traits = method_traits(&plan->learning);
    double messages = 2 * METERED_NEWS_BYTES_PER_DAY / message;
    if (traits->shares_sums) {
        PublishRule rule = publish_rule(&plan->learning, plan->message_bytes, plan->agent_count);
        double versions = rule.early_per_day +
                          fmax(ROWS_PER_DAY / (rule.growth * ECONOMY_ROWS), DAY_S / rule.max_age_s);
        messages = 2 * fmin(versions, ROWS_PER_DAY) * (double)(plan->agent_count - 1);
    }
    bytes.busy = bytes.idle + messages * message;
    return bytes;
}
