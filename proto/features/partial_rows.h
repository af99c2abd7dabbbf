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
/* Goes through complete and partial rows in the order in which they came. */
typedef struct {
    const RowBlock *complete;
    const PartialRows *partial; /* may be NULL */
    size_t complete_done;
    size_t partial_done;
} RowTurns;

/* Borrows the next row. False at the end. */
bool row_turns_next(RowTurns *turns, RowBlock *row, bool *is_partial);

/* Leaves it empty, with its shape. */
void partial_rows_free(PartialRows *partial);
