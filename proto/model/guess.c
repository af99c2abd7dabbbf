#include "proto/model/guess.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/fit/fade.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

enum { PROBE_COUNT = 4 };

/* What an input with a stand-in is tried at, in deviations. Their mean square is about 1. */
static const double PROBES[PROBE_COUNT] = {-1.35, -0.45, 0.45, 1.35};
/* Of a perfect fit, so that there is something to divide by. */
static const double LEAST_DEVIATION = 1e-12;

static const ColumnSpec *target_of(const ModelSpec *spec, size_t output) {
    return &spec->targets[spec_class_count(spec) ? 0 : output];
}

static bool share_source(const ColumnSpec *a, const ColumnSpec *b) {
    return column_spec_source(a) && column_spec_source(b) &&
           strcmp(column_spec_source(a), column_spec_source(b)) == 0;
}

size_t guess_last_input(const ModelSpec *spec, size_t output) {
    const ColumnSpec *target = target_of(spec, output);
    size_t last = SIZE_MAX;
    for (size_t i = 0; !target->level_count && i < spec->input_count; i++) {
        const ColumnSpec *input = &spec->inputs[i];
        if (input->transform == target->transform && input->shift == target->shift &&
            !input->level_count && share_source(input, target) &&
            (last == SIZE_MAX || input->lag < spec->inputs[last].lag)) {
            last = i;
        }
    }
    return last;
}

HeldOut guess_weights(const Model *model, bool is_personal, size_t output) {
    const ModelSpec *spec = model->spec;
    const Estimate *fleet = model->estimate;
    const HeldOut *held_out = &target_of(spec, output)->held_out;
    double rows = (double)spec->held_out.rows;
    double share = rows > 0 && rows < (double)fleet->rows ? sqrt(rows / (double)fleet->rows) : 1;
    return (HeldOut){.linear = is_personal ? 0 : share * held_out->linear,
                     .last = share * held_out->last};
}

/* The work space holds a row's features and scaled inputs, then a probe's features and inputs. */
static double *scaled_space(const Guesser *guesser) {
    return guesser->work + guesser->model->estimate->width;
}

Guesser guesser_new(const Model *model, bool skips_personal, bool wants_deviations) {
    const ModelSpec *spec = model->spec;
    size_t outputs = model->estimate->target_count;
    size_t dimension = spec_dimension(spec);
    Guesser guesser = {
        .model = model,
        .personal = skips_personal ? NULL : model->personal,
        .wants_deviations = wants_deviations && !spec_class_count(spec),
        .last_inputs = mem_alloc(outputs, sizeof(size_t)),
        .columns = features_columns(model->features),
        .work = mem_resize(NULL, 2 * (model->estimate->width + dimension), sizeof(double)),
        .guesses = mem_alloc(outputs, sizeof(Guess))};
    for (size_t t = 0; t < outputs; t++) {
        const ColumnSpec *target = target_of(spec, t);
        Guess *guess = &guesser.guesses[t];
        *guess = (Guess){.range = {-INFINITY, INFINITY},
                         .inputs = scaled_space(&guesser),
                         .input_count = dimension,
                         .usual = 1,
                         .shape = 1,
                         .is_class = target->level_count > 0};
        if (!guess->is_class && column_period(target) == 0) {
            /* A bound that has no logarithm is none. */
            guess->range[0] =
                fmax(column_scaled(target, column_lowest_prediction(target)), -INFINITY);
            guess->range[1] = fmin(column_scaled(target, target->max), INFINITY);
        }
        guesser.last_inputs[t] = guess_last_input(spec, t);
    }
    return guesser;
}

void guesser_free(Guesser *guesser) {
    free(guesser->last_inputs);
    free(guesser->work);
    free(guesser->guesses);
}

/* A row, as the candidates see it. */
typedef struct {
    const double *inputs;
    const double *features;
    double distance;
    const Correction *corrections; /* of its series, or NULL */
    const uint32_t *active;        /* as in MappedRow */
} Seen;

static const Estimate *served_estimate(const Guesser *guesser) {
    return guesser->personal ? guesser->personal->estimate : guesser->model->estimate;
}

static Faded levels_by(const Guesser *guesser, const Estimate *estimate, const Seen *seen,
                       size_t output) {
    if (!seen->active) {
        return fade_levels(estimate, seen->features, output, seen->distance);
    }
    const double *coefficients = estimate->coefficients + output * estimate->width;
    size_t dense = estimate->width - guesser->columns.sparse;
    double leaves = 0;
    for (size_t i = 0; i < guesser->columns.active; i++) {
        leaves += coefficients[dense + seen->active[i]];
    }
    double full = cblas_ddot((int)dense, seen->features, 1, coefficients, 1) +
                  guesser->columns.value * leaves;
    return fade_full(estimate, seen->features, output, seen->distance, full);
}

/* Writes the candidates' levels, and returns their blend. */
static double find_levels(const Guesser *guesser, const Seen *seen, size_t output, double *levels) {
    const Model *model = guesser->model;
    const ColumnSpec *target = target_of(model->spec, output);
    HeldOut weights = guess_weights(model, guesser->personal != NULL, output);
    Faded own = levels_by(guesser, served_estimate(guesser), seen, output);
    double mix[] = {own.level, own.linear, own.level + weights.linear * (own.linear - own.level)};
    for (size_t k = 0; k < COUNT_OF(mix); k++) {
        mix[k] = own.is_far ? fade_limit(target, mix[k]) : mix[k];
        if (seen->corrections) {
            mix[k] = correction_apply(&seen->corrections[output], model->features, seen->features,
                                      mix[k]);
        }
    }
    levels[CANDIDATE_FLEET] = levels[CANDIDATE_OWN] = mix[0];
    levels[CANDIDATE_LINEAR] = mix[1];
    if (guesser->personal && model->tracks) {
        Faded fleet = levels_by(guesser, model->estimate, seen, output);
        levels[CANDIDATE_FLEET] = fleet.is_far ? fade_limit(target, fleet.level) : fleet.level;
    }
    size_t last = guesser->last_inputs[output];
    levels[CANDIDATE_LAST] = last == SIZE_MAX ? mix[2] : column_scaled(target, seen->inputs[last]);
    return mix[2] + weights.last * (levels[CANDIDATE_LAST] - mix[2]);
}

static double probe_value(const ColumnSpec *input, double value, size_t probe) {
    size_t levels = input->level_count;
    if (levels) {
        return (double)(probe * size_max(levels, PROBE_COUNT) / PROBE_COUNT % levels);
    }
    if (column_period(input) > 0) {
        return value + column_period(input) * (double)probe / PROBE_COUNT;
    }
    return column_unscaled(input, PROBES[probe]);
}

/* Adds to each guess's `shape` the mean square by which its level moves, when the inputs of those
 * bits take other likely values. */
static void probe_inputs(Guesser *guesser, const Seen *seen, uint64_t bits) {
    const Model *model = guesser->model;
    const ModelSpec *spec = model->spec;
    double *features = scaled_space(guesser) + guesser->guesses->input_count;
    RowBlock row = {
        .count = 1, .input_count = spec->input_count, .inputs = features + model->estimate->width};
    Seen probed = {row.inputs, features, seen->distance, seen->corrections, NULL};
    for (size_t probe = 0; probe < PROBE_COUNT; probe++) {
        for (size_t i = 0; i < spec->input_count; i++) {
            row.inputs[i] = bits >> i % 64 & 1
                                ? probe_value(&spec->inputs[i], seen->inputs[i], probe)
                                : seen->inputs[i];
        }
        features_map(model->features, &row, features);
        for (size_t t = 0; t < spec->target_count; t++) {
            double levels[CANDIDATE_COUNT];
            double move = find_levels(guesser, &probed, t, levels) - guesser->guesses[t].level;
            guesser->guesses[t].shape += move * move / PROBE_COUNT;
        }
    }
}

/* Inputs that read one column, such as its lags, go missing together. */
static void probe_stand_ins(Guesser *guesser, const Seen *seen, uint64_t stand_ins) {
    const ModelSpec *spec = guesser->model->spec;
    size_t count = size_min(spec->input_count, 64);
    for (size_t first = 0; first < count && stand_ins; first++) {
        uint64_t bits = stand_ins & UINT64_C(1) << first;
        for (size_t i = first + 1; bits && i < count; i++) {
            bits |= (uint64_t)share_source(&spec->inputs[first], &spec->inputs[i]) << i;
        }
        if (bits) {
            probe_inputs(guesser, seen, bits & stand_ins);
        }
        stand_ins &= ~bits;
    }
}

static void find_deviations(Guesser *guesser, const Seen *seen, RowNote note) {
    const Estimate *estimate = served_estimate(guesser);
    for (size_t t = 0; t < estimate->target_count; t++) {
        guesser->guesses[t].shape = 0;
    }
    probe_stand_ins(guesser, seen, note.stand_ins);
    for (size_t t = 0; t < estimate->target_count; t++) {
        Guess *guess = &guesser->guesses[t];
        guess->spread = !estimate->spreads  ? NULL
                        : seen->corrections ? &seen->corrections[t].spread
                                            : &estimate->spreads[t];
        /* Without a spread, errors are taken to be as large as the target's own. */
        double deviation = guess->usual = 1;
        if (guess->spread) {
            guess->usual = fmax(spread_noise(guess->spread, 0), LEAST_DEVIATION);
            deviation =
                spread_deviation(guess->spread, seen->features, estimate->width, guess->level);
        }
        /* A series' own spread was measured where that series lies. */
        guess->growth =
            seen->corrections
                ? 1
                : doubt_growth(seen->distance, guesser->model->spec->targets[t].held_out.growth);
        deviation = fmax(deviation, LEAST_DEVIATION);
        deviation =
            fmax(guess->growth * deviation, doubt_widen(guesser->doubt, guess->usual, deviation));
        guess->shape = hypot(deviation, sqrt(note.staleness * guess->shape)) / guess->usual;
    }
}

static void find_rests(Guess *guesses, size_t count) {
    for (size_t t = 0; count > 1 && t < count; t++) {
        double sum = 0;
        for (size_t k = 0; k < count; k++) {
            sum += k == t ? 0 : exp(guesses[k].level - guesses[t].level);
        }
        guesses[t].rest = guesses[t].level + log(sum);
    }
}

bool guesser_guess(Guesser *guesser, const RowBlock *row, const MappedRow *mapped) {
    const Model *model = guesser->model;
    const double *features = mapped ? mapped->features : guesser->work;
    if (!mapped) {
        features_map(model->features, row, guesser->work);
    }
    if (mapped && mapped->scaled) {
        memcpy(scaled_space(guesser), mapped->scaled,
               guesser->guesses->input_count * sizeof(double));
    } else {
        features_scale_inputs(model->spec, row, scaled_space(guesser));
    }
    guesser->doubt =
        doubt_of_row(model->features, served_estimate(guesser), scaled_space(guesser), features);
    Seen seen = {row->inputs, features, guesser->doubt.distance,
                 guesser->personal ? personal_find(guesser->personal, block_series(row, 0)) : NULL,
                 mapped ? mapped->active : NULL};
    bool is_finite = true;
    for (size_t t = 0; t < model->estimate->target_count; t++) {
        Guess *guess = &guesser->guesses[t];
        guess->level = find_levels(guesser, &seen, t, guess->candidates);
        is_finite &= isfinite(guess->level) != 0;
    }
    if (guesser->wants_deviations) {
        find_deviations(guesser, &seen, block_note(row, 0));
    } else if (guesser->guesses->is_class && model->tracks) {
        find_rests(guesser->guesses, model->estimate->target_count);
    }
    return is_finite;
}
