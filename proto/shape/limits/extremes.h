/* Tells a rare event from a glitch. An input's far-off values are data if a target is unusual in
 * the same rows, and a target's if some input is. */
#pragma once

#include "proto/features/block.h"
#include "proto/features/spec.h"

/* The values of one column that lie beyond a bound. Columns count the inputs, then the targets. */
typedef struct {
    size_t column;
    double sign; /* 1 for those above it, and -1 for those below */
    double bound;
} FarEnd;

static inline double extremes_cell(const RowBlock *rows, size_t row, size_t column) {
    return column < rows->input_count
               ? rows->inputs[row * rows->input_count + column]
               : rows->targets[row * rows->target_count + column - rows->input_count];
}

/* The furthest of those values among `outer` that is data, or NaN if none is. `usual` is a sample
 * of all rows. It may be the same block. */
double extremes_furthest_followed(const ModelSpec *spec, const RowBlock *usual,
                                  const RowBlock *outer, FarEnd end);
