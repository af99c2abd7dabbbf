#include "proto/shape/tune/search.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>

/* Penalties are powers of 10 between these. */
enum { LOWEST_POWER = -4, HIGHEST_POWER = 6 };
/* Learned widths could go on trading a wider width for a weaker penalty, to no gain, until rounding
 * spoils the coefficients. This much for each row keeps about seven digits of them. */
static const double LEAST_LEARNED_LAMBDA = 1e-6;
/* Widths, in units of the square root of the number of inputs. */
static const double FIRST_WIDTH = 0.5;
static const double NARROWEST_WIDTH = 1.0 / 32;
enum { FIRST_WIDTH_COUNT = 4 };

void search_report(const Search *search, const char *activity) {
    if (search->goal->report) {
        search->goal->report(search->goal->context, activity);
    }
}

Candidate search_judge(const Search *search, Ridge ridge, const double *sums) {
    const ModelSpec *spec = &search->spec;
    double rows = (double)size_max(search->rows.starts[search->rows.scored], 1);
    double logs = 0;
    double squares = 0;
    for (size_t k = 0; k < spec->target_count; k++) {
        logs += log(sums[k] / rows + 1e-12) / 2;
        squares += sums[k] / rows * spec->targets[k].scale * spec->targets[k].scale;
    }
    double targets = (double)spec->target_count;
    return (Candidate){ridge, spec->features.lengthscale, logs / targets, sqrt(squares / targets),
                       false};
}

static Candidate try_ridge(const Search *search, const FoldSums *folds, Ridge ridge) {
    if (!isnan(search->fixed_lambda)) {
        ridge.lambda = search->fixed_lambda;
    } else if (ridge.sparse_lambda > 0 && !ridge.dense) {
        ridge.lambda = ridge.sparse_lambda;
    }
    double sums[SPEC_MAX_TARGETS];
    validate_ridge(folds, search->rows.scored, &ridge, sums);
    return search_judge(search, ridge, sums);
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
    search_report(search, "trying widths");
    Candidate found;
    if (search->stepwise) {
        double sums[SPEC_MAX_TARGETS];
        validate_consensus(map, search->sample, &search->folds, search->stepwise, search->goal,
                           sums);
        found = search_judge(search, (Ridge){0}, sums);
    } else {
        FoldSums *folds = fold_sums_new(map, &search->rows);
        found = search_penalties(search, folds,
                                 (Ridge){folds->columns.dense, folds->columns.sparse, lambda, 0});
        fold_sums_free(folds, search->rows.scored);
    }
    features_release(map);
    *best = found.loss < best->loss || best->lengthscale == 0 ? found : *best;
    return search->stepwise || isfinite(found.loss) ||
           error_set(error, ERROR_SYSTEM, "tuning failed: the features are not finite");
}

/* Doubling widths, then narrower ones while they help, then a half step to either side. */
bool search_widths(Search *search, Candidate *best, Error *error) {
    *best = (Candidate){0};
    if (search->spec.features.kind == FEATURES_LINEAR) {
        return search_try_width(search, 1, 0, best, error);
    }
    if (search->goal->lengthscale > 0) {
        return search_try_width(search, search->goal->lengthscale, 0, best, error);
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
