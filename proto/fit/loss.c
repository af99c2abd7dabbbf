#include "proto/fit/loss.h"

#include "proto/features/scaling.h"
#include "proto/fit/classes/logistic.h"

#include <math.h>

static void linearise_squared(const FeatureMap *map, const RowBlock *rows, const double *levels,
                              double *responses, double *weights) {
    (void)levels;
    for (size_t i = 0; i < rows->count; i++) {
        weights[i] = 1;
    }
    features_scale_targets(map, rows, responses);
}

static void linearise_logistic(const FeatureMap *map, const RowBlock *rows, const double *levels,
                               double *responses, double *weights) {
    size_t outputs = spec_output_count(features_spec(map));
    for (size_t i = 0; i < rows->count; i++) {
        weights[i] = logistic_linearise(levels + i * outputs, outputs, rows->targets[i],
                                        responses + i * outputs);
    }
}

static double squared_of_row(const ModelSpec *spec, const double *levels, const double *targets) {
    double sum = 0;
    for (size_t t = 0; t < spec->target_count; t++) {
        sum += pow(column_scaled(&spec->targets[t], targets[t]) - levels[t], 2);
    }
    return sum;
}

static double logistic_of_row(const ModelSpec *spec, const double *levels, const double *targets) {
    return logistic_loss(levels, spec_output_count(spec), *targets);
}

static const Loss SQUARED = {"rmse",         "RMSE",        true, linearise_squared,
                             squared_of_row, squared_solve, sqrt};
static const Loss LOGISTIC = {"log_loss",      "log loss",     false, linearise_logistic,
                              logistic_of_row, logistic_solve, fabs};

const Loss *loss_of(const ModelSpec *spec) {
    return spec_class_count(spec) ? &LOGISTIC : &SQUARED;
}

Estimate *summary_solve(const Summary *summary, const FeatureMap *map, const Learning *learning,
                        Error *error) {
    return loss_of(features_spec(map))->solve(summary, map, learning, error);
}
