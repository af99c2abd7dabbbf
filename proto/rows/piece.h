/* A piece is text that can be read on its own, on any thread: whole records, with how they are
 * spelled. An HTTP body or an MQTT message is one; a Splitter cuts a stream into them. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/features/spec.h"

#include <stdint.h>

enum {
    ROWS_MAX_RECORD_BYTES = 1 << 20,
    ROWS_MAX_COLUMNS = 16384,
    ROWS_MAX_VALUES = 1 << 25, /* from one piece: with lags, little text makes many numbers */
    ROWS_MAX_ENCODING = 31,    /* the length of its name */
    ROWS_MAX_DEPTH = 32,       /* of nested JSON */
};

typedef enum {
    FORMAT_AUTO,
    FORMAT_CSV,
    FORMAT_JSON, /* objects, one a line or in an array */
    FORMAT_LINE, /* InfluxDB line protocol */
    FORMAT_VALUE /* one reading a line, whose column is named by the piece's topic */
} RowFormat;

/* Of line-protocol timestamps. */
typedef enum {
    PRECISION_AUTO, /* by their size */
    PRECISION_S,
    PRECISION_MS,
    PRECISION_US,
    PRECISION_NS,
    PRECISION_MINUTES,
    PRECISION_HOURS,
} Precision;

/* {0} leaves everything to be found from the text. */
typedef struct {
    RowFormat format;
    char separator; /* ' ' stands for any run of blanks */
    char decimal;
    DateOrder dates;
    Precision precision;
    Slice columns; /* borrowed: comma-separated names, for CSV that has no header */
    char encoding[ROWS_MAX_ENCODING + 1]; /* as iconv calls it; empty for UTF-8 */
} Dialect;

typedef struct DataTable DataTable;

/* Borrows all its text. */
typedef struct {
    Slice text;
    Dialect dialect;
    /* 0 for text as its sender wrote it. A Splitter sets it to the stream's line of the first
     * record; CSV then starts with one header line, which does not count. */
    uint64_t first_line;
    Slice topic; /* of an MQTT message, or empty */
    /* The longest that it can have waited before it arrived; infinite if it was retained. */
    double delay_s;
    /* In place of `text`: `row_count` rows of a table, whose first is line 1. It is never stored.
     */
    const DataTable *table;
    size_t row_count;
} Piece;

/* Whether the piece is as a Splitter leaves it, with its layout settled. */
bool piece_is_cut(const Piece *piece);

/* The query parameters that describe a piece, ended by NULL: format, separator, decimal, dates,
 * precision, columns, encoding and line. */
extern const char *const PIECE_PARAMETERS[];

/* Sets one of them. `columns` goes on borrowing from `value`. */
bool piece_set_parameter(Piece *piece, const char *name, const char *value, Error *error);
/* Appends the value of one of them. False when it is at its default. */
bool piece_get_parameter(const Piece *piece, const char *name, Buffer *value);

/* Appends the stored form, which has a version. */
void piece_encode(const Piece *piece, Buffer *out);
/* `piece` borrows from `bytes`. */
bool piece_decode(Slice bytes, Piece *piece, Error *error);
