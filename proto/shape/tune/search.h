/* A site's rows in folds, and the searches that its answers are made of: for a ridge penalty, and
 * for the features' width. */
#pragma once

#include "proto/shape/tune/steps.h"
#include "proto/shape/tune/validate.h"

typedef struct ClassSearch ClassSearch;

typedef struct {
    Ridge ridge;
    double lengthscale;
    /* The mean over the targets of log(RMSE): 0.01 less is 1% better, however well a target is
     * predicted. */
    double loss;
    double rmse;                   /* over all targets, in their own units */
    double fold_errors[MAX_FOLDS]; /* what each fold adds to exp(2 loss) */
} Candidate;

typedef struct {
    const Terms *terms;
    const Site *site;
    Sample sample; /* the site's, thinned to the terms' limit */
    Folds folds;
    FoldedRows rows;
    ModelSpec spec;       /* owns its features, and borrows the rest */
    bool is_stepwise;     /* candidates learn by gradient steps, and not by a ridge fit */
    double factor;        /* from a penalty for these rows to one for all */
    double fixed_lambda;  /* for these rows; NaN to search for it */
    ClassSearch *classes; /* NULL for amounts; see classes.h */
    Candidate linear;
    double mean_only;      /* as Candidate.rmse */
    double *linear_slopes; /* for each scored fold, the linear fit without it; then their mean */
} Search;

/* Close it also after an error. */
bool search_open(Search *search, const Site *site, const Terms *terms, Error *error);
void search_close(Search *search);
/* The penalty that a person has set, for the rows of all sites; or NaN. */
double search_fixed_lambda(const Terms *terms);
/* A mix's penalties, for the search's rows. */
Ridge search_ridge_of(const Search *search, const Mix *mix);
/* The standard error of the difference between their losses, from how it varies over the folds. */
double search_noise(const Search *search, const Candidate *one, const Candidate *other);
/* Of a shared model, which does not know the devices' offsets. */
double search_score(const Search *search, double rmse);

/* The best penalties near those of `start`. A lambda of 0 there has the whole range tried. */
Candidate search_penalties(const Search *search, const FoldSums *folds, Ridge start);
/* `best`, with the strongest penalties that the folds cannot tell from its own. */
Candidate search_caution(const Search *search, const FoldSums *folds, const Candidate *best);
/* The search's features at one width, with their best penalty near `lambda`. It replaces `best` if
 * it is better, or if that has no lengthscale yet. */
bool search_try_width(Search *search, double lengthscale, double lambda, Candidate *best,
                      Error *error);
/* Over the whole range of widths, unless the goal names one. */
bool search_widths(Search *search, Candidate *best, Error *error);
