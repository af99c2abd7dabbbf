/* One agent's part in relaxed ADMM (Bastianello, Carli, Schenato and Todescato). With its own sums
 * G and b, the penalty lambda, n agents, and a vector z from each neighbour j:
 *
 *     theta = (G + (lambda / n) P + S R)^-1 (b + R sum_j s_j z_j),   S = sum_j s_j
 *     R = w C + (lambda / n) P = L L'
 *
 * P is the identity but for the intercept, s_j is the link's strength, C the made-up rows' mean
 * products and w about the weight of an average agent. The agent then moves the z that j holds
 * towards 2 theta - z_j. Wherever that comes to rest, theta is the ridge fit of all agents' rows.
 *
 * Links hold L'z. Its length is how far z moves predictions, so rounding and noise harm every
 * direction alike. equations.h has the order of a vector's numbers. */
#pragma once

#include "proto/fit/admm/equations.h"
#include "proto/fit/admm/made_up.h"
#include "proto/fit/admm/progress.h"

/* What both ends of a link must agree on. */
typedef struct {
    double rows; /* w */
    double lambda;
    uint32_t agents;      /* n */
    InputMoments *metric; /* from which C is drawn; NULL while the fleet has no rows */
    uint8_t softness;     /* the strengths of links between live agents are halved this often */
} AdmmScale;

typedef struct {
    const FeatureMap *map;
    VectorShape shape;

    AdmmScale scale;       /* of the next three */
    Summary *made_up;      /* NULL before the first step */
    double *metric_factor; /* L */
    double parameters;     /* that the fit has in effect, going by the metric */

    double *factor;  /* of the matrix that a step inverts */
    double strength; /* S, and the decay of the own sums, in it. Negative while it is stale */
    double decay;
} AdmmLocal;

typedef struct {
    double strength;        /* the same at both ends */
    double former_strength; /* under which the next two were made */
    double *held;           /* from the neighbour; NULL before the first */
    double *told;           /* what the neighbour holds; NULL before the first */
    double decay;           /* below 1 once the rows behind a silent neighbour fade */
    /* NULL for a silent neighbour. Else the step writes what to tell it next, and how far that
     * moves predictions, in target deviations. */
    double *next;
    double move;
    bool needs_doubles; /* single precision would blur the move */
} AdmmLink;

typedef struct {
    AdmmScale scale; /* with a metric. The step restates the links' vectors if it is new */
    Weighted own;
    bool has_new_sums;
    double unit_rows; /* of an average agent, each at full weight */
    uint64_t secret;  /* from which the noise in messages is drawn; 0 for none */
    AdmmLink *links;
    size_t link_count;
    const double *start; /* NULL, or a theta to rest at, in place of what the links hold */
    double *trail;       /* a vector that follows theta at a distance; the step moves it on */

    /* Results, in the caller's memory. */
    double *theta;
    double *squared_errors; /* of the own rows, for each output */
    AdmmProgress progress;
    /* Stand-ins for predictions, such that the same index means the same at every agent. */
    double probes[PROGRESS_SKETCH_SIZE];
} AdmmStep;

uint32_t admm_scale_tag(const AdmmScale *scale);
/* Holds a reference to the metric of `value`, and lets go of that of `scale`. */
void admm_scale_set(AdmmScale *scale, AdmmScale value);

/* `map` must outlive it. All heavy work waits for the first step. */
AdmmLocal *admm_local_new(const FeatureMap *map);
void admm_local_free(AdmmLocal *local);
/* The made-up rows, standing for real ones of that weight. */
Weighted admm_made_up(const AdmmLocal *local, double weight);

bool admm_step(AdmmLocal *local, AdmmStep *step, Error *error);
