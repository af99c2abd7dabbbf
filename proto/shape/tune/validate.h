/* Errors on held-out parts of the sample. All are sums of squares, in scaled units. */
#pragma once

#include "proto/fit/exact/problem.h"
#include "proto/shape/tune/tune.h"

enum { MAX_FOLDS = 10 };

/* The sample's rows, fold after fold. */
typedef struct {
    RowBlock rows;
    size_t count; /* of folds */
    size_t scored;
    size_t starts[MAX_FOLDS + 1]; /* count + 1 of them */
    bool has_threads;
} FoldedRows;

FoldedRows folded_rows_new(const RowBlock *rows, const Folds *folds);
/* Calls task(context, fold) for each fold below `count`, side by side if it has threads. */
void folded_rows_each(const FoldedRows *rows, size_t count,
                      void (*task)(void *context, size_t fold), void *context);

/* The sums of one fold, and of all the others. */
typedef struct {
    Problem train;
    Problem held;
    size_t linear;
    FeatureColumns columns;
} FoldSums;

/* One for each scored fold. */
FoldSums *fold_sums_new(const FeatureMap *map, const FoldedRows *rows);
/* For a map that only this fold may use, since it was learned from the other folds. */
FoldSums fold_sums_of(const FeatureMap *map, const FoldedRows *rows, size_t fold);
void fold_sums_free(FoldSums *sums, size_t count);

/* Fits the training rows. `slopes` is target_count x all columns but the intercept. Fails if the
 * sums are not finite. */
bool fold_fit(const FoldSums *sums, const Ridge *ridge, double *slopes);
/* Over `count` folds. Fills target_count sums, infinite on failure. NULL predicts the mean. */
void validate_ridge(const FoldSums *folds, size_t count, const Ridge *ridge, double *sums);

/* The terms' fleet in lockstep, scored on fold 0. It takes about as many steps as the full data
 * would give it. Fills target_count sums, infinite on divergence. */
void validate_consensus(const FeatureMap *map, const Sample *sample, const Folds *folds,
                        const Terms *terms, const SiteHost *host, double *sums);
