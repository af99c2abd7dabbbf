/* The cells of one record, as each format's parser leaves them. They point into the record's text,
 * or into scratch space that lasts until fields_clear(). */
#pragma once

#include "proto/rows/piece.h"

enum { FIELDS_MAX_CHUNKS = 24 };

/* Starts as {0}. */
typedef struct {
    Slice *names;
    Slice *cells;
    double *numbers; /* set by csv_split() alone */
    size_t count;
    size_t capacity;
    char *chunks[FIELDS_MAX_CHUNKS]; /* each at least twice the one before; the last is in use */
    size_t chunk_count;
    size_t chunk_size;
    size_t chunk_used;
} Fields;

extern const char FIELDS_TOO_MANY[];

void fields_clear(Fields *fields);
void fields_free(Fields *fields);
/* Room that does not move when more is asked for. */
char *fields_scratch(Fields *fields, size_t size);
/* False at ROWS_MAX_COLUMNS. */
bool fields_grow(Fields *fields);
/* The cells up to the last that is not empty. */
size_t fields_filled_width(const Fields *fields);

static inline bool fields_add(Fields *fields, Slice name, Slice cell) {
    if (fields->count == fields->capacity && !fields_grow(fields)) {
        return false;
    }
    fields->names[fields->count] = name;
    fields->cells[fields->count++] = cell;
    return true;
}
