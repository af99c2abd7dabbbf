/* Rows that cannot be learned, for the guard to watch among those that can. */
#pragma once

#include "proto/features/block.h"

typedef struct {
    RowBlock rows;  /* NaN where a reading lacks, and infinite where it is out of range */
    size_t *places; /* for each, how many complete rows came before it */
    size_t capacity;
} PartialRows;

/* Adds one row, which may have no targets. `partial->rows` has the model's shape. */
void partial_rows_add(PartialRows *partial, const RowBlock *row, size_t place);
/* Adds rows that follow `complete` complete ones. */
void partial_rows_append(PartialRows *partial, const PartialRows *more, size_t complete);
/* Leaves it empty, with its shape. */
void partial_rows_free(PartialRows *partial);
