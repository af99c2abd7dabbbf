/* Trees for the rows of a search. */
#pragma once

#include "proto/shape/tune/boost.h"
#include "proto/shape/tune/search.h"

typedef struct {
    const Search *search; /* borrowed */
    double *scaled;       /* the inputs */
    BinnedRows binned;
} Grower;

Grower grower_new(const Search *search);
void grower_free(Grower *grower);

typedef struct {
    size_t tree_count;
    size_t tree_leaves;
    bool follows_linear;  /* see Mix */
    size_t held_fold;     /* whose rows the trees never see; SIZE_MAX for none */
    const Forest *before; /* NULL, or trees that the new ones go on from */
    double *gains;        /* see BoostPlan */
} Growth;

Growth growth_of(const Mix *mix, size_t held_fold);
Forest grower_grow(const Grower *grower, Growth growth);
