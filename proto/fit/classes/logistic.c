#include "proto/fit/classes/logistic.h"

#include "proto/features/spec.h"

#include <math.h>

static const double LEAST_WEIGHT = 1e-4;
/* Where the model is sure and wrong, the loss is nearly a straight line, whose parabola promises a
 * gain without bound. So a weight is raised until that is at most this many times the loss. */
static const double MOST_PROMISED = 2;

/* The logarithm of the sum of exp(level) over the classes. */
static double log_total(const double *levels, size_t outputs) {
    if (outputs == 1) {
        return fmax(levels[0], 0) + log1p(exp(-fabs(levels[0])));
    }
    double top = levels[0];
    for (size_t k = 1; k < outputs; k++) {
        top = fmax(top, levels[k]);
    }
    double sum = 0;
    for (size_t k = 0; k < outputs; k++) {
        sum += exp(levels[k] - top);
    }
    return top + log(sum);
}

void logistic_probabilities(const double *levels, size_t outputs, double *probabilities) {
    if (outputs == 1) {
        probabilities[0] = 1 / (1 + exp(levels[0]));
        probabilities[1] = 1 / (1 + exp(-levels[0]));
        return;
    }
    /* Beside huge levels the logarithm is lost in rounding, and a tie would give each class 1. */
    double total = log_total(levels, outputs);
    double sum = 0;
    for (size_t k = 0; k < outputs; k++) {
        probabilities[k] = exp(levels[k] - total);
        sum += probabilities[k];
    }
    for (size_t k = 0; k < outputs; k++) {
        probabilities[k] /= sum;
    }
}

double logistic_loss(const double *levels, size_t outputs, double label) {
    size_t first = outputs == 1; /* the first class that has a level */
    double own = 0;
    for (size_t k = 0; k < outputs; k++) {
        own = label == (double)(first + k) ? levels[k] : own;
    }
    return log_total(levels, outputs) - own;
}

double logistic_linearise(const double *levels, size_t outputs, double label, double *responses) {
    double probabilities[SPEC_MAX_CLASSES];
    logistic_probabilities(levels, outputs, probabilities);
    size_t first = outputs == 1;
    const double *p = probabilities + first;
    double weight = LEAST_WEIGHT;
    double squared_slope = 0;
    for (size_t k = 0; k < outputs; k++) {
        /* Gershgorin's bound on the eigenvalues of diag(p) - p p'. */
        weight = fmax(weight, (outputs == 1 ? 1 : 2) * p[k] * (1 - p[k]));
        responses[k] = (double)(label == (double)(first + k)) - p[k];
        squared_slope += responses[k] * responses[k];
    }
    /* A smaller slope never calls for it. */
    if (squared_slope > 0.25) {
        double promised = MOST_PROMISED * logistic_loss(levels, outputs, label);
        weight = fmax(weight, squared_slope / (2 * promised));
    }
    for (size_t k = 0; k < outputs; k++) {
        responses[k] = levels[k] + responses[k] / weight;
    }
    return weight;
}
