/* Rows that can be read again and again: a file, a caller's table, or what an agent has kept. */
#pragma once

#include "proto/base/names.h"
#include "proto/rows/reader.h"
#include "proto/rows/records.h"

typedef struct Input Input;

/* Every `next` here returns false at the end, with error->kind ERROR_NONE, or on an error, which
 * starts with the input's name. What it yields is valid until the next call. */
typedef struct {
    /* A stream from the first piece on. The columns of `spec` and the names `expected`, each of
     * which may be NULL, tell a header from other lines. */
    void *(*open)(const Input *input, const Dialect *dialect, const ModelSpec *spec,
                  const NameList *expected, Error *error);
    /* `*arrival_s` is the time of rows that carry none. */
    bool (*next_piece)(void *stream, Piece *piece, double *arrival_s, Error *error);
    void (*close)(void *stream);
    void (*free)(Input *input);
} InputKind;

struct Input {
    const InputKind *kind;
    const char *name; /* for messages; borrowed */
    void *state;
    bool reads_once;           /* a pipe, which only pooled_model() takes */
    bool is_lenient;           /* a piece that cannot be read is passed over */
    const TimeSpan *leave_out; /* as in ReadOptions */
    size_t leave_out_count;
};

typedef struct {
    Input *items;
    size_t count;
} Inputs;

void inputs_free(Inputs *inputs);

/* One pass over an input, by records or by rows. */
typedef struct Pass Pass;

/* Rows need a `spec`. NULL `options` mean READ_LEARN. It borrows both. */
Pass *pass_open(const Input *input, const Dialect *dialect, const ModelSpec *spec,
                const ReadOptions *options, const NameList *expected, Error *error);
/* These two are false for a NULL pass, and leave the error of its opening. */
bool pass_next_record(Pass *pass, Record *record, Error *error);
/* At its end, an input is an error if it is empty, lacks a needed column, or has only rejected
 * rows, unless it is lenient. */
bool pass_next_rows(Pass *pass, const Rows **rows, Error *error);
/* How the last record's cells are spelled. */
const Dialect *pass_dialect(const Pass *pass);
/* Of all the rows so far. */
const RowCounts *pass_counts(const Pass *pass);
/* What the kind's open() returned. */
void *pass_stream(const Pass *pass);
/* `pass` may be NULL. */
void pass_close(Pass *pass);
