/* What an admm agent makes of a step: the fleet's estimate, and its own. The rest of the fleet is
 * known only by its weight, so the made-up rows stand in for it. */
#pragma once

#include "proto/fit/admm/local.h"

/* A step's result, and the sums over the fleet that go with it. */
typedef struct {
    const double *theta;
    Weighted shared; /* the own sums that took part */
    uint64_t rows;
    double weight;
    const float *squared_errors;
    const InputMoments *moments; /* may be NULL */
} FleetFit;

/* It has prediction intervals, but no standard errors. */
Estimate *serving_fleet_estimate(const AdmmLocal *local, const FleetFit *fit);

/* All of an agent's rows, those that stay home included. */
typedef struct {
    const Summary *sums;
    double decay;   /* the share of their weight that they have at the time of the FleetFit */
    double *factor; /* NULL until it is needed */
    double others;  /* the weight of the other agents' rows in it, over that decay */
} OwnFit;

/* Borrows `sums`, which may be NULL. */
void own_fit_set(OwnFit *own, const Summary *sums);
/* Whether other agents' rows have any weight in it. */
bool serving_has_others(const FleetFit *fit);
/* `fleet`, moved as the pooled fit would be by the rows that stay home. NULL if that fails. */
Estimate *serving_own_estimate(const AdmmLocal *local, const FleetFit *fit, const Estimate *fleet,
                               OwnFit *own);
/* Sums that hold the shared rows' fit at theta, as the other agents' rows do. NULL if those have
 * no weight. */
Summary *serving_others(const AdmmLocal *local, const FleetFit *fit);
