#include "proto/model/recent/track.h"

#include "proto/base/memory.h"
#include "proto/model/quantiles.h"

#include <math.h>
#include <string.h>

_Static_assert((int)CANDIDATE_COUNT <= (int)RIDGE_TERMS, "each candidate is a term of the blend");

enum { ROWS_PER_SOLVE = 8 };

static const double MEAN_ROWS[TRACK_MEANS] = {2, 8, 32, 128};
/* A lane looks at the errors once in so many rows, so they are up to that old. */
static const uint64_t LANE_ROWS[TRACK_LANES] = {1, 32, 2 * TRACK_FAR_AGE};
static const double VARIANCE_ROWS = 128;
/* The line takes up this share of each of its errors. */
static const double LINE_STEP = 0.2;
/* An error counts as at most this many deviations, so one glitch does little. The deviation grows
 * with each such error, so a lasting change is soon followed in full. */
static const double CLIP = 5;
/* Of the model's usual deviation. A spell without any error must not leave intervals of no width.
 */
static const double LEAST_DEVIATION = 0.05;

static double deviation_of(float variance, const Guess *guess) {
    return fmax(sqrtf(variance), LEAST_DEVIATION * guess->usual) * guess->shape;
}

void track_start(Track *track, const ColumnSpec *target, const Guess *guess) {
    *track = (Track){0};
    for (Lane *lane = track->lanes; lane < track->lanes + TRACK_LANES; lane++) {
        lane->variance = lane->old_variance = (float)(guess->usual * guess->usual);
        quantiles_of_target(target, lane->quantiles);
    }
}

static void blend_terms(const Guess *guess, double *terms) {
    for (size_t k = 0; k < RIDGE_TERMS; k++) {
        terms[k] = k < CANDIDATE_COUNT ? guess->candidates[k] - guess->level : 0;
    }
}

double track_blend(const Track *track, const Guess *guess) {
    double terms[RIDGE_TERMS];
    blend_terms(guess, terms);
    return guess->level + small_ridge_apply(&track->blend, terms);
}

/* A row's terms of the line. The offset and the gain weigh as much as all slopes, since sensors
 * mostly change in those. */
typedef struct {
    double terms[TRACK_LINE_TERMS];
    size_t count;
} LineRow;

static LineRow line_row(const Guess *guess) {
    size_t slopes = size_min(guess->input_count, TRACK_LINE_TERMS - 2);
    double weight = 1 / sqrt(1 + (double)slopes / 2);
    LineRow row = {{1, guess->level}, 2 + slopes};
    for (size_t i = 0; i < slopes; i++) {
        row.terms[2 + i] = weight * guess->inputs[i];
    }
    return row;
}

static void correction_terms(const RecentErrors *errors, const LineRow *row, double *terms) {
    terms[TRACK_MEANS] = 0;
    for (size_t i = 0; i < row->count; i++) {
        terms[TRACK_MEANS] += errors->line[i] * row->terms[i];
    }
    for (size_t k = 0; k < TRACK_MEANS; k++) {
        terms[k] = errors->means[k];
    }
}

/* What least squares should make of a row that was put at some level. For a class, this is a step
 * of Newton's method on the log loss. */
typedef struct {
    double error;
    double weight;
    double pull; /* the error for running means, which know no weights */
} Miss;

static Miss miss_of(const Guess *guess, double level, double value) {
    if (!guess->is_class) {
        /* Between the weight that suits a row's noise, and the equal ones of a mean square. */
        double error = value - guess_within(guess, level);
        return (Miss){error, 1 / guess->shape, error};
    }
    double probability = 1 / (1 + exp(guess->rest - level));
    double slope = value - probability;
    double curvature = fmax(probability * (1 - probability), fabs(slope) / CLIP);
    return (Miss){curvature > 0 ? slope / curvature : 0, curvature, 4 * slope};
}

static void fit(SmallRidge *ridge, const double *terms, Miss miss, uint64_t row) {
    small_ridge_add(ridge, terms, small_ridge_apply(ridge, terms) + miss.error, miss.weight);
    if (row % ROWS_PER_SOLVE == ROWS_PER_SOLVE - 1) {
        small_ridge_solve(ridge);
    }
}

static void follow(RecentErrors *errors, const LineRow *row, double pull, double line_pull) {
    for (size_t k = 0; k < TRACK_MEANS; k++) {
        errors->means[k] += (float)((pull - errors->means[k]) / MEAN_ROWS[k]);
    }
    double squares = 0;
    for (size_t i = 0; i < row->count; i++) {
        squares += row->terms[i] * row->terms[i];
    }
    for (size_t i = 0; i < row->count; i++) {
        errors->line[i] += (float)(LINE_STEP * line_pull * row->terms[i] / squares);
    }
}

static double clipped(double error, double limit) {
    return fmin(fmax(error, -limit), limit);
}

static void measure(Lane *lane, const Guess *guess, double error, uint64_t row) {
    double deviation = deviation_of(lane->variance, guess);
    quantiles_follow(lane->quantiles, error / deviation_of(lane->old_variance, guess));
    double counted = clipped(error, CLIP * deviation) / guess->shape;
    /* The model's own deviation counts as a few rows. */
    double rows = fmin((double)row + ROWS_PER_SOLVE, VARIANCE_ROWS);
    lane->variance += (float)((counted * counted - lane->variance) / rows);
}

void track_learn(Track *track, const Guess *guess, double value, uint64_t row) {
    LineRow line = line_row(guess);
    double blend = track_blend(track, guess);
    double terms[TRACK_LANES][RIDGE_TERMS];
    double levels[TRACK_LANES];
    for (size_t j = 0; j < TRACK_LANES; j++) {
        correction_terms(&track->lanes[j].errors, &line, terms[j]);
        levels[j] = blend + small_ridge_apply(&track->lanes[j].ridge, terms[j]);
    }
    double counted = value;
    if (!guess->is_class) {
        double best = guess_within(guess, levels[0]);
        counted = best + clipped(value - best, CLIP * deviation_of(track->lanes->variance, guess));
    }
    for (size_t j = 0; j < TRACK_LANES; j++) {
        Lane *lane = &track->lanes[j];
        fit(&lane->ridge, terms[j], miss_of(guess, levels[j], counted), row);
        if (!guess->is_class) {
            measure(lane, guess, value - guess_within(guess, levels[j]), row);
        }
    }
    /* The blend is not blamed for errors that last, which the last lane takes out. */
    double choices[RIDGE_TERMS];
    blend_terms(guess, choices);
    fit(&track->blend, choices, miss_of(guess, levels[TRACK_LANES - 1], counted), row);
    follow(&track->lanes[0].errors, &line, miss_of(guess, blend, counted).pull,
           miss_of(guess, blend + terms[0][TRACK_MEANS], counted).pull);
    for (size_t j = 0; j < TRACK_LANES; j++) {
        if ((row + 1) % LANE_ROWS[j] == 0) {
            track->lanes[j].errors = track->lanes[0].errors;
            track->lanes[j].old_variance = track->lanes[j].variance;
        }
    }
}

/* Linear in the logarithm of the age, between the two lanes on either side of it. */
static double lane_share(size_t lane, double age) {
    double place = fmin(log(fmax(age, 1)) / log(TRACK_FAR_AGE), 1) * (TRACK_LANES - 1);
    return fmax(1 - fabs(place - (double)lane), 0);
}

Outlook track_predict(const Track *track, const Guess *guess, double age, double score) {
    LineRow line = line_row(guess);
    double terms[RIDGE_TERMS];
    correction_terms(&track->lanes[0].errors, &line, terms);
    Outlook outlook = {.freshness = fmax(1 - pow(age / TRACK_END_AGE, 2), 0)};
    double change = track_blend(track, guess) - guess->level;
    for (size_t j = 0; j < TRACK_LANES; j++) {
        const Lane *lane = &track->lanes[j];
        double share = lane_share(j, age);
        double reach[2];
        quantiles_reach(lane->quantiles, score, reach);
        change += share * small_ridge_apply(&lane->ridge, terms);
        outlook.reach[0] += share * reach[0] * deviation_of(lane->variance, guess);
        outlook.reach[1] += share * reach[1] * deviation_of(lane->variance, guess);
    }
    outlook.level = guess->level + outlook.freshness * change;
    return outlook;
}

/* Each mean goes by the anchors that are about as old as its rows, and the line by all. */
void track_rebase(Track *track, const double rises[TRACK_ANCHORS]) {
    for (Lane *lane = track->lanes; lane < track->lanes + TRACK_LANES; lane++) {
        for (size_t k = 0; k < TRACK_ANCHORS; k++) {
            lane->errors.means[k / 2] -= (float)(rises[k] / 2);
            lane->errors.line[0] -= (float)(rises[k] / TRACK_ANCHORS);
        }
    }
}

void track_rescale(Track *track, double factor) {
    small_ridge_rescale(&track->blend, factor);
    for (Lane *lane = track->lanes; lane < track->lanes + TRACK_LANES; lane++) {
        small_ridge_rescale(&lane->ridge, factor);
        lane->variance *= (float)(factor * factor);
        lane->old_variance = lane->variance;
        for (size_t k = 0; k < TRACK_MEANS; k++) {
            lane->errors.means[k] *= (float)factor;
        }
        memset(lane->errors.line, 0, sizeof lane->errors.line);
        lane->errors.line[0] = lane->errors.means[TRACK_MEANS / 2];
    }
}
