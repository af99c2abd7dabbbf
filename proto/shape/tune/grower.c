#include "proto/shape/tune/grower.h"

#include "proto/base/memory.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

static bool fit_linear(Grower *grower, const Ridge *linear, Error *error) {
    ModelSpec spec = *grower->spec;
    spec.features = feature_spec_default(FEATURES_LINEAR, 0, 0, 0);
    FeatureMap *map = features_new(&spec, error);
    if (!map) {
        return false;
    }
    size_t scored = grower->rows->scored;
    size_t size = spec.target_count * grower->binned.dimension;
    grower->linear_slopes = mem_alloc((scored + 1) * size, sizeof(double));
    FoldSums *folds = fold_sums_new(map, grower->rows);
    for (size_t fold = 0; fold < scored; fold++) {
        double *slopes = grower->linear_slopes + fold * size;
        fold_fit(&folds[fold], linear, slopes);
        cblas_daxpy((int)size, 1 / (double)scored, slopes, 1, grower->linear_slopes + scored * size,
                    1);
    }
    fold_sums_free(folds, scored);
    features_release(map);
    return true;
}

bool grower_start(Grower *grower, const ModelSpec *spec, const FoldedRows *rows,
                  const Ridge *linear, Error *error) {
    size_t dimension = spec_dimension(spec);
    double *scaled = mem_alloc(rows->rows.count * dimension, sizeof(double));
    features_scale_inputs(spec, &rows->rows, scaled);
    *grower = (Grower){spec, rows, binned_rows_new(scaled, rows->rows.count, dimension), NULL};
    free(scaled);
    return fit_linear(grower, linear, error);
}

void grower_free(Grower *grower) {
    binned_rows_free(&grower->binned);
    free(grower->linear_slopes);
}

Forest grower_grow(const Grower *grower, Growth growth) {
    const FoldedRows *folded = grower->rows;
    const ModelSpec *spec = grower->spec;
    size_t fold = size_min(growth.held_fold, folded->scored);
    size_t targets = spec->target_count;
    size_t dimension = grower->binned.dimension;
    const double *slopes = grower->linear_slopes + fold * targets * dimension;
    double *residuals = mem_alloc(folded->rows.count * targets, sizeof(double));
    double *scaled = mem_alloc(dimension, sizeof(double));
    for (size_t i = 0; i < folded->rows.count; i++) {
        RowBlock row = block_view(&folded->rows, i, 1);
        features_scale_inputs(spec, &row, scaled);
        for (size_t t = 0; t < targets; t++) {
            residuals[i * targets + t] =
                (row.targets[t] - spec->targets[t].center) / spec->targets[t].scale -
                (growth.follows_linear
                     ? cblas_ddot((int)dimension, scaled, 1, slopes + t * dimension, 1)
                     : 0);
        }
    }
    bool is_held = fold < folded->scored;
    BoostPlan plan = {.rows = &grower->binned,
                      .skip_first = is_held ? folded->starts[fold] : 0,
                      .skip_count = is_held ? folded->starts[fold + 1] - folded->starts[fold] : 0,
                      .targets = residuals,
                      .target_count = targets,
                      .tree_leaves = size_max((size_t)sqrt((double)growth.leaves), 2),
                      .leaves = size_min(growth.leaves, FOREST_MAX_LEAVES),
                      .gains = growth.gains};
    Forest forest = boost_forest(&plan);
    free(scaled);
    free(residuals);
    return forest;
}
