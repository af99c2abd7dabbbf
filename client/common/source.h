/* A file of rows in any format: plain, gzip, or "-" for standard input. Memory stays flat. Errors
 * start with the file's name. */
#pragma once

#include "client/common/cli.h"
#include "proto/shape/input.h"
#include "proto/shape/listener.h"

extern const Listener CONSOLE_LISTENER;
/* Such an input's state is its path, for free(). */
extern const InputKind FILE_INPUT;

/* --format, --columns, --separator, --decimal, --dates and --precision. */
extern const Option SOURCE_OPTIONS[];

/* The dialect that those options ask for. It borrows from `arguments`. */
bool source_dialect(const Arguments *arguments, Dialect *dialect, Error *error);

typedef struct Source Source;

/* `dialect` may be NULL. `spec` is borrowed, and may be NULL unless source_next_rows() is used;
 * NULL `options` mean READ_LEARN. */
Source *source_open(const char *path, const Dialect *dialect, const ModelSpec *spec,
                    const ReadOptions *options, Error *error);
/* A name that the header should hold, such as a target's. For a source with no `spec`. */
void source_expect(Source *source, const char *name);
void source_close(Source *source);

/* Three ways to read; keep to one. Each returns false at the end, with error->kind ERROR_NONE, or
 * on an error. What they yield is valid until the next call:
 *
 *     while (source_next_rows(source, &rows, error)) { ... }
 *     bool ok = error->kind == ERROR_NONE;
 */
bool source_next_piece(Source *source, size_t max_records, Piece *piece, Error *error);
bool source_next_record(Source *source, Record *record, Error *error);
/* At its end, a file is an error if it is empty, lacks a needed column, or has only rejected rows.
 */
bool source_next_rows(Source *source, const Rows **rows, Error *error);

/* How the last record's cells are spelled, for cell_read() and timestamp_read(). */
const Dialect *source_found_dialect(const Source *source);
/* How many records the last piece holds. */
size_t source_piece_records(const Source *source);
/* Of everything that source_next_rows() has read. */
const RowCounts *source_counts(const Source *source);
/* What messages call the file. */
const char *source_name(const char *path);
/* Notes on stderr what was skipped or rejected in a file, if anything was. */
void source_report(const char *path, const RowCounts *counts);
