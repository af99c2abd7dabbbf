/* The one width and the penalties of features that are otherwise settled. Each site finds its own
 * best, and the merge takes their geometric means. */
#include "proto/base/memory.h"
#include "proto/features/kinds/auto.h"
#include "proto/fit/method.h"
#include "proto/shape/tune/classes.h"
#include "proto/shape/tune/grower.h"

#include <math.h>

enum {
    FIT_ROWS = 16000,
    MAX_TUNED_COUNT = 512, /* random features; a larger model is tuned through one of this size */
};

enum { LENGTHSCALE, LAMBDA, SPARSE_LAMBDA, LINEAR_LAMBDA, SCORE, LINEAR_SCORE, MEAN_SCORE, PLACES };

static size_t part_size(const Terms *terms) {
    (void)terms;
    return PLACES;
}

void begin_fit(Tuning *tuning) {
    Terms *terms = &tuning->terms;
    terms->step = STEP_FIT;
    bool is_cheap = terms->spec.features.kind == FEATURES_LINEAR ||
                    !method_traits(&terms->learning)->fits_pooled;
    terms->row_limit = is_cheap ? SAMPLE_MAX_ROWS : FIT_ROWS;
}

void become_linear(Tuning *tuning) {
    feature_spec_free(&tuning->terms.spec.features);
    tuning->terms.spec.features = feature_spec_default(FEATURES_LINEAR, 0, 0, 0);
    tuning->terms.is_learning = false;
    tuning->terms.mix_count = 0;
    begin_fit(tuning);
}

/* The chosen mix, with trees for each fold, as the start of a search among logistic fits. */
static Candidate start_from_mix(Search *search) {
    const Mix *mix = search->terms->mixes;
    if (mix->ridge.sparse) {
        Grower grower = grower_new(search);
        for (size_t fold = 0; fold < search->rows.scored; fold++) {
            search->classes->forests[fold] = grower_grow(&grower, growth_of(mix, fold));
        }
        grower_free(&grower);
    }
    return (Candidate){.ridge = search_ridge_of(search, mix),
                       .lengthscale = search->spec.features.lengthscale};
}

/* Each feature has unit size, so the kernel grows with their count, and the penalty with it. */
static bool search_as_named(Search *search, Candidate *best, Error *error) {
    FeatureSpec *features = &search->spec.features;
    search->is_stepwise = !method_traits(&search->terms->learning)->fits_pooled;
    if (features->kind == FEATURES_LINEAR && !search->is_stepwise) {
        *best = search->linear;
        return true;
    }
    if (features->count > MAX_TUNED_COUNT) {
        double larger = (double)features->count / MAX_TUNED_COUNT;
        search->factor *= larger;
        search->fixed_lambda /= larger;
        features->count = MAX_TUNED_COUNT;
    }
    return search_widths(search, best, error);
}

static bool refit_classes(Search *search, Candidate *best, Error *error) {
    bool is_curved = best->ridge.dense + best->ridge.sparse > 0;
    search->mean_only = search_class_shares(search);
    bool ok = search_refit_classes(search, &search->linear, error) &&
              (!is_curved || search_refit_classes(search, best, error));
    *best = is_curved ? *best : search->linear;
    return ok;
}

static bool answer(Site *site, const Terms *terms, Part *part, Error *error) {
    Search search;
    Candidate best = {0};
    bool ok = search_open(&search, site, terms, error);
    if (ok && terms->is_learning && search.classes) {
        best = start_from_mix(&search);
    } else {
        ok = ok && search_as_named(&search, &best, error);
    }
    ok = ok && (!search.classes || refit_classes(&search, &best, error));
    double *numbers = part->numbers;
    numbers[LENGTHSCALE] = best.lengthscale;
    numbers[LAMBDA] = best.ridge.lambda * search.factor;
    numbers[SPARSE_LAMBDA] = best.ridge.sparse_lambda * search.factor;
    numbers[LINEAR_LAMBDA] = search.classes ? search.classes->linear_lambda * search.factor : 0;
    numbers[SCORE] = search_score(&search, best.rmse);
    numbers[LINEAR_SCORE] = search_score(&search, search.linear.rmse);
    numbers[MEAN_SCORE] = search_score(&search, search.mean_only);
    search_close(&search);
    return ok;
}

/* A site whose target hardly varies has little to lose from any choice, and so little say. */
static double merged(const Part *parts, size_t count, size_t place, double fallback) {
    Mean mean = {0};
    for (const Part *part = parts; part < parts + count; part++) {
        log_mean_add(&mean, part->numbers[place],
                     part->rows * (part->numbers[MEAN_SCORE] + 1e-100));
    }
    return log_mean_of(mean, fallback);
}

static bool merge(Tuning *tuning, const Part *parts, size_t count, Error *error) {
    (void)error;
    Terms *terms = &tuning->terms;
    FeatureSpec *features = &terms->spec.features;
    bool has_classes = spec_class_count(&terms->spec) > 0;
    double (*score)(const Part *, size_t, size_t) =
        has_classes ? parts_mean : parts_root_mean_square;
    tuning->scores = (TuneScores){score(parts, count, SCORE), score(parts, count, LINEAR_SCORE),
                                  score(parts, count, MEAN_SCORE)};
    double lambda = merged(parts, count, LAMBDA, 1);
    double linear_lambda = merged(parts, count, LINEAR_LAMBDA, lambda);
    if (terms->is_learning && tuning->scores.linear <= tuning->scores.model) {
        become_linear(tuning);
        return true;
    }
    if (terms->is_learning) {
        terms->mixes->ridge.lambda = lambda;
        terms->mixes->ridge.sparse_lambda = merged(parts, count, SPARSE_LAMBDA, lambda);
        enlarge_mix(tuning);
        lambda = terms->mixes->ridge.lambda;
    }
    if (features->kind != FEATURES_LINEAR) {
        features->lengthscale = terms->goal.lengthscale > 0
                                    ? terms->goal.lengthscale
                                    : tune_round(merged(parts, count, LENGTHSCALE, 1));
        features->linear_gain =
            has_classes ? tune_round(sqrt(lambda / linear_lambda)) : features->linear_gain;
    }
    set_lambda(terms, lambda);
    terms->step = STEP_LIMITS;
    if (terms->is_learning) {
        begin_trees(tuning);
    }
    return true;
}

const Step FIT_STEP = {"trying widths and penalties", false, part_size, answer, merge};
