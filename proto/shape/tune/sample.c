#include "proto/shape/tune/sample.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NUMBERS = 1 << 21 };

Sample sample_new(size_t input_count, size_t target_count, size_t stream_count) {
    size_t columns = input_count + target_count;
    Sample sample = {
        .stream_count = stream_count,
        .stream_rows = mem_alloc(stream_count, sizeof(uint64_t)),
        .moments = mem_alloc(columns, sizeof(Moments)),
        .rows = block_new(input_count, target_count),
        .limit = size_min(SAMPLE_MAX_ROWS, MAX_NUMBERS / columns),
        .random = random_new(0, 0),
    };
    sample.origins = mem_alloc(sample.limit, sizeof *sample.origins);
    for (size_t i = 0; i < columns; i++) {
        sample.moments[i] = (Moments){.low = INFINITY, .high = -INFINITY};
    }
    for (size_t i = 0; i < SAMPLE_MAX_RUNS; i++) {
        sample.runs[i] = block_new(input_count, target_count);
    }
    return sample;
}

/* Welford's update, for the `count`th value of each column. */
static void update_moments(Moments *moments, const double *values, size_t columns, uint64_t count) {
    double share = 1 / (double)count;
    for (size_t i = 0; i < columns; i++) {
        Moments *column = &moments[i];
        double step = values[i] - column->mean;
        column->mean += step * share;
        column->squares += step * (values[i] - column->mean);
        column->low = values[i] < column->low ? values[i] : column->low;
        column->high = values[i] > column->high ? values[i] : column->high;
    }
}

static void copy_row(RowBlock *to, size_t at, const RowBlock *from, size_t row) {
    memcpy(to->inputs + at * to->input_count, from->inputs + row * to->input_count,
           to->input_count * sizeof(double));
    memcpy(to->targets + at * to->target_count, from->targets + row * to->target_count,
           to->target_count * sizeof(double));
    if (from->series || to->series) {
        block_set_series(to, at, slice_of(block_series(from, row)));
    }
}

/* A reservoir (Vitter's algorithm R). Taking every k-th row would beat with daily cycles. */
void sample_add(Sample *sample, size_t stream, const RowBlock *rows) {
    if (stream < SAMPLE_MAX_RUNS && rows->count) {
        RowBlock *run = &sample->runs[stream];
        RowBlock head = block_view(rows, 0, size_min(rows->count, SAMPLE_RUN_ROWS - run->count));
        block_append(run, &head);
    }
    for (size_t row = 0; row < rows->count; row++) {
        uint64_t seen = ++sample->total_rows;
        RowOrigin origin = {stream, sample->stream_rows[stream]++};
        update_moments(sample->moments, rows->inputs + row * rows->input_count, rows->input_count,
                       seen);
        update_moments(sample->moments + rows->input_count,
                       rows->targets + row * rows->target_count, rows->target_count, seen);
        size_t slot = seen <= sample->limit
                          ? block_extend(&sample->rows, 1)
                          : random_below(&sample->random, size_min(seen, SIZE_MAX));
        if (slot < sample->limit) {
            copy_row(&sample->rows, slot, rows, row);
            sample->origins[slot] = origin;
        }
    }
}

typedef struct {
    RowOrigin origin;
    size_t slot;
} Placed;

static int compare_placed(const void *left, const void *right) {
    RowOrigin a = ((const Placed *)left)->origin;
    RowOrigin b = ((const Placed *)right)->origin;
    if (a.stream != b.stream) {
        return a.stream < b.stream ? -1 : 1;
    }
    return (a.position > b.position) - (a.position < b.position);
}

void sample_finish(Sample *sample) {
    size_t count = sample->rows.count;
    Placed *order = mem_alloc(count, sizeof *order);
    for (size_t i = 0; i < count; i++) {
        order[i] = (Placed){sample->origins[i], i};
    }
    qsort(order, count, sizeof *order, compare_placed);
    RowBlock sorted = block_new(sample->rows.input_count, sample->rows.target_count);
    block_extend(&sorted, count);
    for (size_t i = 0; i < count; i++) {
        copy_row(&sorted, i, &sample->rows, order[i].slot);
        sample->origins[i] = order[i].origin;
    }
    block_free(&sample->rows);
    sample->rows = sorted;
    free(order);
}

Sample sample_select(const Sample *sample, const bool *is_kept) {
    const RowBlock *rows = &sample->rows;
    Sample kept = {.stream_count = sample->stream_count,
                   .stream_rows =
                       mem_copy(sample->stream_rows, sample->stream_count, sizeof(uint64_t)),
                   .total_rows = sample->total_rows,
                   .rows = block_new(rows->input_count, rows->target_count),
                   .origins = mem_alloc(rows->count, sizeof(RowOrigin))};
    for (size_t i = 0; i < rows->count; i++) {
        if (is_kept[i]) {
            RowBlock row = block_view(rows, i, 1);
            kept.origins[kept.rows.count] = sample->origins[i];
            block_append(&kept.rows, &row);
        }
    }
    return kept;
}

/* Multiples of the golden ratio spread evenly, and beat with no cycle. */
Sample sample_thin(const Sample *sample, size_t limit) {
    size_t count = sample->rows.count;
    bool *is_kept = mem_alloc(count, sizeof *is_kept);
    for (size_t i = 0; i < count; i++) {
        uint32_t place = (uint32_t)(i * UINT64_C(2654435769));
        is_kept[i] = ((uint64_t)place * count) >> 32 < limit;
    }
    Sample few = sample_select(sample, is_kept);
    free(is_kept);
    return few;
}

/* Were the rows independent and the model true, the penalty would not depend on their number; were
 * the extra rows mere repeats, it would grow in proportion. A stream lies between, so it grows with
 * the square root. Other sites' rows are no repeats, and add nothing. */
double sample_penalty_factor(const Sample *sample, double half_life_rows) {
    double all = (double)sample->total_rows;
    return sqrt((half_life_rows > 0 ? fmin(all, half_life_rows / M_LN2) : all) /
                (double)sample->rows.count);
}

double sample_value(const Sample *sample, size_t row, size_t column) {
    const RowBlock *rows = &sample->rows;
    return column < rows->input_count
               ? rows->inputs[row * rows->input_count + column]
               : rows->targets[row * rows->target_count + column - rows->input_count];
}

void sample_free(Sample *sample) {
    for (size_t i = 0; i < SAMPLE_MAX_RUNS; i++) {
        block_free(&sample->runs[i]);
    }
    block_free(&sample->rows);
    free(sample->origins);
    free(sample->moments);
    free(sample->stream_rows);
    *sample = (Sample){0};
}

Folds sample_folds(const Sample *sample, HoldOut hold_out, size_t count) {
    count = size_min(count, sample->rows.count);
    Folds folds = {.of_row = mem_alloc(sample->rows.count, 1), .count = count, .scored = count};
    for (size_t i = 0; i < sample->rows.count; i++) {
        uint64_t length = sample->stream_rows[sample->origins[i].stream];
        bool in_blocks = hold_out == HOLD_BLOCKS && length >= count;
        folds.of_row[i] =
            (uint8_t)(in_blocks ? sample->origins[i].position * count / length : i % count);
    }
    return folds;
}
