/* A few wild readings would otherwise decide every squared error, and so every choice. */
#include "proto/base/memory.h"
#include "proto/base/sort.h"
#include "proto/features/spec.h"
#include "proto/shape/tune/sample.h"

#include <math.h>
#include <stdlib.h>

/* A column's bulk is all but its outermost readings: on each side 1 in 200, and at least 2. A
 * reading is far off at 5 times the bulk's span from it. */
enum { OUTER_SHARE = 200, LEAST_OUTER = 2, FAR_SPANS = 5, LEAST_ROWS = 20 };

static void mark_far_off(const double *values, size_t stride, size_t count, double *sorted,
                         bool *is_far) {
    for (size_t i = 0; i < count; i++) {
        sorted[i] = values[i * stride];
    }
    sort_numbers(sorted, count);
    size_t outer = size_max(count / OUTER_SHARE, LEAST_OUTER);
    double low = sorted[outer];
    double high = sorted[count - 1 - outer];
    double reach = FAR_SPANS * (high - low);
    for (size_t i = 0; reach > 0 && i < count; i++) {
        is_far[i] |= values[i * stride] < low - reach || values[i * stride] > high + reach;
    }
}

static size_t class_of(const RowBlock *rows, size_t row, size_t class_count) {
    return class_count ? (size_t)rows->targets[row] : 0;
}

Sample sample_without_far_off(const Sample *sample, size_t class_count) {
    const RowBlock *rows = &sample->rows;
    bool *is_far = mem_alloc(rows->count, sizeof *is_far);
    double *sorted = mem_alloc(rows->count, sizeof(double));
    for (size_t i = 0; rows->count >= LEAST_ROWS && i < rows->input_count; i++) {
        mark_far_off(rows->inputs + i, rows->input_count, rows->count, sorted, is_far);
    }
    for (size_t i = 0; rows->count >= LEAST_ROWS && !class_count && i < rows->target_count; i++) {
        mark_far_off(rows->targets + i, rows->target_count, rows->count, sorted, is_far);
    }
    size_t far[SPEC_MAX_CLASSES] = {0};
    size_t all[SPEC_MAX_CLASSES] = {0};
    for (size_t i = 0; i < rows->count; i++) {
        far[class_of(rows, i, class_count)] += is_far[i];
        all[class_of(rows, i, class_count)]++;
    }
    Sample kept = {.stream_count = sample->stream_count,
                   .stream_rows =
                       mem_copy(sample->stream_rows, sample->stream_count, sizeof(uint64_t)),
                   .total_rows = sample->total_rows,
                   .rows = block_new(rows->input_count, rows->target_count),
                   .origins = mem_alloc(rows->count, sizeof(RowOrigin))};
    /* Where they are many, they are what the data, or their class, are like. */
    for (size_t i = 0; i < rows->count; i++) {
        size_t class = class_of(rows, i, class_count);
        if (!is_far[i] || 4 * far[class] > all[class]) {
            RowBlock row = block_view(rows, i, 1);
            kept.origins[kept.rows.count] = sample->origins[i];
            block_append(&kept.rows, &row);
        }
    }
    free(sorted);
    free(is_far);
    return kept;
}
