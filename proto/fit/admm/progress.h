/* How far an admm fleet is from the pooled fit. Agents agree long before they are right, so this
 * goes by the sum of their gradients, which is zero only there. */
#pragma once

#include "proto/base/json.h"

/* The id of a flush that asks only for more gossip, and for no rows that are in reserve. */
enum { FLUSH_FOR_GOSSIP = 1 };

enum { PROGRESS_SKETCH_SIZE = 32 };

/* One agent's share. Those of agents under the same scale add up. */
typedef struct {
    uint64_t agents;      /* that it reaches, with itself; 0 before its first step */
    uint64_t scale;       /* see admm_scale_tag() */
    double penalty_share; /* that it bears, with its stand-ins */
    double weight;        /* of its own rows */
    /* What its messages have yet to say, folded with random signs into a few numbers. Over the
     * fleet that adds up to the gradient, yet no agent shows its own. */
    double gradient[PROGRESS_SKETCH_SIZE];
    /* Along the way that its estimate has lately come: by its own sums, and by the metric. */
    double curvature;
    double metric_curvature;
    double link_gap; /* the most that a neighbour's predictions of its own rows differ from its */
    /* Of its targets about their means, if the model gives them no scale; else 0. */
    double unscaled_squares;

    uint64_t batch_rows;    /* the fewest new rows that it shares */
    uint64_t stand_in_rows; /* of agents that are out of reach or retired */
    bool is_revising;       /* its sums of classes may no longer hold at the model */
} AdmmProgress;

/* The root mean square distance from the pooled fit's predictions, in target deviations, of the
 * agent that is furthest from it. `spread` is the largest distance of one from their mean. */
double progress_distance(const AdmmProgress *const *agents, size_t count, double spread);

/* The agent's own curvature over the metric's, as a power of two, which is all that travels. */
float progress_stiffness(const AdmmProgress *progress);

cJSON *progress_to_json(const AdmmProgress *progress);
AdmmProgress progress_from_json(const cJSON *json);
