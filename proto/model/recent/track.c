#include "proto/model/recent/track.h"

#include "proto/base/memory.h"
#include "proto/model/quantiles.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

_Static_assert((int)CANDIDATE_COUNT <= (int)RIDGE_TERMS, "each candidate is a term of the blend");
_Static_assert((int)TRACK_ANCHORS <= (int)LINE_MAX_ANCHORS, "a line is laid through them");

enum { GAIN_TERM = TRACK_MEANS, LINE_TERM };
enum { ROWS_PER_SOLVE = 8 };

static const double MEAN_ROWS[TRACK_MEANS] = {2, 8, 32, 128};
/* A lane looks at the errors once in so many rows, so they are up to that old. */
static const unsigned LANE_ROWS[TRACK_LANES] = {1, 32, 2 * TRACK_FAR_AGE};
static const double VARIANCE_ROWS = 128;
/* An error counts as at most this many deviations, so one glitch does little. The deviation grows
 * with each such error, so a lasting change is soon followed in full. */
static const double CLIP = 5;
static const double TRIED_REACH = 1.5;
/* Of the model's usual deviation. A spell without any error must not leave intervals of no width.
 */
static const double LEAST_DEVIATION = 0.05;

/* A few anchors measure a change to about this share, so errors left below that are not believed.
 */
static const double REBASE_DOUBT = 0.25;

static double deviation_of(float variance, const Guess *guess) {
    return fmax(sqrtf(variance), LEAST_DEVIATION * guess->usual) * guess->shape;
}

void track_start(Track *track, const ColumnSpec *target, const Guess *guess) {
    LineRow line = line_row(guess);
    *track = (Track){.row_squares = (float)line_squares(&line, LINE_MAX_TERMS)};
    for (Lane *lane = track->lanes; lane < track->lanes + TRACK_LANES; lane++) {
        lane->variance = lane->old_variance = (float)(guess->usual * guess->usual);
        quantiles_of_target(target, lane->quantiles);
    }
}

/* A candidate earned its share on rows where it lay so far from the guess. That says nothing of a
 * row where it lies much further, as a straight line does where only other sites have been. */
static void blend_terms(const Track *track, const Guess *guess, double *terms) {
    memset(terms, 0, RIDGE_TERMS * sizeof *terms);
    for (size_t k = 0; k < CANDIDATE_COUNT; k++) {
        double gap = guess->candidates[k] - guess->level;
        double reach = TRIED_REACH * track->tried[k];
        terms[k] = fabs(gap) > reach ? reach * reach / gap : gap;
    }
}

static void note_tried(Track *track, const Guess *guess) {
    for (size_t k = 0; k < CANDIDATE_COUNT; k++) {
        float gap = (float)fabs(guess->candidates[k] - guess->level);
        float before = track->tried[k] * (1 - 1.0F / RIDGE_MEMORY_ROWS);
        track->tried[k] = gap > before ? gap : before;
    }
}

double track_blend(const Track *track, const Guess *guess) {
    double terms[RIDGE_TERMS];
    blend_terms(track, guess, terms);
    return guess->level + small_ridge_apply(&track->blend, terms);
}

static void correction_terms(const RecentErrors *errors, const LineRow *row, double *terms) {
    for (size_t k = 0; k < TRACK_MEANS; k++) {
        terms[k] = errors->means[k];
    }
    terms[GAIN_TERM] = row->is_class ? 0 : line_apply(errors->gain, row, LINE_GAIN_TERMS);
    terms[LINE_TERM] = row->is_class ? 0 : line_apply(errors->line, row, LINE_MAX_TERMS);
}

/* What least squares should make of a row that was put at some level. For a class, this is a step
 * of Newton's method on the log loss. */
typedef struct {
    double error;
    double weight;
    double pull; /* the error for running means, which know no weights */
} Miss;

/* A row, as it is learned. */
typedef struct {
    const Guess *guess;
    double value;     /* without a glitch */
    double influence; /* below 1 if its inputs are wild */
} Lesson;

static Miss miss_of(const Lesson *lesson, double level) {
    const Guess *guess = lesson->guess;
    double value = lesson->value;
    if (!guess->is_class) {
        /* Between the weight that suits a row's noise, and the equal ones of a mean square. */
        double error = value - guess_within(guess, level);
        return (Miss){error, lesson->influence / guess->shape, lesson->influence * error};
    }
    double probability = 1 / (1 + exp(guess->rest - level));
    double slope = value - probability;
    double curvature = fmax(probability * (1 - probability), fabs(slope) / CLIP);
    /* A row on its right side does not pull, or a long run of one class would crowd out the next.
     */
    return (Miss){curvature > 0 ? slope / curvature : 0, lesson->influence * curvature,
                  fabs(slope) > 0.5 ? lesson->influence * 4 * slope : 0};
}

static void fit(SmallRidge *ridge, const double *terms, Miss miss, uint64_t row) {
    small_ridge_add(ridge, terms, small_ridge_apply(ridge, terms) + miss.error, miss.weight);
    if (row % ROWS_PER_SOLVE == ROWS_PER_SOLVE - 1) {
        small_ridge_solve(ridge);
    }
}

static void follow(RecentErrors *errors, const Lesson *lesson, const LineRow *row, double blend,
                   const double *terms) {
    double pull = miss_of(lesson, blend).pull;
    for (size_t k = 0; k < TRACK_MEANS; k++) {
        errors->means[k] += (float)(lesson->influence * (pull - errors->means[k]) / MEAN_ROWS[k]);
    }
    if (row->is_class) {
        return; /* a line that had gone too far would meet no error to bring it back */
    }
    line_follow(errors->gain, row, LINE_GAIN_TERMS, miss_of(lesson, blend + terms[GAIN_TERM]).pull);
    line_follow(errors->line, row, LINE_MAX_TERMS, miss_of(lesson, blend + terms[LINE_TERM]).pull);
}

/* Inputs are clipped as errors are: against their typical size, which follows a lasting change. */
static double weigh_inputs(Track *track, const LineRow *row) {
    double squares = line_squares(row, LINE_MAX_TERMS);
    double counted = fmin(squares, CLIP * CLIP * track->row_squares);
    track->row_squares += (float)((counted - track->row_squares) / VARIANCE_ROWS);
    return pow(counted / squares, 2);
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
    Lesson lesson = {guess, value, weigh_inputs(track, &line)};
    if (!guess->is_class) {
        double best = guess_within(guess, levels[0]);
        lesson.value =
            best + clipped(value - best, CLIP * deviation_of(track->lanes->variance, guess));
    }
    for (size_t j = 0; j < TRACK_LANES; j++) {
        Lane *lane = &track->lanes[j];
        fit(&lane->ridge, terms[j], miss_of(&lesson, levels[j]), row);
        if (!guess->is_class) {
            measure(lane, guess, value - guess_within(guess, levels[j]), row);
        }
    }
    /* The blend is not blamed for errors that last, which the last lane takes out. */
    double choices[RIDGE_TERMS];
    blend_terms(track, guess, choices);
    note_tried(track, guess);
    fit(&track->blend, choices, miss_of(&lesson, levels[TRACK_LANES - 1]), row);
    follow(&track->lanes[0].errors, &lesson, &line, blend, terms[0]);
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

/* The level of a class may move far on rows that were right before and after. So a change can undo
 * its errors, but makes none. */
static void rebase_class(Track *track, const float *gone) {
    for (Lane *lane = track->lanes; lane < track->lanes + TRACK_LANES; lane++) {
        for (size_t k = 0; k < TRACK_MEANS; k++) {
            float mean = lane->errors.means[k];
            lane->errors.means[k] = fminf(fmaxf(mean - gone[k], fminf(mean, 0)), fmaxf(mean, 0));
        }
    }
}

/* A line's gain applies to the risen level, so it now adds that much more, which has to go too. */
static void find_gone_line(const ModelChange *change, const float *weights, size_t count,
                           float *gone) {
    line_through(change->rows, change->rises, TRACK_ANCHORS, count, gone);
    cblas_sscal((int)count, 1 + weights[LINE_LEVEL_TERM], gone, 1);
}

/* Each mean goes by the anchors that are about as old as its rows, and the lines by all. */
void track_rebase(Track *track, const ModelChange *change) {
    RecentErrors gone = {0};
    for (size_t k = 0; k < TRACK_ANCHORS; k++) {
        gone.means[k / 2] += (float)(change->rises[k] / 2);
    }
    if (change->rows->is_class) {
        rebase_class(track, gone.means);
        return;
    }
    const RecentErrors *errors = &track->lanes[0].errors;
    find_gone_line(change, errors->gain, LINE_GAIN_TERMS, gone.gain);
    find_gone_line(change, errors->line, LINE_MAX_TERMS, gone.line);
    double rises = 0;
    double rests = 0;
    for (size_t k = 0; k < TRACK_ANCHORS; k++) {
        rises += change->rises[k] * change->rises[k];
        rests += pow(line_apply(errors->line, &change->rows[k], LINE_MAX_TERMS) -
                         (1 + errors->line[LINE_LEVEL_TERM]) * change->rises[k],
                     2);
    }
    double kept = fmax(1 - REBASE_DOUBT * REBASE_DOUBT * rises / rests, 0);
    for (Lane *lane = track->lanes; lane < track->lanes + TRACK_LANES; lane++) {
        cblas_saxpy(sizeof gone / sizeof(float), -1, (const float *)&gone, 1,
                    (float *)&lane->errors, 1);
        cblas_sscal(sizeof gone / sizeof(float), (float)kept, (float *)&lane->errors, 1);
    }
}

void track_rescale(Track *track, double factor) {
    small_ridge_rescale(&track->blend, factor);
    cblas_sscal(CANDIDATE_COUNT, (float)factor, track->tried, 1);
    for (Lane *lane = track->lanes; lane < track->lanes + TRACK_LANES; lane++) {
        small_ridge_rescale(&lane->ridge, factor);
        lane->variance *= (float)(factor * factor);
        lane->old_variance = lane->variance;
        for (size_t k = 0; k < TRACK_MEANS; k++) {
            lane->errors.means[k] *= (float)factor;
        }
        memset(lane->errors.line, 0, sizeof lane->errors.line);
        lane->errors.gain[LINE_LEVEL_TERM] = 0;
        lane->errors.gain[0] = lane->errors.line[0] = lane->errors.means[TRACK_MEANS / 2];
    }
}
