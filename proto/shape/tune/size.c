/* How many Fourier features and leaves. Many mixes are tried small and on few rows; then one mix
 * grows, on more rows, for as long as that helps. */
#include "proto/base/memory.h"
#include "proto/features/kinds/auto.h"
#include "proto/fit/method.h"
#include "proto/shape/tune/grower.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROWS_PER_COLUMN = 32,
    LEAST_ROW_LIMIT = 4000,
    LEAST_MIX_SIZE = 24,
    LEAST_SIZE = 6,
    STEADY_SIZE = 32,
    THIRDS = 3, /* a size is shared out in these */
};

/* These are differences in loss. */
static const double NEARLY_AS_GOOD = 0.01;
static const double WORTH_MORE_WORK = 0.005; /* a Fourier feature costs far more than a leaf */
static const double WORTH_DOUBLING = 0.005;
static const double ALWAYS_WORTH = 0.02; /* however much the folds differ */
static const double LEAST_NOISE = 0.002;
/* A leaf's value is shrunk as if it had this many more rows, until the search finds better. */
static const double FIRST_LEAF_LAMBDA = 100;
/* Less than this share of a size is none. */
static const double LEAST_SHARE = 0.08;

/* A part has these numbers for the linear fit, then for each mix. Only the first has the last two.
 */
enum { ERROR, SCORE, LAMBDA, SPARSE_LAMBDA, NOISE, MEAN_SCORE, USED_ROWS, PLACES };

static size_t part_size(const Terms *terms) {
    return PLACES * (1 + terms->mix_count);
}

/* One fold's trees, the map that has them, and its sums. */
typedef struct {
    const Grower *grower;
    Growth growth;
    Forest forest;
    FeatureMap *map;
    FoldSums *sums;
} FoldWork;

static void grow_fold(void *works, size_t fold) {
    FoldWork *work = (FoldWork *)works + fold;
    work->forest = grower_grow(work->grower, work->growth);
}

static void sum_fold(void *works, size_t fold) {
    FoldWork *work = (FoldWork *)works + fold;
    *work->sums = fold_sums_of(work->map, &work->grower->search->rows, fold);
}

/* Each fold gets trees that never saw it. NULL after an error. */
static FoldSums *sum_mix(Search *search, const Grower *grower, const Mix *mix, Error *error) {
    size_t scored = search->rows.scored;
    search->spec.features.count = mix->ridge.dense;
    if (mix->ridge.sparse == 0) {
        FeatureMap *map = features_new(&search->spec, error);
        FoldSums *folds = map ? fold_sums_new(map, &search->rows) : NULL;
        features_release(map);
        return folds;
    }
    AutoFeatures *learned = search->spec.features.learned;
    FoldSums *folds = mem_alloc(scored, sizeof *folds);
    FoldWork works[MAX_FOLDS];
    for (size_t fold = 0; fold < scored; fold++) {
        works[fold] = (FoldWork){grower, growth_of(mix, fold), .sums = &folds[fold]};
    }
    folded_rows_each(&search->rows, scored, grow_fold, works);
    bool ok = true;
    for (size_t fold = 0; fold < scored; fold++) {
        learned->forest = works[fold].forest;
        ok = ok && (works[fold].map = features_new(&search->spec, error));
        forest_free(&learned->forest);
    }
    folded_rows_each(&search->rows, ok ? scored : 0, sum_fold, works);
    for (size_t fold = 0; fold < scored; fold++) {
        features_release(works[fold].map);
    }
    if (!ok) {
        fold_sums_free(folds, scored);
    }
    return ok ? folds : NULL;
}

static bool grow_alike(const Mix *one, const Mix *other) {
    return one->tree_leaves == other->tree_leaves && one->follows_linear == other->follows_linear;
}

/* Mixes whose trees grow alike are the first columns of one map, so they share its sums. */
static bool try_mixes(Search *search, Candidate *found, Error *error) {
    const Mix *mixes = search->terms->mixes;
    size_t count = search->terms->mix_count;
    Grower grower = grower_new(search);
    bool is_tried[TUNE_MAX_MIXES] = {0};
    bool ok = true;
    for (size_t first = 0; ok && first < count; first++) {
        if (is_tried[first]) {
            continue;
        }
        Mix whole = mixes[first];
        for (const Mix *mix = mixes + first; mix < mixes + count; mix++) {
            if (grow_alike(mix, &whole)) {
                whole.ridge.dense = size_max(whole.ridge.dense, mix->ridge.dense);
                whole.ridge.sparse = size_max(whole.ridge.sparse, mix->ridge.sparse);
            }
        }
        FoldSums *folds = sum_mix(search, &grower, &whole, error);
        ok = folds != NULL;
        for (size_t i = first; ok && i < count; i++) {
            if (grow_alike(&mixes[i], &whole)) {
                found[i] = search_penalties(search, folds, search_ridge_of(search, &mixes[i]));
                if (search->terms->step == STEP_SIZE) {
                    found[i] = search_caution(search, folds, &found[i]);
                }
                is_tried[i] = true;
            }
        }
        fold_sums_free(folds, ok ? search->rows.scored : 0);
    }
    grower_free(&grower);
    return ok;
}

static void write_candidate(const Search *search, const Candidate *candidate, const Candidate *best,
                            double *numbers) {
    numbers[ERROR] = exp(2 * candidate->loss);
    numbers[SCORE] = search_score(search, candidate->rmse);
    numbers[LAMBDA] = candidate->ridge.lambda * search->factor;
    numbers[SPARSE_LAMBDA] = candidate->ridge.sparse_lambda * search->factor;
    numbers[NOISE] = search_noise(search, candidate, best);
}

static bool answer(Site *site, const Terms *terms, Part *part, Error *error) {
    Search search;
    Candidate found[TUNE_MAX_MIXES] = {0};
    bool ok = search_open(&search, site, terms, error) && try_mixes(&search, found, error);
    const Candidate *best = found;
    for (size_t i = 0; ok && i < terms->mix_count; i++) {
        best = found[i].loss < best->loss ? &found[i] : best;
    }
    for (size_t i = 0; ok && i <= terms->mix_count; i++) {
        write_candidate(&search, i ? &found[i - 1] : &search.linear, best,
                        part->numbers + i * PLACES);
    }
    part->numbers[MEAN_SCORE] = search_score(&search, search.mean_only);
    part->numbers[USED_ROWS] = (double)search.sample.rows.count;
    search_close(&search);
    return ok;
}

static const Mix LINEAR;

/* How a mix did over all sites. */
typedef struct {
    Mix mix; /* with the sites' penalties */
    double loss;
    double noise;
    double score;
} Result;

/* A site's say on a penalty is its share of the summed error, which is what it has to lose. */
static Result result_of(const Mix *mix, const Part *parts, size_t count, size_t index) {
    Mean lambda = {0};
    Mean sparse_lambda = {0};
    double errors = 0;
    double noise = 0;
    for (const Part *part = parts; part < parts + count; part++) {
        const double *numbers = part->numbers + index * PLACES;
        double error = part->rows * fmax(numbers[ERROR], 1e-30);
        log_mean_add(&lambda, numbers[LAMBDA], error);
        log_mean_add(&sparse_lambda, numbers[SPARSE_LAMBDA], error);
        errors += error;
        noise = hypot(noise, error * numbers[NOISE]);
    }
    Result result = {*mix, log(fmax(parts_mean(parts, count, index * PLACES + ERROR), 1e-30)) / 2,
                     fmax(noise / errors, LEAST_NOISE),
                     parts_root_mean_square(parts, count, index * PLACES + SCORE)};
    result.mix.ridge.lambda = log_mean_of(lambda, mix->ridge.lambda);
    result.mix.ridge.sparse_lambda = log_mean_of(sparse_lambda, 0);
    return result;
}

static size_t size_of(const Mix *mix) {
    return mix->ridge.dense + mix->ridge.sparse;
}

/* About as many trees as a forest of that size has leaves in each. `like` lends its penalties: the
 * kernel of the Fourier features grows with their count. */
static Mix mix_of(size_t size, double share, const Mix *like) {
    size_t leaves = size_min(size - (size_t)lround(share * (double)size), FOREST_MAX_LEAVES);
    size_t tree_leaves = size_min(size_max((size_t)sqrt((double)size), 2), leaves);
    size_t sparse = tree_leaves < 2 ? 0 : leaves / tree_leaves * tree_leaves;
    size_t dense = share > 0 || !sparse ? size - sparse : 0;
    double growth = dense && like->ridge.dense ? (double)dense / (double)like->ridge.dense : 1;
    return (Mix){{dense, sparse, dense ? like->ridge.lambda * growth : like->ridge.sparse_lambda,
                  sparse ? like->ridge.sparse_lambda : 0},
                 sparse ? tree_leaves : 0,
                 sparse && like->follows_linear};
}

static void ask(Terms *terms, TuneStep step, size_t largest) {
    terms->step = step;
    terms->mix_count = 0;
    terms->row_limit = size_max(ROWS_PER_COLUMN * largest, LEAST_ROW_LIMIT);
}

/* Trees on the residuals spend no splits on slopes. Trees on the targets need not undo a slope that
 * is wrong. Either can be the better, so both are tried. */
void begin_mix(Tuning *tuning, double lambda) {
    Terms *terms = &tuning->terms;
    size_t size = size_max(tuning->most / 4, size_min(tuning->most, LEAST_MIX_SIZE));
    Mix like = {.ridge = {terms->spec.features.count, 0, lambda, FIRST_LEAF_LAMBDA}};
    ask(terms, STEP_MIX, size);
    terms->mixes[terms->mix_count++] = mix_of(size, 1, &like);
    /* A tree's leaves add up to a constant, so only a penalty can settle their values. */
    for (size_t i = 0; search_fixed_lambda(terms) != 0 && i < (size_t)2 * THIRDS; i++) {
        like.follows_linear = i < THIRDS;
        terms->mixes[terms->mix_count++] = mix_of(size, (double)(i % THIRDS) / THIRDS, &like);
    }
}

/* How well a few random features fit is the luck of the draw, and they save next to nothing. So
 * they are tried only where the sites' rows may bear no more. */
static size_t least_size(const Tuning *tuning) {
    double borne = tuning->terms.rows / (double)tuning->site_count / ROWS_PER_COLUMN;
    return (size_t)fmin(fmax(borne, LEAST_SIZE), STEADY_SIZE);
}

static void ask_sizes(Tuning *tuning, const Mix *like, size_t largest, size_t halvings) {
    Terms *terms = &tuning->terms;
    ask(terms, STEP_SIZE, largest);
    for (size_t i = halvings + 1; i-- > 0;) {
        if (i == 0 || largest >> i >= least_size(tuning)) {
            terms->mixes[terms->mix_count++] = mix_of(largest >> i, tuning->share, like);
        }
    }
}

static double share_of(const Mix *mix) {
    return (double)mix->ridge.dense / (double)size_max(size_of(mix), 1);
}

/* A few folds cannot tell close mixes apart, and their winner is often one that is right by luck.
 * So none wins: each counts by how likely it is to be as good as the best, and they are averaged.
 * One kind of feature alone comes out only where every blend is clearly worse. */
static Mix blend(const Terms *terms, const Result *results, size_t count, double *share) {
    /* For classes these losses only stand in for the log loss, which may differ by far more. So
     * they always get both kinds. */
    double dense_cost = spec_class_count(&terms->spec) ? 0 : WORTH_MORE_WORK;
    double losses[TUNE_MAX_MIXES];
    const Result *best = results;
    double least = INFINITY;
    for (size_t i = 0; i < count; i++) {
        losses[i] = results[i].loss + dense_cost * share_of(&results[i].mix);
        best = losses[i] < least ? &results[i] : best;
        least = fmin(least, losses[i]);
    }
    double weights[TUNE_MAX_MIXES];
    double for_linear = 0;
    for (size_t i = 0; i < count; i++) {
        const Mix *mix = &results[i].mix;
        weights[i] = exp(-pow((losses[i] - least) / results[i].noise, 2) / 2);
        for_linear += !mix->ridge.sparse ? 0 : mix->follows_linear ? weights[i] : -weights[i];
    }
    Mean shares = {0};
    Mean lambda = {0}; /* for each Fourier feature */
    Mean sparse_lambda = {0};
    for (size_t i = 0; i < count; i++) {
        const Mix *mix = &results[i].mix;
        double weight =
            mix->ridge.sparse && mix->follows_linear != (for_linear >= 0) ? 0 : weights[i];
        mean_add(&shares, share_of(mix), weight);
        log_mean_add(&lambda, mix->ridge.dense ? mix->ridge.lambda / (double)mix->ridge.dense : 0,
                     weight);
        log_mean_add(&sparse_lambda, mix->ridge.sparse_lambda, weight);
    }
    *share = mean_of(shares);
    *share = *share < LEAST_SHARE ? 0 : *share > 1 - LEAST_SHARE ? 1 : *share;
    if (spec_class_count(&terms->spec) && search_fixed_lambda(terms) != 0) {
        *share = fmin(fmax(*share, 1.0 / THIRDS), 2.0 / THIRDS);
    }
    return (Mix){.ridge = {1, 0, log_mean_of(lambda, best->mix.ridge.lambda),
                           log_mean_of(sparse_lambda, FIRST_LEAF_LAMBDA)},
                 .follows_linear = for_linear >= 0};
}

static bool merge_mixes(Tuning *tuning, const Part *parts, size_t count, Error *error) {
    (void)error;
    Terms *terms = &tuning->terms;
    Result results[TUNE_MAX_MIXES] = {{.loss = 0}};
    double least = INFINITY;
    for (size_t i = 0; i < terms->mix_count; i++) {
        results[i] = result_of(&terms->mixes[i], parts, count, i + 1);
        least = fmin(least, results[i].loss);
    }
    if (!(least < result_of(&LINEAR, parts, count, 0).loss)) {
        become_linear(tuning);
        return true;
    }
    Mix like = blend(terms, results, terms->mix_count, &tuning->share);
    ask_sizes(tuning, &like, size_max(tuning->most / 2, size_of(terms->mixes)), 3);
    return true;
}

/* The sites have judged by fewer rows than the model will learn, and more rows bear more detail. */
void enlarge_mix(Tuning *tuning) {
    Mix *mix = tuning->terms.mixes;
    double more = sqrt(tuning->terms.rows / fmax(tuning->judged_rows, 1));
    size_t size = (size_t)fmin((double)size_of(mix) * more, (double)tuning->most);
    *mix = size > size_of(mix) ? mix_of(size, tuning->share, mix) : *mix;
}

static void settle(Tuning *tuning, const Mix *chosen, double judged_rows) {
    tuning->terms.mixes[0] = *chosen;
    tuning->terms.mix_count = 1;
    tuning->judged_rows = judged_rows;
    if (spec_class_count(&tuning->terms.spec)) {
        begin_fit(tuning);
    } else {
        enlarge_mix(tuning);
        begin_trees(tuning);
    }
}

/* Where the size binds, the share matters, and Fourier features may only now be enough to help. */
static void ask_largest(Tuning *tuning, const Mix *like) {
    Terms *terms = &tuning->terms;
    ask_sizes(tuning, like, tuning->most, 1);
    Mix other = *like;
    other.ridge.sparse_lambda = like->ridge.sparse ? like->ridge.sparse_lambda : FIRST_LEAF_LAMBDA;
    bool is_free = search_fixed_lambda(terms) != 0 && !spec_class_count(&terms->spec);
    for (int side = -1; is_free && side <= 1; side += 2) {
        double share = tuning->share + (double)side / THIRDS;
        if (share > -1.0 / (2 * THIRDS) && share < 1 + 1.0 / (2 * THIRDS)) {
            terms->mixes[terms->mix_count++] =
                mix_of(tuning->most, fmin(fmax(share, 0), 1), &other);
        }
    }
    tuning->is_at_most = true;
}

/* What a larger model has to gain over that one. For classes, squared errors understate what the
 * log loss gains several times over, and a rare class makes them noisy. */
static double margin(const Terms *terms, double least, const Result *smaller) {
    return spec_class_count(&terms->spec) ? least / 4
                                          : fmax(least, fmin(smaller->noise, ALWAYS_WORTH));
}

/* The smallest that is nearly as good as the best, unless the largest asks for more. */
static bool merge_sizes(Tuning *tuning, const Part *parts, size_t count, Error *error) {
    (void)error;
    Terms *terms = &tuning->terms;
    size_t last = terms->mix_count;
    Result results[1 + TUNE_MAX_MIXES];
    results[0] = result_of(&LINEAR, parts, count, 0);
    double least = results->loss;
    double smaller = least;
    for (size_t i = 1; i <= last; i++) {
        results[i] = result_of(&terms->mixes[i - 1], parts, count, i);
        smaller = least;
        least = fmin(least, results[i].loss);
    }
    if (!tuning->is_at_most &&
        results[last].loss < smaller - margin(terms, WORTH_DOUBLING, &results[last - 1])) {
        ask_largest(tuning, &results[last].mix);
        return true;
    }
    size_t chosen = 0;
    while (chosen < last &&
           !(results[chosen].loss <= least + margin(terms, NEARLY_AS_GOOD, &results[chosen]))) {
        chosen++;
    }
    tuning->scores = (TuneScores){results[chosen].score, results->score,
                                  parts_root_mean_square(parts, count, MEAN_SCORE)};
    if (chosen == 0) {
        become_linear(tuning);
        return true;
    }
    Mix mix = results[chosen].mix;
    if (tuning->is_at_most && 3 * size_of(&mix) > 2 * tuning->most) {
        Mix like = blend(terms, results + chosen, last + 1 - chosen, &tuning->share);
        mix = mix_of(tuning->most, tuning->share, &like);
    }
    settle(tuning, &mix, parts_mean(parts, count, USED_ROWS));
    return true;
}

const Step MIX_STEP = {"weighing trees against Fourier features", false, part_size, answer,
                       merge_mixes};
const Step SIZE_STEP = {"trying sizes", false, part_size, answer, merge_sizes};
