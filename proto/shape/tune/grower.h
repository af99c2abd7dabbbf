/* Trees for the rows of a search. */
#pragma once

#include "proto/shape/tune/boost.h"
#include "proto/shape/tune/validate.h"

typedef struct {
    const ModelSpec *spec;
    const FoldedRows *rows;
    BinnedRows binned;
    /* For each scored fold, the linear fit without it; then the mean of those. */
    double *linear_slopes;
} Grower;

/* Borrows `spec` and `rows`. Free it also after an error. */
bool grower_start(Grower *grower, const ModelSpec *spec, const FoldedRows *rows,
                  const Ridge *linear, Error *error);
void grower_free(Grower *grower);

typedef struct {
    size_t leaves;
    bool follows_linear; /* grown on what a linear fit leaves over, not on the targets */
    size_t held_fold;    /* whose rows the trees never see; SIZE_MAX for none */
    double *gains;       /* see BoostPlan */
} Growth;

/* About as many trees as each has leaves. */
Forest grower_grow(const Grower *grower, Growth growth);
