/* What a sender says about its rows: in a request's query, or on a feed's first line. */
#pragma once

#include "proto/model/writer.h"

enum { MAX_STREAM_NAME_BYTES = 256, MAX_KEEP_COLUMNS = 64 };

/* Borrows from the values that it was read from. Do not copy it. */
typedef struct {
    Piece piece;        /* with no text */
    const char *stream; /* NULL when none is named */
    const char *model;  /* likewise */
    bool ends_stream;
    bool predicts;
    PredictOptions predict;
    char *keep[MAX_KEEP_COLUMNS + 1]; /* ended by NULL */
    char *keep_text;
} RowOptions;

/* The option's value, or NULL. */
typedef const char *(*OptionLookup)(const void *source, const char *name);

/* Free `options` also after an error. */
bool row_options_read(OptionLookup lookup, const void *source, RowOptions *options, Error *error);
/* `value` is that of the option `personal`, or NULL. */
bool row_options_read_personal(const char *value, bool *skips_personal, Error *error);
bool row_options_exists(const char *name);
void row_options_free(RowOptions *options);
