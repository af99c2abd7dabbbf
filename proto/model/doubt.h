/* Whether a prediction is in doubt, and how much that widens its interval. */
#pragma once

#include "proto/fit/estimate.h"

#define TRUST_OK "ok"
#define TRUST_FILLED "filled"

typedef struct {
    const char *word; /* NULL for no doubt */
    double deviation; /* of an error that comes on top, in scaled units */
    double distance;  /* the row's domain_distance(), or 0 without a domain */
} Doubt;

/* Of a row with these scaled inputs and features. */
Doubt doubt_of_row(const FeatureMap *map, const Estimate *estimate, const double *scaled,
                   const double *features);
/* The deviation of a doubted prediction, from what its spread gives it. `usual` is that at the
 * target's centre. */
double doubt_widen(Doubt doubt, double usual, double deviation);
/* The same, where its sensor is unwell. */
double doubt_widen_for_fault(double usual, double deviation);
/* What errors grow by towards the edge of the rows and past it, under a target's held-out `growth`:
 * from half way out they follow that power of the distance. */
double doubt_growth(double distance, double growth);
