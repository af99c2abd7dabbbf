#include "proto/shape/tune/classes.h"

#include "proto/base/memory.h"
#include "proto/features/kinds/auto.h"
#include "proto/fit/classes/newton.h"

#include <math.h>
#include <stdlib.h>

enum {
    ENOUGH_HELD_ROWS = 12000, /* no more folds are scored than hold this many */
    MAX_MOVES = 8,            /* of one setting, in one direction */
};

static const double TOLERANCE = 3e-3;
/* A row weighs about this much in the logistic sums, and 1 in those of least squares. */
static const double USUAL_WEIGHT = 0.03;
static const double LEAST_LAMBDA = 1e-4;
static const double STRONGEST_START = 3;
static const double SMALL_GAIN = 0.001;

void search_share_out_classes(Search *search) {
    const RowBlock *rows = &search->sample.rows;
    Folds *folds = &search->folds;
    for (size_t level = 0; level < spec_class_count(&search->spec); level++) {
        size_t counts[MAX_FOLDS] = {0};
        size_t total = 0;
        size_t most = 0;
        for (size_t i = 0; i < rows->count; i++) {
            if (rows->targets[i] == (double)level) {
                total++;
                counts[folds->of_row[i]]++;
                most = size_max(most, counts[folds->of_row[i]]);
            }
        }
        if (total < folds->count || 2 * most <= total) {
            continue;
        }
        for (size_t i = 0, rank = 0; rank < total; i++) {
            if (rows->targets[i] == (double)level) {
                folds->of_row[i] = (uint8_t)(rank++ * folds->count / total);
            }
        }
    }
}

void search_begin_classes(Search *search) {
    size_t outputs = spec_output_count(&search->spec);
    ClassSearch *classes = mem_alloc(1, sizeof *classes);
    *classes = (ClassSearch){search->spec.targets, search->rows.rows,
                             mem_alloc(search->rows.scored, sizeof(Forest)), 0};
    search->classes = classes;
    search->spec.target_count = outputs;
    search->spec.targets = mem_alloc(outputs, sizeof(ColumnSpec));
    for (size_t k = 0; k < outputs; k++) {
        search->spec.targets[k] = column_spec_new(classes->target->levels[k]);
    }
    const RowBlock *labelled = &classes->labelled;
    RowBlock *rows = &search->rows.rows;
    *rows = block_new(labelled->input_count, outputs);
    block_extend(rows, labelled->count);
    for (size_t i = 0; i < labelled->count * labelled->input_count; i++) {
        rows->inputs[i] = labelled->inputs[i];
    }
    for (size_t i = 0; i < labelled->count * outputs; i++) {
        rows->targets[i] =
            labelled->targets[i / outputs] == (double)(outputs == 1 ? 1 : i % outputs);
    }
}

void search_end_classes(Search *search) {
    ClassSearch *classes = search->classes;
    if (!classes) {
        return;
    }
    for (size_t k = 0; k < search->spec.target_count; k++) {
        column_spec_free(&search->spec.targets[k]);
    }
    for (size_t fold = 0; fold < search->rows.scored; fold++) {
        forest_free(&classes->forests[fold]);
    }
    free(search->spec.targets);
    free(classes->forests);
    block_free(&classes->labelled);
    free(classes);
}

typedef struct {
    RowBlock train;
    RowBlock held; /* a view */
    const Forest *forest;
    double *levels; /* of the latest fit on `train` */
} Fold;

typedef struct {
    const Search *search;
    Fold folds[MAX_FOLDS];
    size_t fold_count;
    size_t held_rows;
    Error *error;
    bool has_failed;
} Refit;

/* As many folds as are needed, spread over the sample. */
static void choose_folds(Refit *refit) {
    const FoldedRows *folded = &refit->search->rows;
    const RowBlock *rows = &refit->search->classes->labelled;
    size_t wanted = size_min(folded->scored, ENOUGH_HELD_ROWS * folded->count / rows->count + 1);
    for (size_t i = 0; i < wanted; i++) {
        size_t at = (2 * i + 1) * folded->scored / (2 * wanted);
        size_t start = folded->starts[at];
        size_t end = folded->starts[at + 1];
        if (end == start || end - start == rows->count) {
            continue;
        }
        Fold *fold = &refit->folds[refit->fold_count++];
        *fold = (Fold){block_new(rows->input_count, 1), block_view(rows, start, end - start),
                       &refit->search->classes->forests[at], NULL};
        RowBlock before = block_view(rows, 0, start);
        RowBlock after = block_view(rows, end, rows->count - end);
        block_append(&fold->train, &before);
        block_append(&fold->train, &after);
        refit->held_rows += end - start;
    }
}

static void refit_free(Refit *refit) {
    for (size_t i = 0; i < refit->fold_count; i++) {
        block_free(&refit->folds[i].train);
        free(refit->folds[i].levels);
    }
}

/* What gives the linear terms their own penalty, beside the candidate's. Least squares can leave
 * them nearly free, but classes that a plane separates would then get infinite slopes. */
static double linear_gain_of(const Search *search, const Candidate *candidate) {
    return tune_round(sqrt(candidate->ridge.lambda / search->classes->linear_lambda));
}

static FeatureMap *map_of(const Refit *refit, const Candidate *candidate, const Fold *fold) {
    const Ridge *ridge = &candidate->ridge;
    ModelSpec spec = refit->search->spec;
    spec.targets = refit->search->classes->target;
    spec.target_count = 1;
    spec.features.lengthscale = candidate->lengthscale;
    AutoFeatures learned;
    if (ridge->dense + ridge->sparse == 0) {
        spec.features = feature_spec_default(FEATURES_LINEAR, 0, 0, 0);
    } else {
        spec.features.linear_gain = linear_gain_of(refit->search, candidate);
        spec.features.count =
            spec.features.kind == FEATURES_AUTO ? ridge->dense : spec.features.count;
    }
    if (ridge->sparse_lambda > 0) {
        learned = *(const AutoFeatures *)spec.features.learned;
        learned.forest = *fold->forest;
        learned.leaf_gain = sqrt(ridge->lambda / ridge->sparse_lambda);
        spec.features.learned = &learned;
    }
    return features_new(&spec, refit->error);
}

static double held_loss(const FeatureMap *map, double lambda, Fold *fold) {
    double *coefficients =
        mem_alloc(spec_output_count(features_spec(map)) * features_width(map), sizeof(double));
    newton_fit(&(NewtonGoal){map, lambda, &fold->train, NULL, TOLERANCE, fold->levels},
               coefficients);
    free(fold->levels);
    fold->levels = newton_levels(map, &fold->train, coefficients);
    double *levels = newton_levels(map, &fold->held, coefficients);
    double loss = newton_loss(map, &fold->held, levels);
    free(levels);
    free(coefficients);
    return loss;
}

static void judge(Refit *refit, Candidate *candidate) {
    double sum = 0;
    for (Fold *fold = refit->folds; fold < refit->folds + refit->fold_count; fold++) {
        FeatureMap *map = map_of(refit, candidate, fold);
        refit->has_failed |= !map;
        sum += map ? held_loss(map, candidate->ridge.lambda, fold) : INFINITY;
        features_release(map);
    }
    candidate->rmse = sum / (double)size_max(refit->held_rows, 1);
    candidate->loss = log(candidate->rmse + 1e-12);
}

typedef enum {
    SETTING_LAMBDA,
    SETTING_SPARSE_LAMBDA,
    SETTING_WIDTH,
    SETTING_LINEAR_LAMBDA
} Setting;

/* Multiplies a setting by `factor` for as long as that helps. Returns whether it did. */
static bool walk(Refit *refit, Setting setting, double factor, Candidate *best) {
    int moves = 0;
    for (; moves < MAX_MOVES; moves++) {
        Candidate next = *best;
        double *values[] = {&next.ridge.lambda, &next.ridge.sparse_lambda, &next.lengthscale,
                            &refit->search->classes->linear_lambda};
        double before = *values[setting];
        if (before * factor < LEAST_LAMBDA) {
            break;
        }
        *values[setting] = tune_round(before * factor);
        judge(refit, &next);
        if (!(next.loss < best->loss - SMALL_GAIN)) {
            *values[setting] = before;
            break;
        }
        *best = next;
    }
    return moves > 0;
}

static bool descend(Refit *refit, Setting setting, double factor, Candidate *best) {
    return walk(refit, setting, factor, best) || walk(refit, setting, 1 / factor, best);
}

bool search_refit_classes(const Search *search, Candidate *candidate, Error *error) {
    Refit refit = {.search = search, .error = error};
    choose_folds(&refit);
    Ridge *ridge = &candidate->ridge;
    bool is_free = isnan(search->fixed_lambda);
    /* Where least squares found no use for a penalty, separable classes still need one. */
    ridge->lambda =
        is_free ? fmin(fmax(USUAL_WEIGHT * ridge->lambda, 0.01), 100) : search->fixed_lambda;
    /* Nor could the search leave one so strong that the leaves count for nothing. */
    ridge->sparse_lambda = fmin(USUAL_WEIGHT * ridge->sparse_lambda, STRONGEST_START);
    judge(&refit, candidate);
    if (is_free) {
        descend(&refit, SETTING_LAMBDA, sqrt(10), candidate);
    }
    bool has_moved =
        ridge->sparse_lambda > 0 && descend(&refit, SETTING_SPARSE_LAMBDA, sqrt(10), candidate);
    if (ridge->dense && search->terms->goal.lengthscale == 0) {
        has_moved |= descend(&refit, SETTING_WIDTH, M_SQRT2, candidate);
    }
    if (ridge->dense + ridge->sparse == 0) {
        search->classes->linear_lambda = ridge->lambda;
    } else {
        has_moved |= descend(&refit, SETTING_LINEAR_LAMBDA, 10, candidate);
    }
    if (is_free && has_moved) {
        descend(&refit, SETTING_LAMBDA, sqrt(10), candidate);
    }
    refit_free(&refit);
    return !refit.has_failed;
}

double search_class_shares(const Search *search) {
    Refit refit = {.search = search};
    choose_folds(&refit);
    size_t classes = search->classes->target->level_count;
    double sum = 0;
    for (const Fold *fold = refit.folds; fold < refit.folds + refit.fold_count; fold++) {
        double counts[SPEC_MAX_CLASSES] = {0};
        for (size_t i = 0; i < fold->train.count; i++) {
            counts[(size_t)fold->train.targets[i]]++;
        }
        for (size_t i = 0; i < fold->held.count; i++) {
            sum -= log((counts[(size_t)fold->held.targets[i]] + 1) /
                       (double)(fold->train.count + classes));
        }
    }
    refit_free(&refit);
    return sum / (double)size_max(refit.held_rows, 1);
}
