#include "proto/model/doubt.h"

#include "proto/base/memory.h"

#include <math.h>

/* One in a hundred rows lies beyond the edge. A doubt should be rarer, so it starts further out. */
static const double UNUSUAL_EDGES = 1.5;
/* A faulty sensor's readings may say nothing of the target, which leaves the target's own spread.
 */
static const double FAULT_DEVIATION = 1;
static const double WIDENING = 2;
/* In deviations of the learned rows: the reach of an input that was given none. */
static const double DEFAULT_REACH = 8;

/* Above 1 beyond the reach. */
static double share_of_reach(const ColumnSpec *input, double scaled) {
    return scaled / input->reach[scaled > 0];
}

/* The reach was measured on a sample. Where the learned rows have since moved or spread, it also
 * counts from their mean, and in their deviations. Up to 1, the result says no more than that. */
static double furthest_input(const FeatureMap *map, const Domain *domain, const double *scaled,
                             const double *features) {
    const ModelSpec *spec = features_spec(map);
    double furthest = 0;
    for (size_t i = 0, at = 0; i < spec->input_count;
         at += size_max(spec->inputs[i++].level_count, 1)) {
        const ColumnSpec *input = &spec->inputs[i];
        bool has_reach = isfinite(input->reach[0]);
        if (has_reach && scaled[at] >= input->reach[0] && scaled[at] <= input->reach[1]) {
            continue;
        }
        double share = share_of_reach(input, scaled[at]);
        if ((share > 1 || !has_reach) && !input->level_count && domain &&
            features_linear_count(map)) {
            double offset =
                (features[domain->first + at] - domain->means[at]) / domain->deviations[at];
            share = has_reach ? fmin(share, share_of_reach(input, offset))
                              : fabs(offset) / DEFAULT_REACH;
        }
        furthest = share > furthest ? share : furthest;
    }
    return furthest;
}

/* Twice as far out as the rows go, a prediction may be off by all of the target's spread. */
Doubt doubt_of_row(const FeatureMap *map, const Estimate *estimate, const double *scaled,
                   const double *features) {
    const Domain *domain = estimate->domain;
    double alone = furthest_input(map, domain, scaled, features);
    double distance = domain ? domain_distance(domain, features) : 0;
    double together = sqrt(distance) / UNUSUAL_EDGES;
    Doubt doubt = {.deviation = fmax(fmax(alone, together) - 1, 0), .distance = distance};
    doubt.word = estimate->rows == 0 ? "untrained"
                 : alone > 1         ? "outside"
                 : together > 1      ? "unusual"
                                     : NULL;
    return doubt;
}

/* The level itself is in doubt, so the small errors of a low one must not be counted on. */
double doubt_widen(Doubt doubt, double usual, double deviation) {
    return doubt.word ? hypot(WIDENING * fmax(deviation, usual), doubt.deviation) : deviation;
}

double doubt_widen_for_fault(double usual, double deviation) {
    return hypot(WIDENING * fmax(deviation, usual), FAULT_DEVIATION);
}

double doubt_growth(double distance, double growth) {
    return growth > 0 && 4 * distance > 1
               ? pow(4 * fmin(distance, UNUSUAL_EDGES * UNUSUAL_EDGES), growth / 2)
               : 1;
}
