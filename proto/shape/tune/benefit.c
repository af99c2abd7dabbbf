/* The streams play the series of one agent, which costs one fit of the sample however many they
 * are. */
#include "proto/shape/tune/benefit.h"

#include "proto/base/memory.h"
#include "proto/fit/accumulator.h"
#include "proto/fit/personal/personal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { FOLDS = 3, MIN_HELD_ROWS = 30 };

/* A gain counts as clear at this many standard errors. */
static const double CLEAR_GAIN = 2;

static void split_sample(const Sample *sample, HoldOut hold_out, RowBlock *learned,
                         RowBlock *held) {
    Folds folds = sample_folds(sample, hold_out, FOLDS);
    for (size_t i = 0; i < sample->rows.count; i++) {
        RowBlock *to = folds.of_row[i] == 0 ? held : learned;
        RowBlock row = block_view(&sample->rows, i, 1);
        char name[24];
        snprintf(name, sizeof name, "%zu", sample->origins[i].stream);
        block_append(to, &row);
        block_set_series(to, to->count - 1, slice_of(name));
    }
    free(folds.of_row);
}

static Personal *fit_streams(const FeatureMap *map, const Learning *learning,
                             const RowBlock *rows) {
    Learning plain = {.penalty = learning->penalty};
    ModelSpec with_series = *features_spec(map); /* borrows the columns */
    with_series.series = (SeriesSpec){.topic_level = 1};
    KeptRows *kept = kept_rows_new(&with_series, plain.half_life);
    kept_rows_add(kept, rows, 0);
    Accumulator *accumulator = accumulator_new(map, &plain);
    accumulator_add(accumulator, rows, 0, NULL, NULL);
    Summary *summary = accumulator_summary(accumulator);
    Error ignored;
    Estimate *pooled = summary_solve(summary, map, &plain, &ignored);
    Personal *personal = pooled ? personal_fit(pooled, map, summary, kept, NULL) : NULL;
    estimate_release(pooled);
    summary_free(summary);
    accumulator_free(accumulator);
    kept_rows_free(kept);
    return personal;
}

static bool gains_clearly(const Personal *personal, const FeatureMap *map, const RowBlock *held) {
    double *features = mem_alloc(features_width(map) + held->target_count, sizeof(double));
    double *targets = features + features_width(map);
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < held->count; i++) {
        RowBlock row = block_view(held, i, 1);
        const Correction *corrections = personal_find(personal, block_series(held, i));
        features_map(map, &row, features);
        features_scale_targets(map, &row, targets);
        double gain = 0;
        for (size_t t = 0; corrections && t < held->target_count; t++) {
            double level = estimate_level(personal->estimate, features, t);
            double corrected = correction_apply(&corrections[t], map, features, level);
            gain += pow(targets[t] - level, 2) - pow(targets[t] - corrected, 2);
        }
        sum += gain;
        squares += gain * gain;
    }
    free(features);
    return sum > CLEAR_GAIN * sqrt(fmax(squares - sum * sum / (double)held->count, 0));
}

bool personal_helps(const Sample *sample, HoldOut hold_out, const ModelSpec *spec,
                    const Learning *learning) {
    if (sample->stream_count < 2) {
        return false;
    }
    RowBlock learned = block_new(spec->input_count, spec->target_count);
    RowBlock held = learned;
    split_sample(sample, hold_out, &learned, &held);
    Error ignored;
    FeatureMap *map = held.count >= MIN_HELD_ROWS ? features_new(spec, &ignored) : NULL;
    Personal *personal = map ? fit_streams(map, learning, &learned) : NULL;
    bool helps = personal && gains_clearly(personal, map, &held);
    personal_release(personal);
    features_release(map);
    block_free(&learned);
    block_free(&held);
    return helps;
}
