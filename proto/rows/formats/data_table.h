/* Rows that a program holds in memory, column by column. Numbers stay numbers, and only an absent
 * value is missing: a text such as NA is a category like any other. */
#pragma once

#include "proto/rows/fields.h"

/* Exactly one of `numbers` and `texts` is set. */
typedef struct {
    Slice name;
    const double *numbers;    /* NaN for a missing reading */
    const char *const *texts; /* NULL or empty for one */
} DataColumn;

struct DataTable {
    DataColumn *columns; /* at most ROWS_MAX_COLUMNS */
    size_t column_count;
    size_t row_count;
};

/* A piece with no rows yet. `spec` may be NULL in both. */
Piece data_table_start(const DataTable *table, DateOrder dates, const ModelSpec *spec);
/* Moves the piece on to as many rows as a reader should take at once. False at the end. */
bool data_table_next(Piece *piece, const ModelSpec *spec);

/* One row at a time. Starts as {0}. */
typedef struct {
    const DataTable *table;
    double *numbers; /* of the row; NaN where a cell holds no finite number */
    bool *unspelled; /* columns whose numbers need no text in their cells */
} DataRow;

/* Gives `header` a cell for each name, and `fields` as many. */
void data_row_start(DataRow *row, const DataTable *table, Fields *header, Fields *fields);
void data_row_read(DataRow *row, size_t index, Fields *fields);
void data_row_free(DataRow *row);
