/* Rows as numbers, in their original units. */
#pragma once

#include "proto/base/wire.h"

#include <math.h>

enum { SERIES_MAX_NAME_BYTES = 63 };

typedef struct {
    char text[SERIES_MAX_NAME_BYTES + 1];
} SeriesName;

/* What is known of a row beside its numbers. */
typedef struct {
    double time_s;      /* its own, since 1970; that of its inputs in a forecast. NaN for none */
    uint64_t stand_ins; /* bit i % 64 is set where input i was held or filled */
    double staleness;   /* of the worst: 1 for a fill, else the share of `hold` that has passed */
} RowNote;

#define ROW_NOTE_NONE ((RowNote){.time_s = NAN})

typedef struct {
    size_t count;
    size_t capacity;
    size_t input_count;
    size_t target_count;
    double *inputs;     /* count x input_count, row-major; a category is its index in `levels` */
    double *targets;    /* count x target_count, row-major */
    SeriesName *series; /* one for each row, or NULL while no row has any */
    RowNote *notes;     /* likewise */
} RowBlock;

RowBlock block_new(size_t input_count, size_t target_count);
/* Adds `count` rows for the caller to fill, and returns the index of the first. */
size_t block_extend(RowBlock *block, size_t count);
void block_append(RowBlock *block, const RowBlock *rows);
/* Rows [first, first + count), borrowed: neither grow nor free the view. */
RowBlock block_view(const RowBlock *block, size_t first, size_t count);
void block_free(RowBlock *block);

void block_encode(const RowBlock *block, Buffer *out);
/* Fills an empty block of the same shape. A number that is not finite fails the reader. */
void block_decode(RowBlock *block, WireReader *reader);
/* The same, but any number will do. */
void block_decode_partial(RowBlock *block, WireReader *reader);
bool block_is_finite(const RowBlock *block);

/* The notes, which block_encode() leaves out. The block must have its rows when they are decoded.
 */
void block_encode_notes(const RowBlock *block, Buffer *out);
void block_decode_notes(RowBlock *block, WireReader *reader);

/* A name longer than SERIES_MAX_NAME_BYTES is cut. */
void block_set_series(RowBlock *block, size_t row, Slice name);

/* The device that the row came from; "" when it names none. */
static inline const char *block_series(const RowBlock *block, size_t row) {
    return block->series ? block->series[row].text : "";
}

void block_set_note(RowBlock *block, size_t row, RowNote note);

static inline RowNote block_note(const RowBlock *block, size_t row) {
    return block->notes ? block->notes[row] : ROW_NOTE_NONE;
}
