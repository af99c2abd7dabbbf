/* The first stage of reading: a piece of any format, as records of named cells. */
#pragma once

#include "proto/base/cell.h"
#include "proto/rows/formats/csv_numbers.h"
#include "proto/rows/piece.h"

#include <math.h>

/* Valid until the next records_next(). Names and cells are unquoted and trimmed. */
typedef struct {
    uint64_t line;
    size_t item; /* its place in a JSON array, from 1; else 0 */
    size_t count;
    Slice text; /* as written, with the lines passed over before it; not of a long table's or a
                   table */
    const Slice *names; /* in CSV the same for every record, and possibly empty or repeated */
    const Slice *cells;
    const char *problem; /* why the record is malformed, and then it has no cells; else NULL */
    Slice scope;         /* the measurement in line protocol, or else the topic */
    double time_s;       /* the line-protocol timestamp; else NaN */
    uint64_t origin;     /* in a join: a hash of its measurement and tags, or of its topic */
    bool new_names;      /* `names` may differ from those of the record before */
    bool follows_gap;    /* a row of bare separators came before it */
    bool is_table;       /* it is a table's, whose text is as given */
    /* NULL, or each cell's number; NaN where its text has yet to be read. */
    const double *numbers;
} Record;

/* As cell_read(), for one of the record's own cells. */
static inline CellKind record_read_cell(const Record *record, const Slice *cell, char decimal,
                                        double *value) {
    *value = record->numbers ? record->numbers[cell - record->cells] : NAN;
    return isnan(*value) ? cell_read(*cell, decimal, value) : CELL_NUMBER;
}

/* Columns with no name at the start of a header are called so, with their number from 1. */
#define RECORDS_UNNAMED "unnamed_"

typedef struct Records Records;

Records *records_new(void);
void records_free(Records *records);

/* Starts on a piece, whose text must outlive the reading. `spec` may be NULL; it helps to find the
 * header of text that no Splitter has cut. */
bool records_open(Records *records, const Piece *piece, const ModelSpec *spec, Error *error);
/* The dialect in force, for reading cells. */
const Dialect *records_dialect(const Records *records);
/* A piece with no records, of the header and the dialect in force. It borrows the header. */
Piece records_heading(const Records *records);
/* The names of the first CSV header; none in other formats. */
size_t records_header(const Records *records, const Slice **names);
/* For a table, a flag for each name; else NULL. Set it where record_read_cell() is all that reads
 * the column, and its numbers come with empty cells. */
bool *records_unspelled(Records *records);
/* False at the end. Blank lines, comments and rows of bare separators are no records. Those
 * of a model's long table come renamed and in order of time. */
bool records_next(Records *records, Record *record);
bool records_next_as_written(Records *records, Record *record);
/* After the end: where in the piece the record stood that came as number `turn`, from 0. */
size_t records_position(const Records *records, size_t turn);
/* After the end: false if a record past its limit brought it early. */
bool records_finish(const Records *records, Error *error);

/* Reads the next CSV record as csv_read_numbers() does, with a place for each cell of the header
 * that the last record had. Unless it is then taken, records_next() still yields it. `record`
 * may be NULL; otherwise it gets the cells. */
bool records_peek_numbers(Records *records, const uint32_t *places, double *values, Record *record);
void records_take_peeked(Records *records);
