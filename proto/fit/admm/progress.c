#include "proto/fit/admm/progress.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The distance is taken to be at least twice what the metric alone makes of the gradient. */
static const double MAX_CURVATURE_RATIO = 0.25;
static const double MIN_CURVATURE_RATIO = 1e-6;
static const double GAP_MARGIN = 1.5;
/* Below the first a target is constant, and below the second no threshold would be fine enough. */
static const double MIN_DEVIATION = 1e-9;
static const double MIN_UNIT = 1e-3;

/* A target's scale stands for its deviation, unless it has none and varies by much less than 1. */
static double unit_of(const AdmmProgress *sum) {
    double deviation = sqrt(sum->unscaled_squares / sum->weight);
    return deviation > MIN_DEVIATION ? fmax(fmin(2 * deviation, 1), MIN_UNIT) : 1;
}

static double curvature_ratio(const AdmmProgress *progress) {
    double ratio =
        progress->metric_curvature > 0 ? progress->curvature / progress->metric_curvature : 1;
    return fmin(fmax(ratio, MIN_CURVATURE_RATIO), 1 / MIN_CURVATURE_RATIO);
}

float progress_stiffness(const AdmmProgress *progress) {
    return (float)exp2(round(log2(curvature_ratio(progress))));
}

/* With H the pooled curvature, g the summed gradient and N the rows, the squared distance is
 * g' H^-1 g / N. Nobody has H. The metric stands in for it, times the ratio of the two along the
 * way that the estimates are moving: what is left to converge lies mostly that way. */
double progress_distance(const AdmmProgress *const *agents, size_t count, double spread) {
    AdmmProgress sum = {0};
    double squared_gaps = 0;
    for (size_t i = 0; i < count; i++) {
        sum.penalty_share += agents[i]->penalty_share;
        sum.stand_in_rows += agents[i]->stand_in_rows;
        sum.weight += agents[i]->weight;
        sum.unscaled_squares += agents[i]->unscaled_squares;
        sum.curvature += agents[i]->curvature;
        sum.metric_curvature += agents[i]->metric_curvature;
        sum.link_gap = fmax(sum.link_gap, agents[i]->link_gap);
        squared_gaps += pow(agents[i]->link_gap, 2) / (double)count;
        for (size_t k = 0; k < PROGRESS_SKETCH_SIZE; k++) {
            sum.gradient[k] += agents[i]->gradient[k];
        }
    }
    /* A gap is one on a single agent's rows, and those are only its share of the fleet's. */
    spread = fmax(spread, fmin(sum.link_gap, GAP_MARGIN * sqrt(squared_gaps)));
    if (sum.weight == 0) {
        return sum.stand_in_rows ? spread : 0;
    }
    /* Stand-ins can leave a part of the penalty unborne. Without them that is a miscount. */
    if (!sum.stand_in_rows && fabs(sum.penalty_share - 1) * (double)count > 0.25) {
        return NAN;
    }
    double squares = 0;
    for (size_t k = 0; k < PROGRESS_SKETCH_SIZE; k++) {
        squares += sum.gradient[k] * sum.gradient[k];
    }
    double ratio = fmin(curvature_ratio(&sum), MAX_CURVATURE_RATIO);
    return (sqrt(squares / (ratio * (double)count * sum.weight)) + spread) / unit_of(&sum);
}

/* More digits would only cost bytes, and say more of the sums than the messages do. */
static double to_few_digits(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.2e", value);
    return strtod(text, NULL);
}

cJSON *progress_to_json(const AdmmProgress *progress) {
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "agents", progress->agents);
    json_add_count(json, "scale", progress->scale);
    cJSON_AddNumberToObject(json, "penalty_share", progress->penalty_share);
    cJSON_AddNumberToObject(json, "weight", progress->weight);
    double gradient[PROGRESS_SKETCH_SIZE];
    for (size_t k = 0; k < PROGRESS_SKETCH_SIZE; k++) {
        gradient[k] = to_few_digits(progress->gradient[k]);
    }
    json_add_doubles(json, "gradient", gradient, PROGRESS_SKETCH_SIZE);
    cJSON_AddNumberToObject(json, "curvature", to_few_digits(progress->curvature));
    cJSON_AddNumberToObject(json, "metric_curvature", to_few_digits(progress->metric_curvature));
    cJSON_AddNumberToObject(json, "link_gap", to_few_digits(progress->link_gap));
    json_add_count(json, "batch_rows", progress->batch_rows);
    json_add_count(json, "stand_in_rows", progress->stand_in_rows);
    cJSON_AddBoolToObject(json, "revising", progress->is_revising);
    if (progress->unscaled_squares > 0) {
        cJSON_AddNumberToObject(json, "unscaled_squares", progress->unscaled_squares);
    }
    return json;
}

AdmmProgress progress_from_json(const cJSON *json) {
    AdmmProgress progress = {
        .agents = json_get_count(json, "agents"),
        .scale = json_get_count(json, "scale"),
        .penalty_share = json_get_number(json, "penalty_share"),
        .weight = json_get_number(json, "weight"),
        .curvature = json_get_number(json, "curvature"),
        .metric_curvature = json_get_number(json, "metric_curvature"),
        .link_gap = json_get_number(json, "link_gap"),
        .batch_rows = json_get_count(json, "batch_rows"),
        .stand_in_rows = json_get_count(json, "stand_in_rows"),
        .is_revising = cJSON_IsTrue(json_get(json, "revising")),
        .unscaled_squares = fmax(json_get_number(json, "unscaled_squares"), 0),
    };
    for (int k = 0; k < PROGRESS_SKETCH_SIZE; k++) {
        progress.gradient[k] =
            cJSON_GetNumberValue(cJSON_GetArrayItem(json_get(json, "gradient"), k));
    }
    return progress;
}
