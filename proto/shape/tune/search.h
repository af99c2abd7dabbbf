/* The searches that all tuning is made of: for a ridge penalty, and for the features' width. */
#pragma once

#include "proto/shape/tune/grower.h"

typedef struct ClassSearch ClassSearch;

typedef struct {
    const TuneGoal *goal;
    const Sample *sample;
    Folds folds;
    FoldedRows rows;
    ModelSpec spec;           /* borrows all that it points to */
    const Learning *stepwise; /* the fleet's, if it takes gradient steps; NULL for a ridge fit */
    double fixed_lambda;      /* for the sample; NaN to search for it */
    ClassSearch *classes;     /* NULL for amounts; see classes.h */
} Search;

typedef struct {
    Ridge ridge;
    double lengthscale;
    /* The mean over the targets of log(RMSE): 0.01 less is 1% better, however well a target is
     * predicted. */
    double loss;
    double rmse;         /* over all targets, in their own units */
    bool follows_linear; /* see Growth */
} Candidate;

void search_report(const Search *search, const char *activity);
/* For the held-out sums of squares. */
Candidate search_judge(const Search *search, Ridge ridge, const double *sums);

/* The best penalties near those of `start`. A lambda of 0 there has the whole range tried. */
Candidate search_penalties(const Search *search, const FoldSums *folds, Ridge start);
/* The search's features at one width, with their best penalty near `lambda`. It replaces `best` if
 * it is better, or if that has no lengthscale yet. */
bool search_try_width(Search *search, double lengthscale, double lambda, Candidate *best,
                      Error *error);
/* Over the whole range of widths, unless the goal names one. */
bool search_widths(Search *search, Candidate *best, Error *error);

/* FEATURES_AUTO. Each step is in a file of its own. */

/* Sets the widths in the search's AutoFeatures, and its lengthscale. */
bool search_input_widths(Search *search, const Grower *grower, Candidate *best, Error *error);
/* Chooses how many Fourier features and leaves there are, at most `most` in all, and gives the
 * search's AutoFeatures its trees. `best` comes as the outcome of the step before. */
bool search_size(Search *search, const Grower *grower, size_t most, const Candidate *linear,
                 Candidate *best, Error *error);
