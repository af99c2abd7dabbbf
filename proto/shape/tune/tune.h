/* From columns to a whole model: scales, features and the penalty, by errors on held-out rows.
 *
 * It goes in steps. In each, every site answers the present Terms from its own rows, and the Tuning
 * merges their Parts into the next Terms. A pooled sample is one site. */
#pragma once

#include "proto/features/forest/forest.h"
#include "proto/features/spec.h"
#include "proto/fit/settings.h"
#include "proto/shape/tune/sample.h"

enum { TUNE_MAX_MIXES = 8, TUNE_MAX_SITES = 8 };

typedef struct {
    HoldOut hold_out;
    double lengthscale; /* 0 to tune it */
    bool tunes_lambda;  /* these three settings stay as they are unless asked for */
    bool tunes_personal;
    bool tunes_hac_lags;
    bool is_shared;   /* the parts travel, so none may describe a few rows */
    bool has_trial;   /* some rows are set aside for one */
    bool fills_batch; /* learned features are so few that an agent's rows make a batch */
    size_t agent_count;
} TuneGoal;

typedef enum {
    STEP_SCALES,
    STEP_WIDTHS, /* of each input */
    STEP_MIX,    /* how a size is shared between Fourier features and leaves */
    STEP_SIZE,
    STEP_FIT, /* the one width and the penalties of features that are otherwise settled */
    STEP_TREES,
    STEP_LIMITS,
    STEP_END,
} TuneStep;

/* A ridge fit on the linear terms and on the first of a kind's columns. */
typedef struct {
    size_t dense;
    size_t sparse;
    double lambda;        /* on the linear terms and the dense columns */
    double sparse_lambda; /* 0 for the same */
} Ridge;

/* Learned features in outline. Its penalties are for the rows of all sites. */
typedef struct {
    Ridge ridge;
    size_t tree_leaves;  /* the most in one tree */
    bool follows_linear; /* trees grow on what a linear fit leaves over, not on the targets */
} Mix;

/* What is agreed so far, and what is asked now. */
typedef struct {
    TuneStep step;
    TuneGoal goal;
    ModelSpec spec;
    Learning learning;
    bool is_learning;     /* the features are being learned, and `mixes` says what they may be */
    double rows;          /* of all sites */
    double linear_lambda; /* of the linear fit; 0 until it is known */
    double score;         /* the held-out error of the model so far */
    size_t row_limit;     /* a site tries things on no more rows than this */
    size_t tree_count;    /* that each site is to grow now */
    size_t mix_count;
    Mix mixes[TUNE_MAX_MIXES];
} Terms;

/* One site's answer. Starts as {0}. */
typedef struct {
    double rows;     /* 0 if it has too few to answer */
    double *numbers; /* terms_part_size() of them */
    Forest forest;   /* in STEP_TREES */
    cJSON *model;    /* in STEP_LIMITS: the model with what the site has measured */
} Part;

size_t terms_part_size(const Terms *terms);
/* Whether the step is for all sites. The others need TUNE_MAX_SITES at most. */
bool terms_ask_all(const Terms *terms);
void part_free(Part *part);

/* What only a host knows. {0} will do. */
typedef struct {
    const double *weights; /* for consensus: agent_count x agent_count. NULL for a lone agent */
    bool is_shuffled;      /* consensus will get each agent's rows in a random order */
    bool has_threads;
    void (*progress)(const char *text);
} SiteHost;

typedef struct Site Site;

/* Borrows the sample, which is finished. */
Site *site_new(const Sample *sample, SiteHost host);
void site_free(Site *site);
/* Free `part` also after an error. */
bool site_answer(Site *site, const Terms *terms, Part *part, Error *error);
/* Whether the sample's row is set aside for the trial. */
bool site_sets_aside(const Sample *sample, size_t row);

/* Held-out errors over all targets, in their own units. For classes, log losses. */
typedef struct {
    double model;
    double linear;
    double mean_only;
} TuneScores;

typedef struct {
    Terms terms;
    TuneScores scores;
    size_t most;        /* Fourier features and leaves together */
    double most_batch;  /* a larger one would lose rows that are shared now; 0 for no limit */
    size_t site_count;  /* that had rows */
    size_t tree_turns;  /* that are left */
    bool is_at_most;    /* the largest size is being tried */
    double judged_rows; /* on which a site chose the size */
    double share;       /* of the Fourier features in a size */
} Tuning;

/* Copies `spec`, which has its features' kind, count and seed. FEATURES_AUTO with nothing learned
 * yet is learned, with `count` as the most Fourier features and leaves together, and may end as
 * FEATURES_LINEAR. */
Tuning tuning_new(const TuneGoal *goal, const ModelSpec *spec, const Learning *learning);
void tuning_free(Tuning *tuning);
/* Moves on to the next step. There is at least one part, and each has rows. */
bool tuning_merge(Tuning *tuning, const Part *parts, size_t count, Error *error);
/* All the steps before `end`, with one site. */
bool tuning_run(Tuning *tuning, const Sample *sample, SiteHost host, TuneStep end, Error *error);

/* The `count` for when the user gives none. */
size_t tune_default_count(FeatureKind kind, size_t dimension);

/* Two significant digits, since a fleet file is for people to read. */
double tune_round(double value);
/* To the decimal place of the `digits`th digit of `unit`. */
double tune_round_beside(double value, double unit, int digits);
