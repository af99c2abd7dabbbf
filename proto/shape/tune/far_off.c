/* A few wild readings would otherwise decide every squared error, and so every choice. */
#include "proto/base/memory.h"
#include "proto/base/sort.h"
#include "proto/shape/limits/extremes.h"
#include "proto/shape/tune/sample.h"

#include <math.h>
#include <stdlib.h>

/* A column's bulk is all but its outermost readings: on each side 1 in 200, and at least 2. A
 * reading is far off at 5 times the bulk's span from it. */
enum { OUTER_SHARE = 200, LEAST_OUTER = 2, FAR_SPANS = 5, LEAST_ROWS = 20 };

/* The bulk of a column stretches to the extremes that are data. */
static void mark_far_off(const ModelSpec *spec, const RowBlock *rows, size_t column, double *sorted,
                         bool *is_far) {
    for (size_t i = 0; i < rows->count; i++) {
        sorted[i] = extremes_cell(rows, i, column);
    }
    sort_numbers(sorted, rows->count);
    size_t outer = size_max(rows->count / OUTER_SHARE, LEAST_OUTER);
    double low = sorted[outer];
    double high = sorted[rows->count - 1 - outer];
    double reach = FAR_SPANS * (high - low);
    if (reach == 0) {
        return;
    }
    low =
        fmin(low, extremes_furthest_followed(spec, rows, rows, (FarEnd){column, -1, low - reach}));
    high =
        fmax(high, extremes_furthest_followed(spec, rows, rows, (FarEnd){column, 1, high + reach}));
    reach = FAR_SPANS * (high - low);
    for (size_t i = 0; i < rows->count; i++) {
        double value = extremes_cell(rows, i, column);
        is_far[i] |= value < low - reach || value > high + reach;
    }
}

Sample sample_without_far_off(const Sample *sample, const ModelSpec *spec) {
    const RowBlock *rows = &sample->rows;
    bool *is_far = mem_alloc(rows->count, sizeof *is_far);
    double *sorted = mem_alloc(rows->count, sizeof(double));
    for (size_t i = 0; rows->count >= LEAST_ROWS && i < rows->input_count + rows->target_count;
         i++) {
        const ColumnSpec *column =
            i < rows->input_count ? &spec->inputs[i] : &spec->targets[i - rows->input_count];
        if (!column->level_count) {
            mark_far_off(spec, rows, i, sorted, is_far);
        }
    }
    size_t far = 0;
    for (size_t i = 0; i < rows->count; i++) {
        far += is_far[i];
    }
    /* Where they are many, they are what the data are like. */
    bool *is_kept = mem_alloc(rows->count, sizeof *is_kept);
    for (size_t i = 0; i < rows->count; i++) {
        is_kept[i] = !is_far[i] || 4 * far > rows->count;
    }
    Sample kept = sample_select(sample, is_kept);
    free(is_kept);
    free(sorted);
    free(is_far);
    return kept;
}
