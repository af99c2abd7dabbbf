/* Gradient boosting of regression trees (Friedman), grown leaf by leaf on binned inputs as in Ke et
 * al. Only the splits are kept: a fit learns the leaves' values anew. */
#pragma once

#include "proto/features/forest/forest.h"

enum { BIN_MAX_CUTS = UINT8_MAX };

/* Rows with each scaled input replaced by the number of its bin. */
typedef struct {
    size_t count;
    size_t dimension;
    uint8_t *bins;     /* dimension x count */
    size_t *cut_count; /* for each input */
    double *cuts;      /* dimension x BIN_MAX_CUTS: the thresholds between bins */
} BinnedRows;

/* `scaled` is count x dimension. */
BinnedRows binned_rows_new(const double *scaled, size_t count, size_t dimension);
void binned_rows_free(BinnedRows *rows);

typedef struct {
    const BinnedRows *rows;
    size_t skip_first; /* rows [skip_first, skip_first + skip_count) are never looked at */
    size_t skip_count;
    const double *targets; /* rows->count x target_count */
    size_t target_count;
    size_t tree_leaves; /* the most in one tree */
    size_t tree_count;
    /* NULL, or for each input: gains the shares of the error that its splits remove. */
    double *gains;
} BoostPlan;

/* It ends early when nothing is left to split. */
Forest boost_forest(const BoostPlan *plan);
/* Takes off `targets` what boosting would have, had it grown these trees on these rows. */
void boost_replay(const Forest *forest, const double *scaled, size_t dimension, size_t rows,
                  double *targets, size_t target_count);
