/* The inside of a Summary, for the code that fills and solves it.
 *
 * Sums are taken about the means, and merged as in Chan, Golub and LeVeque:
 *     C = C_a + C_b + (W_a W_b / W) (m_b - m_a)(m_b - m_a)'
 * Raw sums would spend their digits on the square of each column's offset. */
#pragma once

#include "proto/fit/admm/moments.h"
#include "proto/fit/exact/triangle.h"
#include "proto/fit/summary.h"

/* A row with a larger feature or scaled target is left out, since its products could overflow. */
#define SUMS_MAX_VALUE 1e50
/* A smaller weight counts as none, which keeps decaying sums clear of denormal numbers. */
#define SUMS_MIN_WEIGHT 1e-30

enum { LEVEL_BINS = 64 };

/* Of the rows whose predicted level fell into one bin; all are weighted sums. */
enum { BIN_WEIGHT, BIN_LEVEL, BIN_ABSOLUTE_ERROR, BIN_FIELDS };

enum { BIN_NUMBERS = LEVEL_BINS * BIN_FIELDS };

struct Summary {
    size_t width;
    size_t columns; /* the width without the intercept */
    size_t target_count;
    double half_life_s;

    uint64_t rows;
    uint64_t oversized_rows;
    double time_s;
    double weight; /* the number of rows, when nothing is forgotten */
    double squared_weight;

    double *means; /* of the columns, then of the targets; it heads one allocation with the sums */
    double *gram;  /* a triangle over the columns */
    double *cross; /* target_count x columns */
    double *squares; /* one for each target */
    double *bins;    /* target_count x BIN_NUMBERS */

    /* For each target: the sum of squared residuals e, then a triangle over the width with the
     * long-run sum of squares of the scores h e. NULL when `lags` is 0. */
    double *long_run;
    size_t lags;

    /* For classes only, whose rows weigh most where the model is unsure: the same rows at the
     * weight of their age alone, over the columns of a Domain and with no targets. */
    Summary *unweighted;
    /* Set by an admm agent's accumulator if the model has no linear terms, and never encoded. */
    InputMoments *inputs;
};

/* The sums whose means and products say where the rows lie. */
static inline const Summary *summary_of_inputs(const Summary *summary) {
    return summary->unweighted ? summary->unweighted : summary;
}

static inline size_t summary_long_run_size(const Summary *summary) {
    return 1 + triangle_size(summary->width);
}

/* Whether the vector's length is within SUMS_MAX_VALUE. */
bool sums_can_hold(const double *values, size_t count);

/* Empty, with no long-run part. */
Summary *summary_new_plain(const FeatureMap *map, double half_life_s);
/* Adds rows to `unweighted`. Each starts at its first column after the intercept. `weights` may be
 * NULL. */
void summary_add_unweighted(Summary *summary, const double *rows, const double *weights,
                            size_t count, size_t stride);
/* Replaces the long-run part with an empty one, or with none. */
void summary_reset_lags(Summary *summary, size_t lags);
/* The weight that is left after so many half-lives. */
double summary_decay_factor(double half_lives);
void summary_decay(Summary *summary, double factor);
/* Moves the means to take in rows of that weight and those means. The comoments then lack g g',
 * beside the new rows' own: `gap` receives g. */
void summary_shift_means(Summary *summary, double weight, const double *means, double *gap);
/* Withdraws summary_solve()'s warning that the standard errors are only classical. */
void summary_note_robust(Estimate *estimate);
