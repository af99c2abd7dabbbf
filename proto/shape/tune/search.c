#include "proto/shape/tune/search.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/fit/method.h"
#include "proto/shape/tune/classes.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Penalties are powers of 10 between these. */
enum { LOWEST_POWER = -4, HIGHEST_POWER = 6 };
/* Learned widths could go on trading a wider width for a weaker penalty, to no gain, until rounding
 * spoils the coefficients. This much for each row keeps about seven digits of them. */
static const double LEAST_LEARNED_LAMBDA = 1e-6;
/* Widths, in units of the square root of the number of inputs. */
static const double FIRST_WIDTH = 0.5;
static const double NARROWEST_WIDTH = 1.0 / 32;
enum { FIRST_WIDTH_COUNT = 4 };
/* A stronger penalty is taken if it loses less than this many standard errors, since rows that are
 * held out lie nearer to those learned than the future will. */
static const double CAUTION = 0.5;
enum { CAUTIOUS_STEPS = 2 };
/* A penalty below 1 is also raised for as long as it costs less than this. It then settles the
 * columns that depend on each other, as a category's do, and admm converges sooner. */
static const double NO_LOSS = 0.001;

enum {
    MANY_ROWS = 2500, /* then a fold's error is steady, and few folds are enough */
    WIDE_MODEL = 400, /* columns */
    CLASS_ROWS = 200, /* of its rarest class, that a search wants */
};

/* `sums` is folds x targets. */
static Candidate judge(const Search *search, Ridge ridge, const double *sums) {
    const ModelSpec *spec = &search->spec;
    size_t folds = search->rows.scored;
    size_t targets = spec->target_count;
    double rows = (double)size_max(search->rows.starts[folds], 1);
    Candidate found = {.ridge = ridge, .lengthscale = spec->features.lengthscale};
    for (size_t k = 0; k < targets; k++) {
        double total = 0;
        for (size_t fold = 0; fold < folds; fold++) {
            total += sums[fold * targets + k];
        }
        for (size_t fold = 0; total > 0 && fold < folds; fold++) {
            found.fold_errors[fold] += sums[fold * targets + k] / total;
        }
        found.loss += log(total / rows + 1e-12) / 2 / (double)targets;
        found.rmse += total / rows * spec->targets[k].scale * spec->targets[k].scale;
    }
    found.rmse = sqrt(found.rmse / (double)targets);
    cblas_dscal((int)folds, exp(2 * found.loss) / (double)targets, found.fold_errors, 1);
    return found;
}

/* NULL predicts the mean. */
static Candidate validate(const Search *search, const FoldSums *folds, const Ridge *ridge) {
    double sums[MAX_FOLDS * SPEC_MAX_TARGETS];
    for (size_t fold = 0; fold < search->rows.scored; fold++) {
        validate_ridge(&folds[fold], 1, ridge, sums + fold * search->spec.target_count);
    }
    return judge(search, ridge ? *ridge : (Ridge){0}, sums);
}

double search_noise(const Search *search, const Candidate *one, const Candidate *other) {
    double folds = (double)search->rows.scored;
    double sum = 0;
    double squares = 0;
    for (size_t fold = 0; fold < search->rows.scored; fold++) {
        double difference = one->fold_errors[fold] - other->fold_errors[fold];
        sum += difference;
        squares += difference * difference;
    }
    double noise = sqrt((folds * squares - sum * sum) / (folds - 1)) /
                   (exp(2 * one->loss) + exp(2 * other->loss));
    return isfinite(noise) ? noise : 0;
}

double search_score(const Search *search, double rmse) {
    return sqrt(rmse * rmse + search->site->offset_squares);
}

Ridge search_ridge_of(const Search *search, const Mix *mix) {
    Ridge ridge = mix->ridge;
    ridge.lambda /= search->factor;
    ridge.sparse_lambda /= search->factor;
    return ridge;
}

static Candidate try_ridge(const Search *search, const FoldSums *folds, Ridge ridge) {
    if (!isnan(search->fixed_lambda)) {
        ridge.lambda = search->fixed_lambda;
    } else if (ridge.sparse_lambda > 0 && !ridge.dense) {
        ridge.lambda = ridge.sparse_lambda;
    }
    return validate(search, folds, &ridge);
}

static bool is_in_range(const Search *search, double lambda) {
    bool is_learned = search->spec.features.kind == FEATURES_AUTO;
    double least = is_learned ? LEAST_LEARNED_LAMBDA * (double)search->rows.rows.count : 0;
    return lambda >= fmax(least, pow(10, LOWEST_POWER)) && lambda <= pow(10, HIGHEST_POWER);
}

/* Multiplies one of the penalties by `factor` for as long as that helps. Returns whether it did. */
static bool walk(const Search *search, const FoldSums *folds, bool is_sparse, double factor,
                 Candidate *best) {
    for (bool has_moved = false;; has_moved = true) {
        Ridge ridge = best->ridge;
        double *lambda = is_sparse ? &ridge.sparse_lambda : &ridge.lambda;
        *lambda *= factor;
        if (!is_in_range(search, *lambda)) {
            return has_moved;
        }
        Candidate next = try_ridge(search, folds, ridge);
        if (!(next.loss < best->loss)) {
            return has_moved;
        }
        *best = next;
    }
}

static void descend(const Search *search, const FoldSums *folds, bool is_sparse, double factor,
                    Candidate *best) {
    if (!walk(search, folds, is_sparse, factor, best)) {
        walk(search, folds, is_sparse, 1 / factor, best);
    }
}

Candidate search_caution(const Search *search, const FoldSums *folds, const Candidate *best) {
    Candidate safe = *best;
    for (size_t step = 1; isnan(search->fixed_lambda); step++) {
        Ridge ridge = safe.ridge;
        ridge.lambda *= sqrt(10);
        ridge.sparse_lambda *= sqrt(10);
        Candidate next = try_ridge(search, folds, ridge);
        double doubt = step <= CAUTIOUS_STEPS ? CAUTION * search_noise(search, &next, best) : 0;
        bool is_weak = ridge.lambda <= 1;
        if (!(next.loss < best->loss + fmax(doubt, is_weak ? NO_LOSS : 0)) ||
            (step > CAUTIOUS_STEPS && !is_weak)) {
            break;
        }
        safe.ridge = next.ridge;
    }
    return safe;
}

Candidate search_penalties(const Search *search, const FoldSums *folds, Ridge start) {
    bool is_free = isnan(search->fixed_lambda) && (start.dense || start.sparse_lambda == 0);
    bool scans = is_free && start.lambda == 0;
    start.lambda = scans ? pow(10, HIGHEST_POWER) : start.lambda;
    Candidate best = try_ridge(search, folds, start);
    for (int power = HIGHEST_POWER - 1; scans && is_in_range(search, pow(10, power)); power--) {
        start.lambda = pow(10, power);
        Candidate next = try_ridge(search, folds, start);
        best = next.loss < best.loss ? next : best;
    }
    if (start.sparse_lambda > 0) {
        descend(search, folds, true, sqrt(10), &best);
    }
    if (is_free) {
        descend(search, folds, false, sqrt(10), &best);
    }
    if (scans) {
        descend(search, folds, false, pow(10, 0.25), &best);
    }
    return best;
}

bool search_try_width(Search *search, double lengthscale, double lambda, Candidate *best,
                      Error *error) {
    search->spec.features.lengthscale = lengthscale;
    FeatureMap *map = features_new(&search->spec, error);
    if (!map) {
        return false;
    }
    Candidate found;
    if (search->is_stepwise) {
        double sums[SPEC_MAX_TARGETS];
        validate_consensus(map, &search->sample, &search->folds, search->terms, &search->site->host,
                           sums);
        found = judge(search, (Ridge){0}, sums);
    } else {
        FoldSums *folds = fold_sums_new(map, &search->rows);
        found = search_penalties(search, folds,
                                 (Ridge){folds->columns.dense, folds->columns.sparse, lambda, 0});
        fold_sums_free(folds, search->rows.scored);
    }
    features_release(map);
    *best = found.loss < best->loss || best->lengthscale == 0 ? found : *best;
    return search->is_stepwise || isfinite(found.loss) ||
           error_set(error, ERROR_SYSTEM, "tuning failed: the features are not finite");
}

/* Doubling widths, then narrower ones while they help, then a half step to either side. */
bool search_widths(Search *search, Candidate *best, Error *error) {
    *best = (Candidate){0};
    if (search->spec.features.kind == FEATURES_LINEAR) {
        return search_try_width(search, 1, 0, best, error);
    }
    if (search->terms->goal.lengthscale > 0) {
        return search_try_width(search, search->terms->goal.lengthscale, 0, best, error);
    }
    double unit = sqrt((double)spec_dimension(&search->spec));
    bool ok = true;
    for (int i = 0; ok && i < FIRST_WIDTH_COUNT; i++) {
        ok = search_try_width(search, tune_round(ldexp(FIRST_WIDTH * unit, i)), 0, best, error);
    }
    double width = FIRST_WIDTH;
    while (ok && width > NARROWEST_WIDTH && best->lengthscale == tune_round(width * unit)) {
        width /= 2;
        ok = search_try_width(search, tune_round(width * unit), 0, best, error);
    }
    double coarse = best->lengthscale;
    return ok && search_try_width(search, tune_round(coarse / M_SQRT2), 0, best, error) &&
           search_try_width(search, tune_round(coarse * M_SQRT2), 0, best, error);
}

double search_fixed_lambda(const Terms *terms) {
    const Penalty *penalty = &terms->learning.penalty;
    bool is_fixed = penalty->kind == PENALTY_NONE ||
                    (penalty->kind == PENALTY_RIDGE && penalty->rule == LAMBDA_FIXED);
    return is_fixed && !terms->goal.tunes_lambda && method_traits(&terms->learning)->fits_pooled
               ? penalty->lambda
               : NAN;
}

static size_t row_limit(const Sample *sample, const Terms *terms) {
    size_t counts[SPEC_MAX_CLASSES] = {0};
    size_t classes = spec_class_count(&terms->spec);
    for (size_t i = 0; classes && i < sample->rows.count; i++) {
        counts[(size_t)sample->rows.targets[i]]++;
    }
    size_t limit = terms->row_limit;
    for (size_t i = 0; i < classes; i++) {
        limit = counts[i] ? size_max(limit, CLASS_ROWS * sample->rows.count / counts[i]) : limit;
    }
    return limit;
}

static Folds choose_folds(const Sample *sample, const Terms *terms) {
    const FeatureSpec *features = &terms->spec.features;
    bool is_learned = features->kind == FEATURES_AUTO;
    bool is_stepwise = terms->step == STEP_FIT && !method_traits(&terms->learning)->fits_pooled;
    bool is_wide = is_learned || features->count + spec_dimension(&terms->spec) > WIDE_MODEL;
    if (is_wide && !is_stepwise && sample->rows.count > MANY_ROWS) {
        Folds sixths = sample_folds(sample, terms->goal.hold_out, 6);
        for (size_t i = 0; i < sample->rows.count; i++) {
            sixths.of_row[i] %= 3;
        }
        return (Folds){sixths.of_row, 3, 3};
    }
    Folds folds = sample_folds(sample, terms->goal.hold_out, is_wide ? 5 : MAX_FOLDS);
    if (!is_stepwise) {
        return folds;
    }
    /* Gradient steps are taken once. Two folds from different seasons are held out together. */
    for (size_t i = 0; i < sample->rows.count; i++) {
        size_t fold = folds.of_row[i];
        folds.of_row[i] = fold != folds.count / 4 && fold != folds.count * 3 / 4;
    }
    return (Folds){folds.of_row, 2, 1};
}

/* NULL after an error. */
static FoldSums *linear_sums(const Search *plain, Error *error) {
    FeatureMap *map = features_new(&plain->spec, error);
    FoldSums *folds = map ? fold_sums_new(map, &plain->rows) : NULL;
    features_release(map);
    return folds;
}

static bool fit_linear(Search *search, Error *error) {
    Search plain = *search;
    plain.spec.features = feature_spec_default(FEATURES_LINEAR, 0, 0, 0);
    plain.fixed_lambda = NAN;
    FoldSums *folds = linear_sums(&plain, error);
    if (!folds) {
        return false;
    }
    size_t scored = search->rows.scored;
    size_t size = plain.spec.target_count * spec_dimension(&plain.spec);
    double lambda = search->terms->is_learning ? search->terms->linear_lambda / search->factor : 0;
    search->linear = search_penalties(&plain, folds, (Ridge){.lambda = lambda});
    if (method_traits(&search->terms->learning)->approaches_fit) {
        search->linear = search_caution(&plain, folds, &search->linear);
    }
    search->linear_slopes = mem_alloc((scored + 1) * size, sizeof(double));
    for (size_t fold = 0; search->terms->is_learning && fold < scored; fold++) {
        double *slopes = search->linear_slopes + fold * size;
        fold_fit(&folds[fold], &search->linear.ridge, slopes);
        cblas_daxpy((int)size, 1 / (double)scored, slopes, 1, search->linear_slopes + scored * size,
                    1);
    }
    if (!plain.spec.intercept) {
        fold_sums_free(folds, scored);
        plain.spec.intercept = true;
        folds = linear_sums(&plain, error);
    }
    search->mean_only = validate(&plain, folds, NULL).rmse;
    fold_sums_free(folds, scored);
    return isfinite(search->linear.loss) ||
           error_set(error, ERROR_SYSTEM, "tuning failed: the features are not finite");
}

/* Each row gets what the linear fit without its fold leaves over, and the features lose their
 * linear terms. */
static void take_out_linear(Search *search) {
    const ModelSpec *spec = &search->spec;
    size_t dimension = spec_dimension(spec);
    size_t size = spec->target_count * dimension;
    double *scaled = mem_alloc(dimension, sizeof(double));
    for (size_t i = 0, fold = 0; i < search->rows.rows.count; i++) {
        while (i >= search->rows.starts[fold + 1]) {
            fold++;
        }
        RowBlock row = block_view(&search->rows.rows, i, 1);
        features_scale_inputs(spec, &row, scaled);
        for (size_t t = 0; t < spec->target_count; t++) {
            const double *slopes = search->linear_slopes + fold * size + t * dimension;
            row.targets[t] = column_unscaled(&spec->targets[t],
                                             column_scaled(&spec->targets[t], row.targets[t]) -
                                                 cblas_ddot((int)dimension, scaled, 1, slopes, 1));
        }
    }
    memset(search->linear_slopes, 0, (search->rows.scored + 1) * size * sizeof(double));
    search->spec.features.linear = false;
    free(scaled);
}

bool search_open(Search *search, const Site *site, const Terms *terms, Error *error) {
    *search = (Search){.terms = terms,
                       .site = site,
                       .sample = sample_thin(&site->kept, row_limit(&site->kept, terms)),
                       .spec = terms->spec};
    search->spec.features = feature_spec_copy(&terms->spec.features);
    double agents = terms->goal.is_shared ? 1 : (double)terms->goal.agent_count;
    search->factor =
        sample_penalty_factor(&search->sample, terms->learning.half_life.rows * agents);
    search->fixed_lambda = search_fixed_lambda(terms) / search->factor;
    search->folds = choose_folds(&search->sample, terms);
    if (spec_class_count(&terms->spec)) {
        search_share_out_classes(search);
    }
    search->rows = folded_rows_new(&search->sample.rows, &search->folds);
    search->rows.has_threads = site->host.has_threads;
    if (spec_class_count(&terms->spec)) {
        search_begin_classes(search);
    }
    bool ok = fit_linear(search, error);
    if (ok && terms->is_learning && terms->step != STEP_FIT && terms_have_many_inputs(terms)) {
        take_out_linear(search);
    }
    return ok;
}

void search_close(Search *search) {
    search_end_classes(search);
    feature_spec_free(&search->spec.features);
    block_free(&search->rows.rows);
    free(search->folds.of_row);
    free(search->linear_slopes);
    sample_free(&search->sample);
}
