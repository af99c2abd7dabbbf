#include "proto/shape/tune/tune.h"

#include "proto/base/memory.h"
#include "proto/features/kinds/auto.h"
#include "proto/fit/method.h"
#include "proto/shape/tune/classes.h"
#include "proto/shape/tune/offsets.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FOLDS = 10,
    FOLDS_OF_WIDE_MODELS = 5,
    WIDE_MODEL = 400,      /* columns */
    MAX_TUNED_COUNT = 512, /* random features; a larger model is tuned through one of this size */
    WIDTH_SEARCH_COUNT = 256, /* of Fourier features, while each input's width is sought */
    DEFAULT_COUNT = 256,
    AUTO_COUNT = 768,
    AUTO_COEFFICIENTS = 800, /* with the linear terms, unless that leaves less than DEFAULT_COUNT */
};

/* Linear terms this much larger than the random features are penalised 900 times less, so a strong
 * penalty leaves a linear fit, not the mean. Gradient steps need all columns of one size. */
static const double EXACT_LINEAR_GAIN = 30;

double tune_round(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.2g", value);
    return strtod(text, NULL);
}

size_t tune_default_count(FeatureKind kind, size_t dimension) {
    size_t left = AUTO_COEFFICIENTS - size_min(dimension + 1, AUTO_COEFFICIENTS - DEFAULT_COUNT);
    return kind == FEATURES_AUTO ? size_min(left, AUTO_COUNT) : DEFAULT_COUNT;
}

/* Two of the folds, from different seasons, become fold 0, and the rest fold 1. */
static void hold_out_once(Folds *folds, size_t rows) {
    for (size_t i = 0; i < rows; i++) {
        size_t fold = folds->of_row[i];
        folds->of_row[i] = fold != folds->count / 4 && fold != folds->count * 3 / 4;
    }
    folds->count = 2;
    folds->scored = 1;
}

/* The factor from the sample's best lambda to that of all rows. Were the rows independent and the
 * model true, it would not depend on their number; were the extra rows mere repeats, it would grow
 * in proportion. Sensor streams lie between, so it grows with the square root. */
static double rows_factor(const Sample *sample, const TuneGoal *goal, const Learning *learning) {
    double rows = (double)sample->total_rows;
    if (learning->half_life.rows > 0) {
        rows = fmin(rows, (double)goal->agent_count * learning->half_life.rows / M_LN2);
    }
    return sqrt(rows / (double)sample->rows.count);
}

static Search search_new(const Sample *sample, const TuneGoal *goal, const ModelSpec *spec,
                         const Learning *learning) {
    Search search = {.sample = sample, .goal = goal, .spec = *spec, .fixed_lambda = NAN};
    search.spec.features.count = size_min(spec->features.count, MAX_TUNED_COUNT);
    bool wide = search.spec.features.count + spec_dimension(spec) > WIDE_MODEL ||
                spec->features.kind == FEATURES_AUTO;
    search.folds = sample_folds(sample, goal->hold_out, wide ? FOLDS_OF_WIDE_MODELS : FOLDS);
    if (!method_traits(learning)->fits_pooled) {
        hold_out_once(&search.folds, sample->rows.count);
    }
    if (spec_class_count(spec)) {
        search_share_out_classes(&search);
    }
    search.rows = folded_rows_new(&sample->rows, &search.folds);
    if (spec_class_count(spec)) {
        search_begin_classes(&search);
    }
    return search;
}

static bool score_baselines(Search search, Candidate *linear, double *mean_only, Error *error) {
    search.spec.features = feature_spec_default(FEATURES_LINEAR, 0, 0, 0);
    bool ok = search_widths(&search, linear, error);
    search.spec.intercept = true;
    FeatureMap *map = ok ? features_new(&search.spec, error) : NULL;
    if (map) {
        double sums[SPEC_MAX_TARGETS];
        FoldSums *folds = fold_sums_new(map, &search.rows);
        validate_ridge(folds, search.rows.scored, NULL, sums);
        *mean_only = search_judge(&search, (Ridge){0}, sums).rmse;
        fold_sums_free(folds, search.rows.scored);
    }
    features_release(map);
    return map != NULL;
}

/* Turns both candidates into logistic ones. Learned features yield to a linear fit that is better.
 */
static bool refit_classes(Search *search, bool is_learned, Candidate *linear, Candidate *best,
                          Error *error) {
    if (!search_refit_classes(search, linear, error)) {
        return false;
    }
    bool is_curved = best->ridge.dense + best->ridge.sparse > 0;
    if (is_curved && !search_refit_classes(search, best, error)) {
        return false;
    }
    *best = !is_curved || (is_learned && linear->loss <= best->loss) ? *linear : *best;
    return true;
}

/* Leaves `spec` with the features that were learned, which may be linear ones. */
static bool learn_features(Search *search, Candidate *linear, FeatureSpec *spec, Candidate *best,
                           Error *error) {
    FeatureSpec *features = &search->spec.features;
    AutoFeatures *learned = auto_features_new(spec_dimension(&search->spec));
    features->learned = spec->learned = learned;
    features->count = size_min(spec->count, WIDTH_SEARCH_COUNT);
    features->linear_gain = EXACT_LINEAR_GAIN;
    Grower grower;
    bool ok = grower_start(&grower, &search->spec, &search->rows, &linear->ridge, error) &&
              search_input_widths(search, &grower, best, error) &&
              search_size(search, &grower, spec->count, linear, best, error);
    grower_free(&grower);
    if (!ok || (search->classes && !refit_classes(search, true, linear, best, error))) {
        return false;
    }
    spec->count = best->ridge.dense;
    if (best->ridge.sparse) {
        learned->leaf_gain = tune_round(sqrt(best->ridge.lambda / best->ridge.sparse_lambda));
    } else if (spec->count == 0) {
        feature_spec_free(spec);
        *spec = feature_spec_default(FEATURES_LINEAR, 0, 0, 0);
    }
    return true;
}

static bool search_all(Search *search, ModelSpec *spec, Learning *learning, TuneScores *scores,
                       Error *error) {
    FeatureSpec *features = &spec->features;
    Candidate linear;
    Candidate best;
    if (!score_baselines(*search, &linear, &scores->mean_only, error)) {
        return false;
    }
    bool is_learned = features->kind == FEATURES_AUTO && !features->learned;
    bool is_pooled = method_traits(learning)->fits_pooled;
    /* Each feature has unit size, so the kernel grows with their count. */
    size_t tuned = is_learned ? 0 : search->spec.features.count;
    double factor = rows_factor(search->sample, search->goal, learning) *
                    (tuned ? (double)features->count / (double)tuned : 1);
    Penalty *penalty = &learning->penalty;
    if (is_pooled && (penalty->kind == PENALTY_NONE ||
                      (penalty->kind == PENALTY_RIDGE && penalty->rule == LAMBDA_FIXED))) {
        search->fixed_lambda = penalty->lambda / factor;
    }
    if (is_learned && !learn_features(search, &linear, features, &best, error)) {
        return false;
    }
    if (is_learned && !is_pooled) {
        if (features->learned) {
            ((AutoFeatures *)features->learned)->leaf_gain = 1;
        }
        search->spec.features = *features;
    }
    search->stepwise = is_pooled ? NULL : learning;
    if (!(is_learned && is_pooled) && !search_widths(search, &best, error)) {
        return false;
    }
    if (search->classes && !is_learned && !refit_classes(search, false, &linear, &best, error)) {
        return false;
    }
    if (search->classes) {
        scores->mean_only = search_class_shares(search);
        features->linear_gain = features->kind == FEATURES_LINEAR
                                    ? features->linear_gain
                                    : search_class_gain(search, &best);
    }
    scores->linear = linear.rmse;
    scores->model = best.rmse;
    features->lengthscale = best.lengthscale;
    if (search->goal->tune_lambda) {
        penalty->rule = LAMBDA_FIXED;
        penalty->lambda = tune_round(best.ridge.lambda * factor);
    }
    return true;
}

static bool tune_once(const Sample *sample, const TuneGoal *goal, ModelSpec *spec,
                      Learning *learning, TuneScores *scores, Error *error) {
    Search search = search_new(sample, goal, spec, learning);
    bool ok = search_all(&search, spec, learning, scores, error);
    search_end_classes(&search);
    block_free(&search.rows.rows);
    free(search.folds.of_row);
    return ok;
}

bool tune(const Sample *sample, const TuneGoal *goal, ModelSpec *spec, Learning *learning,
          TuneScores *scores, Error *error) {
    if (method_traits(learning)->fits_pooled && spec->features.kind != FEATURES_LINEAR) {
        spec->features.linear_gain = EXACT_LINEAR_GAIN;
    }
    Sample kept = sample_without_far_off(sample, spec);
    FeatureSpec asked = feature_spec_copy(&spec->features);
    Learning given = *learning;
    bool ok = tune_once(&kept, goal, spec, learning, scores, error);
    if (ok && goal->is_personal && offsets_remove(&kept, spec, learning)) {
        feature_spec_free(&spec->features);
        spec->features = feature_spec_copy(&asked);
        *learning = given;
        ok = tune_once(&kept, goal, spec, learning, &(TuneScores){0},
                       error); /* the scores stay those of a shared model */
    }
    feature_spec_free(&asked);
    sample_free(&kept);
    return ok;
}
