#include "client/lib/table.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAME_BYTES = 1024 };

static bool check_column(const MeshfitColumn *column, size_t rows, size_t *bytes, Error *error) {
    size_t length = column->name ? strnlen(column->name, MAX_NAME_BYTES + 1) : 0;
    if (length == 0 || length > MAX_NAME_BYTES) {
        return error_set(error, ERROR_INVALID, "needs a name of 1 to %d bytes", MAX_NAME_BYTES);
    }
    if (rows > 0 && !column->numbers == !column->texts) {
        return error_set(error, ERROR_INVALID, "needs either numbers or texts");
    }
    for (size_t row = 0; column->texts && row < rows; row++) {
        *bytes += column->texts[row] ? strnlen(column->texts[row], MESHFIT_MAX_TEXT_BYTES + 1) : 0;
        if (*bytes > MESHFIT_MAX_TEXT_BYTES) {
            return error_set(error, ERROR_TOO_LARGE, "the table's texts come to over %d bytes",
                             MESHFIT_MAX_TEXT_BYTES);
        }
    }
    return true;
}

static bool check_table(const MeshfitTable *table, Error *error) {
    if (!table || !table->columns || table->column_count == 0) {
        return error_set(error, ERROR_INVALID, "the table has no columns");
    }
    if (table->column_count > ROWS_MAX_COLUMNS ||
        table->row_count > MESHFIT_MAX_CELLS / table->column_count) {
        return error_set(
            error, ERROR_TOO_LARGE,
            "the table has %zu rows of %zu columns; the most is %d columns and %d cells",
            table->row_count, table->column_count, ROWS_MAX_COLUMNS, MESHFIT_MAX_CELLS);
    }
    size_t bytes = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        if (!check_column(&table->columns[i], table->row_count, &bytes, error)) {
            return error_prefix(error, "columns[%zu]", i);
        }
    }
    return true;
}

/* One allocation holds the table, its columns and their names, which are spelled as in a header. */
DataTable *table_borrow(const MeshfitTable *table, Error *error) {
    if (!check_table(table, error)) {
        return NULL;
    }
    size_t count = table->column_count;
    size_t bytes = sizeof(DataTable) + count * sizeof(DataColumn);
    for (size_t i = 0; i < count; i++) {
        bytes += strlen(table->columns[i].name);
    }
    DataTable *data = mem_alloc(bytes, 1);
    *data = (DataTable){(DataColumn *)(data + 1), count, table->row_count};
    char *names = (char *)(data->columns + count);
    for (size_t i = 0; i < count; i++) {
        const MeshfitColumn *column = &table->columns[i];
        Slice name = {names, strlen(column->name)};
        for (const char *next = column->name; *next; next++) {
            *names++ = (char)(*next == '\n' ? ' ' : *next);
        }
        data->columns[i] = (DataColumn){cell_trim(name), column->numbers, column->texts};
    }
    return data;
}

typedef struct {
    const ModelSpec *spec;
    Piece piece; /* the last one */
} Stream;

static void *open_stream(const Input *input, const Dialect *dialect, const ModelSpec *spec,
                         const NameList *expected, Error *error) {
    (void)expected;
    (void)error;
    Stream stream = {spec, data_table_start(input->state, dialect->dates, spec)};
    return mem_copy(&stream, 1, sizeof stream);
}

static bool next_piece(void *state, Piece *piece, double *arrival_s, Error *error) {
    (void)error;
    Stream *stream = state;
    bool found = data_table_next(&stream->piece, stream->spec);
    *piece = stream->piece;
    *arrival_s = clock_now().wall_s;
    return found;
}

static void free_input(Input *input) {
    free(input->state);
}

Inputs table_inputs(const MeshfitTable *table, Error *error) {
    static const InputKind KIND = {open_stream, next_piece, free, free_input};
    Input input = {&KIND, TABLE_NAME, .state = table_borrow(table, error)};
    return input.state ? (Inputs){mem_copy(&input, 1, sizeof input), 1} : (Inputs){0};
}
