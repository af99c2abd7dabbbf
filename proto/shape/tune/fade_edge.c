#include "proto/shape/tune/fade_edge.h"

#include "proto/base/memory.h"
#include "proto/fit/accumulator.h"
#include "proto/fit/exact/triangle.h"
#include "proto/fit/loss.h"
#include "proto/shape/tune/tune.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

enum { FOLDS = 3, EDGE_COUNT = 7 };

/* Each edge that is tried lies so much further out than the last. */
static const double EDGE_RATIO = 1.4;
/* Of the loss. Fading insures against rows unlike the sample's, which is worth the first
 * of these. Where it costs more, the edge goes to where it costs the second. */
static const double CLEAR_HARM = 0.1;
static const double NO_HARM = 0.001;

/* Adds each edge's loss. It changes the estimate's domain. */
static void score_edges(const FeatureMap *map, Estimate *estimate, const RowBlock *rows,
                        double *losses) {
    size_t width = estimate->width;
    const ModelSpec *spec = features_spec(map);
    double *design = mem_alloc(FEATURE_CHUNK_ROWS * width + estimate->target_count, sizeof(double));
    double *levels = design + FEATURE_CHUNK_ROWS * width;
    Domain *domain = estimate->domain;
    int size = (int)triangle_size(domain->joint);
    for (size_t first = 0; first < rows->count; first += FEATURE_CHUNK_ROWS) {
        RowBlock chunk = block_view(rows, first, size_min(FEATURE_CHUNK_ROWS, rows->count - first));
        features_map(map, &chunk, design);
        for (size_t edge = 0; edge < EDGE_COUNT; edge++) {
            for (size_t i = 0; i < chunk.count; i++) {
                for (size_t t = 0; t < estimate->target_count; t++) {
                    levels[t] = estimate_level(estimate, design + i * width, t);
                }
                losses[edge] +=
                    loss_of(spec)->of_row(spec, levels, chunk.targets + i * chunk.target_count);
            }
            cblas_dscal(size, 1 / EDGE_RATIO, domain->whitening, 1);
        }
        cblas_dscal(size, pow(EDGE_RATIO, EDGE_COUNT), domain->whitening, 1);
    }
    free(design);
}

static void cross_validate(const FeatureMap *map, const Learning *learning, const RowBlock *folds,
                           double *losses) {
    Summary *parts[FOLDS];
    for (size_t i = 0; i < FOLDS; i++) {
        Accumulator *accumulator = accumulator_new(map, learning);
        accumulator_add(accumulator, &folds[i], 0, NULL, NULL);
        accumulator_settle(accumulator);
        parts[i] = accumulator_summary(accumulator);
        accumulator_free(accumulator);
    }
    for (size_t held = 0; held < FOLDS; held++) {
        Summary *rest = summary_new(map, learning);
        for (size_t step = 1; step < FOLDS; step++) {
            summary_add(rest, parts[(held + step) % FOLDS]);
        }
        Error ignored;
        Estimate *estimate = summary_solve(rest, map, learning, &ignored);
        if (estimate && estimate->linear) {
            score_edges(map, estimate, &folds[held], losses);
        }
        estimate_release(estimate);
        summary_free(rest);
    }
    for (size_t i = 0; i < FOLDS; i++) {
        summary_free(parts[i]);
    }
}

bool fade_edge_adjust(const Sample *sample, HoldOut hold_out, ModelSpec *spec,
                      const Learning *learning, Error *error) {
    FeatureMap *map = features_new(spec, error);
    if (!map) {
        return false;
    }
    Folds split = sample_folds(sample, hold_out, FOLDS);
    RowBlock folds[FOLDS];
    for (size_t i = 0; i < FOLDS; i++) {
        folds[i] = block_new(spec->input_count, spec->target_count);
    }
    for (size_t i = 0; i < sample->rows.count; i++) {
        RowBlock row = block_view(&sample->rows, i, 1);
        block_append(&folds[split.of_row[i] % FOLDS], &row);
    }
    double losses[EDGE_COUNT] = {0};
    cross_validate(map, &(Learning){.penalty = learning->penalty}, folds, losses);
    double least = losses[0];
    for (size_t edge = 1; edge < EDGE_COUNT; edge++) {
        least = fmin(least, losses[edge]);
    }
    size_t chosen = 0;
    while (losses[0] > least * (1 + CLEAR_HARM) && losses[chosen] > least * (1 + NO_HARM)) {
        chosen++;
    }
    spec->edge = tune_round(spec->edge * pow(EDGE_RATIO, (double)chosen));
    for (size_t i = 0; i < FOLDS; i++) {
        block_free(&folds[i]);
    }
    free(split.of_row);
    features_release(map);
    return true;
}
