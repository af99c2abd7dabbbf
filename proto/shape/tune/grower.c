#include "proto/shape/tune/grower.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"

#include <cblas.h>
#include <stdlib.h>

Grower grower_new(const Search *search) {
    const RowBlock *rows = &search->rows.rows;
    size_t dimension = spec_dimension(&search->spec);
    double *scaled = mem_alloc(rows->count * dimension, sizeof(double));
    features_scale_inputs(&search->spec, rows, scaled);
    return (Grower){search, scaled, binned_rows_new(scaled, rows->count, dimension)};
}

void grower_free(Grower *grower) {
    binned_rows_free(&grower->binned);
    free(grower->scaled);
}

Growth growth_of(const Mix *mix, size_t held_fold) {
    size_t trees = mix->ridge.sparse ? mix->ridge.sparse / mix->tree_leaves : 0;
    return (Growth){trees, mix->tree_leaves, mix->follows_linear, held_fold, NULL, NULL};
}

Forest grower_grow(const Grower *grower, Growth growth) {
    const FoldedRows *folded = &grower->search->rows;
    const ModelSpec *spec = &grower->search->spec;
    size_t fold = size_min(growth.held_fold, folded->scored);
    size_t count = folded->rows.count;
    size_t targets = spec->target_count;
    int dimension = (int)grower->binned.dimension;
    double *residuals = mem_alloc(count * targets, sizeof(double));
    for (size_t i = 0; i < count * targets; i++) {
        residuals[i] = column_scaled(&spec->targets[i % targets], folded->rows.targets[i]);
    }
    if (growth.follows_linear) {
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)count, (int)targets, dimension,
                    -1, grower->scaled, dimension,
                    grower->search->linear_slopes + fold * targets * (size_t)dimension, dimension,
                    1, residuals, (int)targets);
    }
    if (growth.before) {
        boost_replay(growth.before, grower->scaled, grower->binned.dimension, count, residuals,
                     targets);
    }
    bool is_held = fold < folded->scored;
    BoostPlan plan = {.rows = &grower->binned,
                      .skip_first = is_held ? folded->starts[fold] : 0,
                      .skip_count = is_held ? folded->starts[fold + 1] - folded->starts[fold] : 0,
                      .targets = residuals,
                      .target_count = targets,
                      .tree_leaves = growth.tree_leaves,
                      .tree_count = growth.tree_count,
                      .gains = growth.gains};
    Forest forest = boost_forest(&plan);
    free(residuals);
    return forest;
}
