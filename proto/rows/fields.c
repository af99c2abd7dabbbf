#include "proto/rows/fields.h"

#include "proto/base/memory.h"

#include <stdlib.h>

const char FIELDS_TOO_MANY[] = "has more columns than the limit of 16384";
_Static_assert(ROWS_MAX_COLUMNS == 16384, "FIELDS_TOO_MANY names the limit");

void fields_clear(Fields *fields) {
    for (; fields->chunk_count > 1; fields->chunk_count--) {
        free(fields->chunks[fields->chunk_count - 2]);
        fields->chunks[fields->chunk_count - 2] = fields->chunks[fields->chunk_count - 1];
    }
    fields->count = 0;
    fields->chunk_used = 0;
}

void fields_free(Fields *fields) {
    fields_clear(fields);
    free(fields->chunks[0]);
    free(fields->names);
    free(fields->cells);
    free(fields->numbers);
    *fields = (Fields){0};
}

char *fields_scratch(Fields *fields, size_t size) {
    if (fields->chunk_count == 0 || fields->chunk_used + size > fields->chunk_size) {
        fields->chunk_size = size_max(size_max(size, 1024), 2 * fields->chunk_size);
        fields->chunks[fields->chunk_count++] = mem_resize(NULL, fields->chunk_size, 1);
        fields->chunk_used = 0;
    }
    fields->chunk_used += size;
    return fields->chunks[fields->chunk_count - 1] + fields->chunk_used - size;
}

bool fields_grow(Fields *fields) {
    if (fields->capacity >= ROWS_MAX_COLUMNS) {
        return false;
    }
    fields->capacity = size_max(32, 2 * fields->capacity);
    fields->names = mem_resize(fields->names, fields->capacity, sizeof(Slice));
    fields->cells = mem_resize(fields->cells, fields->capacity, sizeof(Slice));
    fields->numbers = mem_resize(fields->numbers, fields->capacity, sizeof(double));
    return true;
}

size_t fields_filled_width(const Fields *fields) {
    size_t width = fields->count;
    while (width > 0 && fields->cells[width - 1].size == 0) {
        width--;
    }
    return width;
}
