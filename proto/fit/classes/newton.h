/* The penalised logistic fit of rows in memory, by damped Newton steps. Each step is one pass of
 * the agents' own sums, and one solve. Coefficients are outputs x width, and levels rows x outputs.
 */
#pragma once

#include "proto/fit/summary.h"

typedef struct {
    const FeatureMap *map;
    double lambda;
    const RowBlock *rows;  /* not empty */
    const Summary *others; /* rows that are known by their sums only; may be NULL */
    double tolerance;      /* it ends at a step that gains less than this share of the rows' loss */
    /* NULL, or the levels of a similar fit under other features, for a good first step. */
    const double *hint;
} NewtonGoal;

/* Improves `coefficients`, which may start as zeros. No step raises the objective. */
void newton_fit(const NewtonGoal *goal, double *coefficients);
/* The same, with a weight for each row, or NULL. */
void newton_fit_weighted(const NewtonGoal *goal, const double *weights, double *coefficients);

/* For free(). */
double *newton_levels(const FeatureMap *map, const RowBlock *rows, const double *coefficients);
/* The sum of the rows' logistic losses. */
double newton_loss(const FeatureMap *map, const RowBlock *rows, const double *levels);
/* The sums that stand for the rows near those levels. `weights` may be NULL. */
Summary *newton_summary(const FeatureMap *map, const RowBlock *rows, const double *levels,
                        const double *weights);
