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
    WEIGHT_STEPS = 20,
    /* Errors come in runs, so a gain is judged by how it varies among so many stretches. */
    STRETCHES = 12,
    /* A quantile is half the rows' own and half a normal law's, with so many rows beyond it. */
    TAIL_ROWS = 8,
};

void later_errors_add(LaterErrors *later, const Model *model, const RowBlock *rows) {
    const ModelSpec *spec = model->spec;
    size_t outputs = spec_output_count(spec);
    later->cells = mem_reserve(later->cells, &later->capacity, (later->rows + rows->count) * outputs, sizeof(LaterCell));
    Guesser guesser = guesser_new(model, true, true);
    for (size_t i = 0; i < rows->count; i++) {
        RowBlock row = block_view(rows, i, 1);
        bool is_finite = guesser_guess(&guesser, &row, NULL);
        for (size_t t = 0; is_finite && t < outputs; t++) {
            const Guess *guess = &guesser.guesses[t];
            LaterCell *cell = &later->cells[later->rows * outputs + t];
            *cell = (LaterCell){
                .range = {guess->range[0], guess->range[1]},
                .value = guess->is_class ? row.targets[0] : column_scaled(&spec->targets[t], row.targets[t]),
                .deviation = guess->usual * guess->shape,
                .is_trusted = !guesser.doubt.word};
            memcpy(cell->candidates, guess->candidates, sizeof cell->candidates);
        }
        later->rows += is_finite;
    }
    guesser_free(&guesser);
}

static double level_of(const LaterCell *cell, HeldOut weights) {
    const double *levels = cell->candidates;
    double level = levels[CANDIDATE_FLEET] + weights.linear * (levels[CANDIDATE_LINEAR] - levels[CANDIDATE_FLEET]);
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

static bool is_clearly_worse(const double *losses, const double *best) {
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < STRETCHES; i++) {
        sum += losses[i] - best[i];
        squares += pow(losses[i] - best[i], 2);
    }
    return sum > sqrt(fmax(squares - sum * sum / STRETCHES, 0));
}

/* The weights on the way from `safe` to `bold` that are nearest to `safe`, and within a standard
 * error of the best. */
static HeldOut choose(const Choice *choice, HeldOut safe, HeldOut bold) {
    HeldOut tried[WEIGHT_STEPS + 1];
    double losses[WEIGHT_STEPS + 1][STRETCHES] = {{0}};
    double totals[WEIGHT_STEPS + 1] = {0};
    size_t rows = choice->later->rows;
    size_t best = 0;
    for (size_t step = 0; step <= WEIGHT_STEPS; step++) {
        double share = (double)step / WEIGHT_STEPS;
        tried[step] = (HeldOut){.linear = round(100 * (safe.linear + share * (bold.linear - safe.linear))) / 100,
                                .last = round(100 * (safe.last + share * (bold.last - safe.last))) / 100};
        for (size_t i = 0; i < rows; i++) {
            double loss = loss_of_row(choice, i, tried[step]);
            losses[step][i * STRETCHES / rows] += loss;
            totals[step] += loss;
        }
        best = totals[step] < totals[best] ? step : best;
    }
    size_t step = 0;
    while (is_clearly_worse(losses[step], losses[best])) {
        step++;
    }
    return tried[step];
}

/* The linear fit has to earn a share, and the model has to earn its own from the last reading. */
static HeldOut choose_weights(const Choice *choice) {
    HeldOut weights = choose(choice, (HeldOut){0}, (HeldOut){.linear = 1});
    if (guess_last_input(choice->spec, choice->target) == SIZE_MAX) {
        return weights;
    }
    return choose(choice, (HeldOut){.linear = weights.linear, .last = 1}, weights);
}

/* Sets the quantiles, for deviations that have been widened to the errors' size. Returns that, as a
 * mean square; NaN from too few rows. */
static double measure_errors(const Choice *choice, ColumnSpec *target) {
    double *errors = mem_alloc(choice->later->rows, sizeof(double));
    size_t count = 0;
    double squares = 0;
    double variances = 0;
    for (size_t i = 0; i < choice->later->rows; i++) {
        const LaterCell *cell = cell_of(choice, i);
        if (cell->is_trusted) {
            double error = cell->value - level_of(cell, target->held_out);
            errors[count++] = error / cell->deviation;
            squares += error * error;
            variances += cell->deviation * cell->deviation;
        }
    }
    sort_numbers(errors, count);
    float normal[SPEC_QUANTILES];
    quantiles_of_target(target, normal);
    double *quantiles = target->held_out.quantiles;
    for (size_t k = 0; count >= LEAST_ROWS && isnormal(squares) && k < SPEC_QUANTILES; k++) {
        double own = errors[(size_t)(QUANTILE_SHARES[k] * (double)count)] * sqrt(variances / squares);
        double beyond = (double)count * fmin(QUANTILE_SHARES[k], 1 - QUANTILE_SHARES[k]);
        quantiles[k] = round(100 * (beyond * own + TAIL_ROWS * normal[k]) / (beyond + TAIL_ROWS)) / 100;
    }
    sort_numbers(quantiles, SPEC_QUANTILES);
    free(errors);
    return count >= LEAST_ROWS ? squares / (double)count : NAN;
}

double later_errors_conclude(const LaterErrors *later, ModelSpec *spec) {
    double square = 0;
    for (size_t t = 0; later->rows >= LEAST_ROWS && t < spec->target_count; t++) {
        Choice choice = {later, spec, t};
        ColumnSpec *target = &spec->targets[t];
        target->held_out = choose_weights(&choice);
        if (!target->level_count) {
            square += measure_errors(&choice, target) * target->scale * target->scale;
        }
    }
    return isfinite(square) ? sqrt(square / (double)spec->target_count) : 0;
}
