#include "proto/fit/exact/segment.h"

#include "proto/base/memory.h"
#include "proto/fit/exact/levels.h"
#include "proto/fit/exact/sparse.h"
#include "proto/fit/loss.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Measured with 256 features: the chunk, the Gram matrix and OpenBLAS's packed copy of the chunk
 * then share a second-level cache of 1 MB. */
enum { CHUNK_ROWS = 128 };

/* One chunk of rows at a time. `design` and `targets` have a spare row, which carries the
 * correction for the shift of the means through the same product as the rows. */
typedef struct {
    size_t count;
    size_t width;
    size_t target_count;
    size_t dense; /* of the summary's columns; the sparse ones follow */
    uint32_t *active;
    double *design;
    double *targets;
    double *weights;
    double *levels; /* of one target */
    double *errors;
    double *means;
    double *gap;
    double *gram; /* a square over the dense columns, filled below the diagonal; NULL for a single
                     row */
    double gram_weight;     /* the decay that `gram` has yet to get; 0 until it is set */
    const Estimate *scorer; /* may be NULL */
    double *scorer_errors;
} Work;

static Work work_new(const Summary *shape, FeatureColumns columns, size_t rows) {
    size_t chunk = size_min(rows, CHUNK_ROWS);
    size_t both = shape->width + shape->target_count;
    Work work = {.width = shape->width, .target_count = shape->target_count};
    work.dense = shape->columns - columns.sparse;
    work.active = mem_resize(NULL, chunk * columns.active + 1, sizeof(uint32_t));
    size_t square = rows > 1 ? work.dense * work.dense : 0;
    /* In one piece: the allocator keeps that for the next call, where it would hand several back to
     * the kernel, and each call would fault their pages in again. */
    work.design = mem_resize(NULL, (chunk + 3) * both + 3 * chunk + square, sizeof(double));
    work.targets = work.design + (chunk + 1) * work.width;
    work.means = work.design + (chunk + 1) * both;
    work.gap = work.means + both;
    work.weights = work.gap + both;
    work.levels = work.weights + chunk;
    work.errors = work.levels + chunk;
    work.gram = rows > 1 ? work.errors + chunk : NULL;
    return work;
}

/* Clears the rows that are too large, and returns their number. */
static size_t drop_oversized(Work *work) {
    if (sums_can_hold(work->design, work->count * work->width) &&
        sums_can_hold(work->targets, work->count * work->target_count)) {
        return 0;
    }
    size_t dropped = 0;
    for (size_t i = 0; i < work->count; i++) {
        double *features = work->design + i * work->width;
        double *targets = work->targets + i * work->target_count;
        if (!sums_can_hold(features, work->width) || !sums_can_hold(targets, work->target_count)) {
            memset(features, 0, work->width * sizeof(double));
            memset(targets, 0, work->target_count * sizeof(double));
            work->weights[i] = 0;
            dropped++;
        }
    }
    return dropped;
}

/* The chunk's last row weighs 1, and the earlier chunks age by its length. */
static void decay(Work *work, double half_life_rows, SparseSums *sparse) {
    for (size_t i = 0; i < work->count; i++) {
        work->weights[i] *= summary_decay_factor((double)(work->count - 1 - i) / half_life_rows);
    }
    Summary *summary = sparse->summary;
    double factor = summary_decay_factor((double)work->count / half_life_rows);
    summary_decay(summary, factor);
    factor = summary->weight > 0 ? factor : 0;
    sparse->weight *= factor;
    work->gram_weight *= factor;
}

/* Sets `levels` and `errors` for one target, and returns the sum of squared errors. */
static double find_errors(Work *work, const double *coefficients, size_t target) {
    memset(work->levels, 0, work->count * sizeof(double));
    cblas_dgemv(CblasRowMajor, CblasNoTrans, (int)work->count, (int)work->width, 1, work->design,
                (int)work->width, coefficients + target * work->width, 1, 1, work->levels, 1);
    double sum = 0;
    for (size_t i = 0; i < work->count; i++) {
        if (!(fabs(work->levels[i]) <= SUMS_MAX_VALUE)) {
            work->levels[i] = SUMS_MAX_VALUE;
        }
        work->errors[i] = work->targets[i * work->target_count + target] - work->levels[i];
        sum += work->errors[i] * work->errors[i];
    }
    return sum;
}

/* `position` counts rows from the start of the first block. */
static void add_scores(const Work *work, size_t target, size_t block_rows, size_t position,
                       double *blocks) {
    for (size_t i = 0; i < work->count;) {
        size_t block = (position + i) / block_rows;
        size_t count = size_min((block + 1) * block_rows - (position + i), work->count - i);
        cblas_dgemv(CblasRowMajor, CblasTrans, (int)count, (int)work->width, 1,
                    work->design + i * work->width, (int)work->width, work->errors + i, 1, 1,
                    blocks + (block * work->target_count + target) * work->width, 1);
        i += count;
    }
}

static void add_residuals(Work *work, const SegmentPlan *plan, size_t first, Segment *segment) {
    for (size_t t = 0; t < work->target_count; t++) {
        segment->squared_errors[t] += find_errors(work, plan->pilot, t);
        levels_add(segment->summary->bins + t * BIN_NUMBERS, work->levels, work->errors,
                   work->weights, work->count);
        if (segment->blocks) {
            add_scores(work, t, plan->block_rows, plan->open_rows + first, segment->blocks);
        }
    }
}

/* Turns each row into sqrt(its weight) (row - the weighted mean), and writes that mean. */
static void center(const Work *work, double *rows, size_t columns, size_t stride, double weight,
                   double *mean) {
    memset(mean, 0, columns * sizeof(double));
    cblas_dgemv(CblasRowMajor, CblasTrans, (int)work->count, (int)columns, 1, rows, (int)stride,
                work->weights, 1, 1, mean, 1);
    for (size_t j = 0; j < columns; j++) {
        mean[j] /= weight;
    }
    for (size_t i = 0; i < work->count; i++) {
        cblas_daxpy((int)columns, -1, mean, 1, rows + i * stride, 1);
        if (work->weights[i] != 1) {
            cblas_dscal((int)columns, sqrt(work->weights[i]), rows + i * stride, 1);
        }
    }
}

static void add_sparse(const Work *work, SparseSums *sums) {
    const double *features = work->design + (work->width - sums->summary->columns);
    for (size_t i = 0; sums->shape.sparse && i < work->count; i++) {
        sparse_sums_add(sums, work->weights[i], features + i * work->width,
                        work->targets + i * work->target_count,
                        work->active + i * sums->shape.active);
    }
}

static void add_moments(Work *work, Summary *summary) {
    double weight = cblas_dasum((int)work->count, work->weights, 1);
    if (weight == 0) {
        return;
    }
    size_t columns = summary->columns;
    size_t targets = work->target_count;
    double *features = work->design + (work->width - columns);
    size_t dense = work->dense;
    center(work, features, dense, work->width, weight, work->means);
    memset(work->means + dense, 0, (columns - dense) * sizeof(double));
    center(work, work->targets, targets, targets, weight, work->means + columns);
    summary->squared_weight += cblas_ddot((int)work->count, work->weights, 1, work->weights, 1);
    summary_shift_means(summary, weight, work->means, work->gap);
    if (!work->gram) {
        return;
    }
    memcpy(features + work->count * work->width, work->gap, dense * sizeof(double));
    memcpy(work->targets + work->count * targets, work->gap + columns, targets * sizeof(double));
    int rows = (int)work->count + 1;
    for (size_t t = 0; t < targets; t++) {
        const double *target = work->targets + t;
        cblas_dgemv(CblasRowMajor, CblasTrans, rows, (int)dense, 1, features, (int)work->width,
                    target, (int)targets, 1, summary->cross + t * columns, 1);
        summary->squares[t] += cblas_ddot(rows, target, (int)targets, target, (int)targets);
    }
    if (dense == 0) {
        return;
    }
    cblas_dsyrk(CblasRowMajor, CblasLower, CblasTrans, (int)dense, rows, 1, features,
                (int)work->width, work->gram_weight, work->gram, (int)dense);
    work->gram_weight = 1;
}

static Segment segment_new(const SegmentPlan *plan, size_t most) {
    Summary *summary = summary_new_plain(plan->map, 0);
    Segment segment = {.summary = summary,
                       .squared_errors = mem_alloc(summary->target_count, sizeof(double))};
    if (plan->pilot && plan->block_rows) {
        size_t blocks = (plan->open_rows + most) / plan->block_rows + 1;
        segment.blocks = mem_alloc(blocks * summary->target_count * summary->width, sizeof(double));
    }
    return segment;
}

/* `work` holds the chunk's features. */
static void add_chunk(Work *work, const SegmentPlan *plan, const RowBlock *chunk,
                      SparseSums *sparse, Segment *segment) {
    Summary *summary = segment->summary;
    size_t first = (size_t)summary->rows;
    work->count = chunk->count;
    const double *levels = plan->levels ? plan->levels + first * work->target_count : NULL;
    loss_of(features_spec(plan->map))
        ->linearise(plan->map, chunk, levels, work->targets, work->weights);
    const double *weights = plan->weights ? plan->weights + first : NULL;
    for (size_t i = 0; weights && i < work->count; i++) {
        work->weights[i] *= weights[i];
    }
    if (plan->half_life_rows > 0) {
        decay(work, plan->half_life_rows, sparse);
    }
    summary->oversized_rows += drop_oversized(work);
    for (size_t t = 0; work->scorer && t < work->target_count; t++) {
        work->scorer_errors[t] += find_errors(work, work->scorer->coefficients, t);
    }
    if (plan->pilot) {
        add_residuals(work, plan, first, segment);
    }
    if (summary->unweighted) {
        summary_add_unweighted(summary, work->design + (work->width - summary->columns), weights,
                               work->count, work->width);
    }
    add_sparse(work, sparse);
    add_moments(work, summary);
    summary->rows += work->count;
}

void segment_note_scores(Segment *segment, const SegmentPlan *plan, const Estimate *scorer,
                         double *squared_errors) {
    const Summary *summary = segment->summary;
    segment->scored_rows = squared_errors && (scorer || plan->pilot) ? (size_t)summary->rows : 0;
    if (squared_errors && !scorer) {
        cblas_daxpy((int)summary->target_count, 1, segment->squared_errors, 1, squared_errors, 1);
    }
}

Segment segment_learn(const SegmentPlan *plan, const RowBlock *rows, const Estimate *scorer,
                      double *squared_errors) {
    Segment segment = segment_new(plan, rows->count);
    Summary *summary = segment.summary;
    Work work = work_new(summary, features_columns(plan->map), rows->count);
    work.scorer = squared_errors ? scorer : NULL;
    work.scorer_errors = squared_errors;
    SparseSums sparse = sparse_sums_new(summary, plan->map);
    for (size_t first = 0; first < rows->count; first += CHUNK_ROWS) {
        RowBlock chunk = block_view(rows, first, size_min(CHUNK_ROWS, rows->count - first));
        features_map_active(plan->map, &chunk, work.design, work.active);
        add_chunk(&work, plan, &chunk, &sparse, &segment);
        give_way_if_asked(plan->give_way);
    }
    segment.full_blocks = segment.blocks ? (plan->open_rows + rows->count) / plan->block_rows : 0;
    segment_note_scores(&segment, plan, scorer, squared_errors);
    if (work.gram_weight > 0) {
        triangle_pack(work.gram, work.dense, summary->gram);
        cblas_dscal((int)triangle_size(work.dense), work.gram_weight, summary->gram, 1);
    }
    sparse_sums_finish(&sparse);
    free(work.active);
    free(work.design);
    return segment;
}

Summary *segment_summary(const SegmentPlan *plan, const RowBlock *rows) {
    Segment segment = segment_learn(plan, rows, NULL, NULL);
    free(segment.squared_errors);
    return segment.summary;
}

void segment_free(Segment *segment) {
    summary_free(segment->summary);
    free(segment->squared_errors);
    free(segment->blocks);
    *segment = (Segment){0};
}
