/* How many Fourier features and leaves. Sizes double for as long as that helps, each is shared out
 * in a few ways, and the smallest map that is nearly as good as the best one wins. */
#include "proto/base/memory.h"
#include "proto/base/parallel.h"
#include "proto/features/kinds/auto.h"
#include "proto/shape/tune/classes.h"
#include "proto/shape/tune/grower.h"

#include <math.h>
#include <stdlib.h>

enum {
    HALVINGS = 4, /* from the largest size to the first */
    THIRDS = 3,   /* a size is shared out in these */
    MAX_CANDIDATES = 2 + (HALVINGS + 2) * (THIRDS + 1),
};

/* These are differences in loss. */
static const double NEARLY_AS_GOOD = 0.01;
static const double WORTH_MORE_WORK = 0.005;
static const double WORTH_DOUBLING = 0.002;
/* A leaf's value is shrunk as if it had this many more rows, until the search finds better. */
static const double FIRST_LEAF_LAMBDA = 100;

typedef struct {
    Search *search;
    AutoFeatures *learned;
    const Grower *grower;
    bool follows_linear; /* see Growth */
    Ridge penalties;     /* the latest, from which the next search starts */
    size_t count;
    Candidate candidates[MAX_CANDIDATES];
} Sizing;

/* How one size did with trees in it. */
typedef struct {
    double loss;     /* of its best share */
    bool wants_more; /* that share was the one with the most Fourier features */
} Shares;

static size_t size_of(const Candidate *candidate) {
    return candidate->ridge.dense + candidate->ridge.sparse;
}

/* Returns its loss. */
static double add_candidate(Sizing *sizing, const FoldSums *folds, size_t dense, size_t sparse) {
    Ridge start = {dense, sparse, sizing->penalties.lambda,
                   sparse ? sizing->penalties.sparse_lambda : 0};
    Candidate found = search_penalties(sizing->search, folds, start);
    sizing->penalties.lambda = dense ? found.ridge.lambda : sizing->penalties.lambda;
    sizing->penalties.sparse_lambda =
        sparse ? found.ridge.sparse_lambda : sizing->penalties.sparse_lambda;
    found.follows_linear = sizing->follows_linear;
    sizing->candidates[sizing->count++] = found;
    return found.loss;
}

/* One fold's trees, the map that has them, and its sums. */
typedef struct {
    const Sizing *sizing;
    size_t leaves;
    Forest forest;
    FeatureMap *map;
    FoldSums *sums;
} FoldWork;

static void grow_fold(void *works, size_t fold) {
    FoldWork *work = (FoldWork *)works + fold;
    const Sizing *sizing = work->sizing;
    work->forest =
        grower_grow(sizing->grower, (Growth){work->leaves, sizing->follows_linear, fold, NULL});
}

static void sum_fold(void *works, size_t fold) {
    FoldWork *work = (FoldWork *)works + fold;
    *work->sums = fold_sums_of(work->map, &work->sizing->search->rows, fold);
}

/* Each fold gets trees that never saw it. */
static bool sum_with_trees(Sizing *sizing, size_t leaves, FoldSums *folds, Error *error) {
    Search *search = sizing->search;
    size_t scored = search->rows.scored;
    FoldWork *works = mem_alloc(scored, sizeof *works);
    for (size_t fold = 0; fold < scored; fold++) {
        works[fold] = (FoldWork){sizing, leaves, .sums = &folds[fold]};
    }
    search_report(search, "growing trees");
    parallel_for(scored, grow_fold, works);
    bool ok = true;
    for (size_t fold = 0; fold < scored; fold++) {
        sizing->learned->forest = works[fold].forest;
        ok = ok && (works[fold].map = features_new(&search->spec, error));
        forest_free(&sizing->learned->forest);
    }
    parallel_for(ok ? scored : 0, sum_fold, works);
    for (size_t fold = 0; fold < scored; fold++) {
        features_release(works[fold].map);
    }
    free(works);
    return ok;
}

/* No Fourier features, then a third, then two thirds. */
static bool try_with_trees(Sizing *sizing, size_t size, Shares *shares, Error *error) {
    Search *search = sizing->search;
    size_t scored = search->rows.scored;
    search->spec.features.count = size * (THIRDS - 1) / THIRDS;
    FoldSums *folds = mem_alloc(scored, sizeof *folds);
    bool ok = sum_with_trees(sizing, size, folds, error);
    *shares = (Shares){INFINITY, true};
    for (size_t thirds = 0; ok && folds->columns.sparse && thirds < THIRDS; thirds++) {
        search_report(search, "weighing trees against Fourier features");
        size_t dense = size * thirds / THIRDS;
        double loss = add_candidate(sizing, folds, dense, size - dense);
        *shares = (Shares){fmin(shares->loss, loss), loss < shares->loss + WORTH_DOUBLING};
    }
    fold_sums_free(folds, scored);
    return ok;
}

/* Trees on the residuals spend no splits on slopes. Trees on the targets need not undo a slope that
 * is wrong. Either can be the better, so both are tried. */
static bool try_both_growths(Sizing *sizing, size_t size, Shares *shares, Error *error) {
    Shares on_targets = {0};
    sizing->follows_linear = false;
    bool ok = try_with_trees(sizing, size, &on_targets, error);
    sizing->follows_linear = true;
    ok = ok && try_with_trees(sizing, size, shares, error);
    sizing->follows_linear = shares->loss <= on_targets.loss;
    return ok;
}

static bool try_size(Sizing *sizing, size_t size, bool tries_both, Error *error) {
    Search *search = sizing->search;
    Shares shares = {.wants_more = true};
    /* A tree's leaves add up to a constant, so only a penalty can settle their values. */
    if (search->fixed_lambda != 0 &&
        !(tries_both ? try_both_growths : try_with_trees)(sizing, size, &shares, error)) {
        return false;
    }
    if (!shares.wants_more) {
        return true;
    }
    search->spec.features.count = size;
    FeatureMap *map = features_new(&search->spec, error);
    if (map) {
        FoldSums *folds = fold_sums_new(map, &search->rows);
        add_candidate(sizing, folds, size, 0);
        fold_sums_free(folds, search->rows.scored);
    }
    features_release(map);
    return map != NULL;
}

/* Among the candidates of at most that size. */
static double least_loss(const Sizing *sizing, size_t size) {
    double least = INFINITY;
    for (size_t i = 0; i < sizing->count; i++) {
        least = size_of(&sizing->candidates[i]) <= size ? fmin(least, sizing->candidates[i].loss)
                                                        : least;
    }
    return least;
}

/* Among those of its size. A Fourier feature costs an agent many times what a leaf does. */
static Candidate cheapest_like(const Sizing *sizing, const Candidate *best, double enough) {
    for (const Candidate *next = sizing->candidates; next < sizing->candidates + sizing->count;
         next++) {
        bool is_cheaper = size_of(next) == size_of(best) && next->ridge.dense < best->ridge.dense;
        best = is_cheaper && next->loss <= enough ? next : best;
    }
    return *best;
}

static Candidate smallest_good(const Sizing *sizing) {
    double enough = least_loss(sizing, SIZE_MAX) + NEARLY_AS_GOOD;
    const Candidate *best = sizing->candidates;
    for (const Candidate *next = best; next < sizing->candidates + sizing->count; next++) {
        bool is_better = size_of(next) == size_of(best) ? next->loss < best->loss
                                                        : size_of(next) < size_of(best);
        best = next->loss <= enough && (is_better || !(best->loss <= enough)) ? next : best;
    }
    /* For classes these losses only stand in for the log loss, which may differ by far more. */
    return sizing->search->classes
               ? *best
               : cheapest_like(sizing, best, fmin(enough, best->loss + WORTH_MORE_WORK));
}

/* The first trees that fit into the candidate's leaves, grown without that fold. */
static Forest trees_of(const Sizing *sizing, const Candidate *best, size_t fold) {
    Forest forest =
        grower_grow(sizing->grower, (Growth){size_of(best), best->follows_linear, fold, NULL});
    size_t trees = forest.tree_count;
    while (trees > 1 && forest_leaves_of(&forest, trees) > best->ridge.sparse) {
        trees--;
    }
    Forest first = forest_copy(&forest, trees);
    forest_free(&forest);
    return first;
}

static void keep_trees(Sizing *sizing, Candidate *best) {
    const Search *search = sizing->search;
    for (size_t fold = 0; search->classes && fold < search->rows.scored; fold++) {
        search->classes->forests[fold] = trees_of(sizing, best, fold);
    }
    sizing->learned->forest = trees_of(sizing, best, SIZE_MAX);
    best->ridge.sparse = sizing->learned->forest.leaf_count;
}

bool search_size(Search *search, const Grower *grower, size_t most, const Candidate *linear,
                 Candidate *best, Error *error) {
    Sizing sizing = {
        .search = search,
        .grower = grower,
        .learned = search->spec.features.learned,
        .penalties = {.lambda = best->ridge.lambda, .sparse_lambda = FIRST_LEAF_LAMBDA},
        .follows_linear = true,
        .count = 2,
        .candidates = {*linear, *best}};
    bool ok = true;
    for (int halvings = HALVINGS; ok && halvings >= 0; halvings--) {
        size_t size = most >> halvings;
        ok = size < THIRDS || try_size(&sizing, size, halvings == 1, error);
        /* Small maps may all be useless where a larger one is not, so they never end the search. */
        if (halvings <= HALVINGS / 2 &&
            least_loss(&sizing, SIZE_MAX) > least_loss(&sizing, size / 2) - WORTH_DOUBLING) {
            break;
        }
    }
    *best = smallest_good(&sizing);
    if (ok && best->ridge.sparse) {
        keep_trees(&sizing, best);
    }
    return ok;
}
