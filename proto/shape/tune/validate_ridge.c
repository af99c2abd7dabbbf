/* Cross-validation of ridge regression from the same sums that agents keep. After one pass over the
 * rows, any penalty and any subset of the columns costs one Cholesky factor for each fold. */
#include "proto/shape/tune/validate.h"

#include "proto/base/memory.h"
#include "proto/base/parallel.h"
#include "proto/fit/exact/segment.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Of a diagonal entry: enough to outweigh the rounding in columns that depend on each other. */
static const double JITTER = 1e-12;

FoldedRows folded_rows_new(const RowBlock *rows, const Folds *folds) {
    FoldedRows folded = {.rows = block_new(rows->input_count, rows->target_count),
                         .count = folds->count,
                         .scored = folds->scored};
    for (size_t fold = 0; fold < folds->count; fold++) {
        for (size_t i = 0; i < rows->count; i++) {
            if (folds->of_row[i] == fold) {
                RowBlock row = block_view(rows, i, 1);
                block_append(&folded.rows, &row);
            }
        }
        folded.starts[fold + 1] = folded.rows.count;
    }
    return folded;
}

void folded_rows_each(const FoldedRows *rows, size_t count,
                      void (*task)(void *context, size_t fold), void *context) {
    if (rows->has_threads) {
        parallel_for(count, task, context);
    }
    for (size_t fold = 0; !rows->has_threads && fold < count; fold++) {
        task(context, fold);
    }
}

/* Of folds [first, end). */
static Summary *summarise(const FeatureMap *map, const FoldedRows *rows, size_t first, size_t end) {
    RowBlock run =
        block_view(&rows->rows, rows->starts[first], rows->starts[end] - rows->starts[first]);
    return run.count ? segment_summary(&(SegmentPlan){.map = map}, &run)
                     : summary_new_plain(map, 0);
}

static FoldSums pair_up(const FeatureMap *map, Summary *const *parts, size_t count, size_t held) {
    Summary *train = summary_new_plain(map, 0);
    for (size_t i = 0; i < count; i++) {
        if (i != held) {
            summary_add(train, parts[i]);
        }
    }
    FoldSums sums = {problem_new(train), problem_new(parts[held]), features_linear_count(map),
                     features_columns(map)};
    summary_free(train);
    return sums;
}

typedef struct {
    const FeatureMap *map;
    const FoldedRows *rows;
    Summary **parts;
} Summing;

static void summarise_fold(void *context, size_t fold) {
    const Summing *summing = context;
    summing->parts[fold] = summarise(summing->map, summing->rows, fold, fold + 1);
}

FoldSums *fold_sums_new(const FeatureMap *map, const FoldedRows *rows) {
    Summary *parts[COUNT_OF(rows->starts)];
    folded_rows_each(rows, rows->count, summarise_fold, &(Summing){map, rows, parts});
    FoldSums *sums = mem_alloc(rows->scored, sizeof *sums);
    for (size_t fold = 0; fold < size_min(rows->scored, rows->count); fold++) {
        sums[fold] = pair_up(map, parts, rows->count, fold);
    }
    for (size_t fold = 0; fold < rows->count; fold++) {
        summary_free(parts[fold]);
    }
    return sums;
}

FoldSums fold_sums_of(const FeatureMap *map, const FoldedRows *rows, size_t fold) {
    Summary *parts[] = {summarise(map, rows, fold, fold + 1), summarise(map, rows, 0, fold),
                        summarise(map, rows, fold + 1, rows->count)};
    FoldSums sums = pair_up(map, parts, COUNT_OF(parts), 0);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        summary_free(parts[i]);
    }
    return sums;
}

void fold_sums_free(FoldSums *sums, size_t count) {
    for (size_t i = 0; i < count; i++) {
        problem_free(&sums[i].train);
        problem_free(&sums[i].held);
    }
    free(sums);
}

/* The columns that a Ridge keeps: [0, head), and [tail, tail + size - head). */
typedef struct {
    size_t head;
    size_t tail;
    size_t size;
} Subset;

/* The first `count` kept entries of a row over all columns. */
static void pick(Subset subset, const double *row, size_t count, double *out) {
    size_t head = size_min(count, subset.head);
    memcpy(out, row, head * sizeof *out);
    memcpy(out + head, row + subset.tail, (count - head) * sizeof *out);
}

bool fold_fit(const FoldSums *sums, const Ridge *ridge, double *slopes) {
    const Problem *train = &sums->train;
    size_t targets = train->target_count;
    Subset subset = {sums->linear + size_min(ridge->dense, sums->columns.dense),
                     sums->linear + sums->columns.dense, 0};
    size_t n = subset.size = subset.head + size_min(ridge->sparse, sums->columns.sparse);
    double *matrix = mem_resize(NULL, (n + targets) * n, sizeof(double));
    double *solved = matrix + n * n;
    for (size_t i = 0; i < n; i++) {
        size_t column = i < subset.head ? i : subset.tail + i - subset.head;
        double *row = matrix + i * n;
        pick(subset, train->gram + column * train->columns, n, row);
        row[i] +=
            JITTER * (row[i] + 1) +
            (i < subset.head || ridge->sparse_lambda == 0 ? ridge->lambda : ridge->sparse_lambda);
    }
    for (size_t t = 0; t < targets; t++) {
        pick(subset, train->cross + t * train->columns, n, solved + t * n);
    }
    bool ok = LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'L', (int)n, (int)targets, matrix, (int)n,
                                 solved, (int)n) == 0;
    memset(slopes, 0, targets * train->columns * sizeof *slopes);
    for (size_t t = 0; t < targets; t++, slopes += train->columns, solved += n) {
        memcpy(slopes, solved, subset.head * sizeof *slopes);
        memcpy(slopes + subset.tail, solved + subset.head, (n - subset.head) * sizeof *slopes);
        ok = ok && all_finite(solved, n);
    }
    free(matrix);
    return ok;
}

/* The error about the held rows' own means, and that of their mean. */
static double held_error(const FoldSums *sums, size_t target, const double *slopes) {
    const Problem *held = &sums->held;
    const Problem *train = &sums->train;
    double miss = held->center[held->columns + target] - train->center[held->columns + target];
    for (size_t j = 0; j < held->columns; j++) {
        miss -= slopes[j] * (held->center[j] - train->center[j]);
    }
    return problem_squared_error(held, target, slopes) + held->weight * miss * miss;
}

void validate_ridge(const FoldSums *folds, size_t count, const Ridge *ridge, double *sums) {
    size_t targets = folds->train.target_count;
    memset(sums, 0, targets * sizeof *sums);
    for (const FoldSums *fold = folds; fold < folds + count; fold++) {
        size_t columns = fold->train.columns;
        double *slopes = mem_alloc(targets * columns, sizeof(double));
        bool ok = !ridge || fold_fit(fold, ridge, slopes);
        for (size_t t = 0; t < targets; t++) {
            sums[t] += ok ? held_error(fold, t, slopes + t * columns) : INFINITY;
        }
        free(slopes);
    }
}
