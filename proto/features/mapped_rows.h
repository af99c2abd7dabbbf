/* The features of a block's rows, for a caller that takes one row after another. They are made many
 * at a time, which costs a fraction of making each alone. */
#pragma once

#include "proto/features/features.h"

typedef struct {
    const double *features;
    /* Either may be NULL. */
    const double *scaled; /* its inputs */
    const uint32_t *active;
} MappedRow;

/* Starts with only `map` and `rows` set. */
typedef struct {
    const FeatureMap *map;
    const RowBlock *rows;
    size_t width;
    size_t dimension;
    FeatureColumns columns;
    size_t first; /* of the rows in `design` */
    size_t count;
    double *design;
    double *scaled;
    uint32_t *active;
} MappedRows;

/* Valid until the next call. */
MappedRow mapped_rows_at(MappedRows *mapped, size_t row);
void mapped_rows_free(MappedRows *mapped);
