#include "proto/fit/shuffle.h"

#include "proto/base/random.h"

static void swap_rows(double *values, size_t columns, size_t a, size_t b) {
    for (size_t i = 0; i < columns; i++) {
        double kept = values[a * columns + i];
        values[a * columns + i] = values[b * columns + i];
        values[b * columns + i] = kept;
    }
}

/* Fisher and Yates. */
void shuffle_rows(RowBlock *rows, uint64_t stream) {
    Random random = random_new(0, stream);
    for (size_t left = rows->count; left > 1; left--) {
        size_t pick = random_below(&random, left);
        swap_rows(rows->inputs, rows->input_count, pick, left - 1);
        swap_rows(rows->targets, rows->target_count, pick, left - 1);
        if (rows->series) {
            SeriesName kept = rows->series[pick];
            rows->series[pick] = rows->series[left - 1];
            rows->series[left - 1] = kept;
        }
    }
}
