#include "proto/features/mapped_rows.h"

#include "proto/base/memory.h"

#include <stdlib.h>

/* Few enough that their features are still in the cache when each is used. */
enum { CHUNK_ROWS = 96 };

static void make_room(MappedRows *mapped) {
    size_t rows = size_min(mapped->rows->count, CHUNK_ROWS);
    mapped->width = features_width(mapped->map);
    mapped->dimension = spec_dimension(features_spec(mapped->map));
    mapped->columns = features_columns(mapped->map);
    mapped->design = mem_alloc(rows * mapped->width, sizeof(double));
    mapped->scaled = mem_resize(NULL, rows * mapped->dimension + 1, sizeof(double));
    mapped->active = mem_resize(NULL, rows * mapped->columns.active + 1, sizeof(uint32_t));
}

static void clear_active(MappedRows *mapped) {
    const uint32_t *active = mapped->active;
    for (size_t end = 1; end <= mapped->count; end++) {
        double *sparse = mapped->design + end * mapped->width - mapped->columns.sparse;
        for (size_t i = 0; i < mapped->columns.active; i++) {
            sparse[*active++] = 0;
        }
    }
}

static void map_from(MappedRows *mapped, size_t row) {
    if (!mapped->design) {
        make_room(mapped);
    }
    clear_active(mapped);
    mapped->first = row;
    mapped->count = size_min(mapped->rows->count - row, CHUNK_ROWS);
    RowBlock chunk = block_view(mapped->rows, row, mapped->count);
    features_scale_inputs(features_spec(mapped->map), &chunk, mapped->scaled);
    features_map_scaled(mapped->map, mapped->scaled, chunk.count, mapped->design, mapped->active);
}

MappedRow mapped_rows_at(MappedRows *mapped, size_t row) {
    if (row - mapped->first >= mapped->count) {
        map_from(mapped, row);
    }
    row -= mapped->first;
    return (MappedRow){mapped->design + row * mapped->width,
                       mapped->scaled + row * mapped->dimension,
                       mapped->active + row * mapped->columns.active};
}

void mapped_rows_free(MappedRows *mapped) {
    free(mapped->design);
    free(mapped->scaled);
    free(mapped->active);
}
