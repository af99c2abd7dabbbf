/* Rows that can be read again and again: a file, a caller's table, or what an agent has kept. */
#pragma once

#include "proto/base/names.h"
#include "proto/rows/reader.h"
#include "proto/rows/records.h"

typedef struct Input Input;

/* One pass over an input, by records or by rows. Each `next` returns false at the end, with
 * error->kind ERROR_NONE, or on an error. What it yields is valid until the next call. */
typedef struct {
    /* With a `spec`, for rows. Without one, for records, whose header should hold `expected`. */
    void *(*open)(const Input *input, const Dialect *dialect, const ModelSpec *spec,
                  const NameList *expected, Error *error);
    bool (*next_record)(void *pass, Record *record, Error *error);
    /* How the last record's cells are spelled. */
    const Dialect *(*dialect)(const void *pass);
    bool (*next_rows)(void *pass, const Rows **rows, Error *error);
    /* `pass` may be NULL. False if it or its opening failed. */
    bool (*close)(const Input *input, void *pass, Error *error);
    void (*free)(Input *input);
} InputKind;

struct Input {
    const InputKind *kind;
    const char *name; /* for messages; borrowed */
    void *state;
};

typedef struct {
    Input *items;
    size_t count;
} Inputs;

void inputs_free(Inputs *inputs);
