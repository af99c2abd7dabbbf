#include "proto/shape/limits/later_errors.h"

#include "proto/base/memory.h"
#include "proto/base/sort.h"
#include "proto/features/scaling.h"
#include "proto/fit/classes/logistic.h"
#include "proto/model/quantiles.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_ROWS = 20,
    MOST_ROWS = 4096, /* of one call */
    STEPS = 20,
    /* Errors come in runs, so a gain is judged by how it varies among so many stretches. */
    STRETCHES = 12,
    /* A quantile is half the rows' own and half a normal law's, with so many rows beyond it. */
    TAIL_ROWS = 8,
};

/* Of a normal law's quantile. Errors with a sharp end would pass a tighter one at the least drift.
 */
static const double LEAST_SHARE = 0.5;

void later_errors_add(LaterErrors *later, const Model *model, const RowBlock *rows) {
    const ModelSpec *spec = model->spec;
    size_t outputs = spec_output_count(spec);
    size_t count = size_min(rows->count, MOST_ROWS);
    later->cells = mem_reserve(later->cells, &later->capacity, (later->rows + count) * outputs,
                               sizeof(LaterCell));
    Guesser guesser = guesser_new(model, true, true);
    for (size_t i = 0; i < count; i++) {
        RowBlock row = block_view(rows, i * rows->count / count, 1);
        bool is_finite = guesser_guess(&guesser, &row, NULL);
        for (size_t t = 0; is_finite && t < outputs; t++) {
            const Guess *guess = &guesser.guesses[t];
            LaterCell *cell = &later->cells[later->rows * outputs + t];
            *cell = (LaterCell){.range = {guess->range[0], guess->range[1]},
                                .value = guess->is_class
                                             ? row.targets[0]
                                             : column_scaled(&spec->targets[t], row.targets[t]),
                                .deviation = guess->usual * guess->shape,
                                .distance = guesser.doubt.distance,
                                .is_trusted = !guesser.doubt.word};
            memcpy(cell->candidates, guess->candidates, sizeof cell->candidates);
        }
        later->rows += is_finite;
    }
    guesser_free(&guesser);
}

static double level_of(const LaterCell *cell, HeldOut weights) {
    const double *levels = cell->candidates;
    double level = levels[CANDIDATE_FLEET] +
                   weights.linear * (levels[CANDIDATE_LINEAR] - levels[CANDIDATE_FLEET]);
    level += weights.last * (levels[CANDIDATE_LAST] - level);
    return fmin(fmax(level, cell->range[0]), cell->range[1]);
}

typedef struct {
    const LaterErrors *later;
    const ModelSpec *spec;
    size_t target;
} Choice;

static const LaterCell *cell_of(const Choice *choice, size_t row) {
    return &choice->later->cells[row * spec_output_count(choice->spec) + choice->target];
}

static double loss_of_row(const Choice *choice, size_t row, HeldOut weights) {
    const LaterCell *cell = cell_of(choice, row);
    if (!spec_class_count(choice->spec)) {
        return pow(cell->value - level_of(cell, weights), 2);
    }
    double levels[SPEC_MAX_CLASSES];
    size_t outputs = spec_output_count(choice->spec);
    for (size_t k = 0; k < outputs; k++) {
        levels[k] = level_of(cell + k, weights);
    }
    return logistic_loss(levels, outputs, cell->value);
}

static bool is_clearly_worse(const double *losses, const double *best, double errors) {
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < STRETCHES; i++) {
        sum += losses[i] - best[i];
        squares += pow(losses[i] - best[i], 2);
    }
    return sum > errors * sqrt(fmax(squares - sum * sum / STRETCHES, 0));
}

/* Of each setting that is tried, from the safest on, over each stretch. */
typedef double Losses[STEPS + 1][STRETCHES];

/* How far from the safest setting the first one lies that is within so many standard errors of the
 * best, from 0 to 1. */
static double boldness(Losses losses, double errors) {
    double totals[STEPS + 1] = {0};
    size_t best = 0;
    for (size_t step = 0; step <= STEPS; step++) {
        for (size_t i = 0; i < STRETCHES; i++) {
            totals[step] += losses[step][i];
        }
        best = totals[step] < totals[best] ? step : best;
    }
    size_t step = 0;
    while (is_clearly_worse(losses[step], losses[best], errors)) {
        step++;
    }
    return (double)step / STEPS;
}

static double rounded(double value) {
    return round(100 * value) / 100;
}

static HeldOut between(HeldOut safe, HeldOut bold, double share) {
    return (HeldOut){.linear = rounded(safe.linear + share * (bold.linear - safe.linear)),
                     .last = rounded(safe.last + share * (bold.last - safe.last))};
}

static HeldOut choose(const Choice *choice, HeldOut safe, HeldOut bold) {
    Losses losses = {{0}};
    size_t rows = choice->later->rows;
    for (size_t step = 0; step <= STEPS; step++) {
        HeldOut weights = between(safe, bold, (double)step / STEPS);
        for (size_t i = 0; i < rows; i++) {
            losses[step][i * STRETCHES / rows] += loss_of_row(choice, i, weights);
        }
    }
    return between(safe, bold, boldness(losses, 1));
}

/* The linear fit has to earn a share, and the model has to earn its own from the last reading. */
static HeldOut choose_weights(const Choice *choice) {
    HeldOut weights = choose(choice, (HeldOut){0}, (HeldOut){.linear = 1});
    if (guess_last_input(choice->spec, choice->target) == SIZE_MAX) {
        return weights;
    }
    return choose(choice, (HeldOut){.linear = weights.linear, .last = 1}, weights);
}

/* Of a trusted row. `size` is its error over the deviation that its spread gives it. */
typedef struct {
    double size;
    double distance;
    double error;
    double deviation;
} Miss;

/* Errors are taken to grow with the distance, unless it is beyond doubt that they do not: a sample
 * shows little of the drift to come. The loss is minus the logarithm of their likelihood under
 * Laplace's law. */
static double choose_growth(const Miss *misses, size_t count) {
    Losses losses = {{0}};
    for (size_t step = 0; step <= STEPS; step++) {
        double sizes[STRETCHES] = {0};
        double mean = 0;
        for (size_t i = 0; i < count; i++) {
            double factor = doubt_growth(misses[i].distance, 1 - (double)step / STEPS);
            losses[step][i * STRETCHES / count] += log(factor);
            sizes[i * STRETCHES / count] += fabs(misses[i].size) / factor;
            mean += fabs(misses[i].size) / factor / (double)count;
        }
        for (size_t i = 0; i < STRETCHES; i++) {
            losses[step][i] += sizes[i] / mean + log(mean) * (double)count / STRETCHES;
        }
    }
    return rounded(1 - boldness(losses, 3));
}

typedef struct {
    Miss *items; /* for free() */
    size_t count;
} Misses;

static double error_of(const Choice *choice, size_t row) {
    const LaterCell *cell = cell_of(choice, row);
    return cell->value - level_of(cell, choice->spec->targets[choice->target].held_out);
}

/* The errors of an angle's sine and cosine are judged together, as the chord that they make. */
static Misses find_misses(const Choice *choice) {
    const ColumnSpec *target = &choice->spec->targets[choice->target];
    Choice other = *choice;
    other.target =
        other.target + (target->transform == TRANSFORM_SIN) - (target->transform == TRANSFORM_COS);
    double others =
        column_period(target) > 0 ? choice->spec->targets[other.target].scale / target->scale : 0;
    Misses misses = {.items = mem_alloc(choice->later->rows, sizeof(Miss))};
    for (size_t i = 0; i < choice->later->rows; i++) {
        const LaterCell *cell = cell_of(choice, i);
        if (cell->is_trusted) {
            double error = error_of(choice, i);
            double size = hypot(error, others * error_of(&other, i)) /
                          hypot(cell->deviation, others * cell_of(&other, i)->deviation);
            misses.items[misses.count++] =
                (Miss){copysign(size, error), cell->distance, error, cell->deviation};
        }
    }
    return misses;
}

static double mean_growth(const Misses *misses, double growth) {
    double sum = 0;
    for (size_t i = 0; i < misses->count; i++) {
        sum += doubt_growth(misses->items[i].distance, growth);
    }
    return sum / (double)misses->count;
}

/* Moves each of the quantiles out to that of these errors, for spreads that have been widened to
 * their mean square, which it returns. That is of errors at a usual distance, where growth comes to
 * `usual`. */
static double widen_quantiles(const Misses *misses, double usual, HeldOut *held_out) {
    size_t count = misses->count;
    double *errors = mem_alloc(count, sizeof(double));
    double squares = 0;
    double variances = 0;
    for (size_t i = 0; i < count; i++) {
        const Miss *miss = &misses->items[i];
        double growth = doubt_growth(miss->distance, held_out->growth);
        errors[i] = miss->size / growth;
        squares += pow(miss->error * usual / growth, 2);
        variances += miss->deviation * miss->deviation;
    }
    sort_numbers(errors, count);
    float normal[SPEC_QUANTILES];
    quantiles_of_target(&(ColumnSpec){0}, normal);
    for (size_t k = 0; isnormal(variances / squares) && k < SPEC_QUANTILES; k++) {
        double own =
            errors[(size_t)(QUANTILE_SHARES[k] * (double)count)] * sqrt(variances / squares);
        double beyond = (double)count * fmin(QUANTILE_SHARES[k], 1 - QUANTILE_SHARES[k]);
        double quantile =
            rounded((beyond * own + TAIL_ROWS * normal[k] / usual) / (beyond + TAIL_ROWS));
        double (*outer)(double, double) = normal[k] < 0 ? fmin : fmax;
        held_out->quantiles[k] =
            outer(held_out->quantiles[k], outer(quantile, rounded(LEAST_SHARE * normal[k])));
    }
    sort_numbers(held_out->quantiles, SPEC_QUANTILES);
    free(errors);
    return squares / (double)count;
}

/* Intervals have to hold on rows like the sample's too, and the later ones may lean to one side.
 * Returns the mean square of the later errors. */
static double measure_errors(const Choice *choice, const LaterErrors *own_errors,
                             HeldOut *held_out) {
    Misses later = find_misses(choice);
    Misses own = find_misses(&(Choice){own_errors, choice->spec, choice->target});
    double square = NAN;
    if (later.count >= LEAST_ROWS && own.count >= LEAST_ROWS) {
        held_out->growth = choose_growth(later.items, later.count);
        double usual = mean_growth(&own, held_out->growth);
        square = widen_quantiles(&later, usual, held_out);
        double fitted = widen_quantiles(&own, usual, held_out);
        /* What a fit loses on new rows falls as its own rows grow. */
        square = fitted + (square - fitted) * choice->later->learned;
    }
    free(later.items);
    free(own.items);
    return square;
}

double later_errors_conclude(const LaterErrors *later, const LaterErrors *own, ModelSpec *spec) {
    if (later->rows < LEAST_ROWS) {
        return 0;
    }
    for (size_t t = 0; t < spec->target_count; t++) {
        spec->targets[t].held_out = choose_weights(&(Choice){later, spec, t});
    }
    double square = 0;
    for (size_t t = 0; !spec_class_count(spec) && t < spec->target_count; t++) {
        ColumnSpec *target = &spec->targets[t];
        square += measure_errors(&(Choice){later, spec, t}, own, &target->held_out) *
                  target->scale * target->scale;
    }
    return isfinite(square) ? sqrt(square / (double)spec->target_count) : 0;
}
