#include "proto/rows/formats/data_table.h"

#include "proto/base/json.h"
#include "proto/base/memory.h"
#include "proto/rows/formats/layout.h"

#include <math.h>
#include <stdlib.h>

/* Lags make few cells into many numbers, so this counts the numbers. */
enum { PIECE_VALUES = 1 << 16, MIN_PIECE_ROWS = 1024 };

Piece data_table_start(const DataTable *table, DateOrder dates, const ModelSpec *spec) {
    Piece piece = {.dialect = {.format = FORMAT_CSV, .decimal = '.', .dates = dates},
                   .first_line = 1,
                   .table = table,
                   .row_count = table->row_count};
    if (!spec || spec->time.column_count > 0) {
        layout_spelling(&piece);
    }
    piece.row_count = 0;
    return piece;
}

bool data_table_next(Piece *piece, const ModelSpec *spec) {
    piece->first_line += piece->row_count;
    piece->row_count = piece->table->row_count + 1 - (size_t)piece->first_line;
    if (spec && !spec->long_table.name) { /* whose rows are sorted by time, all at once */
        size_t rows = PIECE_VALUES / (spec->input_count + spec->target_count);
        piece->row_count = size_min(piece->row_count, size_max(rows, MIN_PIECE_ROWS));
    }
    return piece->row_count > 0;
}

void data_row_start(DataRow *row, const DataTable *table, Fields *header, Fields *fields) {
    data_row_free(row);
    *row = (DataRow){table, mem_alloc(table->column_count, sizeof(double)),
                     mem_alloc(table->column_count, sizeof(bool))};
    fields_clear(fields);
    for (size_t i = 0; i < table->column_count; i++) {
        fields_add(header, slice_of(""), table->columns[i].name);
        fields_add(fields, slice_of(""), slice_of(""));
    }
}

void data_row_read(DataRow *row, size_t index, Fields *fields) {
    fields_clear(fields);
    fields->count = row->table->column_count;
    for (size_t i = 0; i < fields->count; i++) {
        const DataColumn *column = &row->table->columns[i];
        double number = column->numbers ? column->numbers[index] : NAN;
        const char *text = column->numbers ? NULL : column->texts[index];
        if (isinf(number) || (!isnan(number) && !row->unspelled[i])) {
            text = number_text(number, fields_scratch(fields, NUMBER_TEXT_SIZE));
        }
        row->numbers[i] = isinf(number) ? NAN : number;
        fields->cells[i] = text ? slice_of(text) : (Slice){"", 0};
    }
}

void data_row_free(DataRow *row) {
    free(row->numbers);
    free(row->unspelled);
}
