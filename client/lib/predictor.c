/* predict, from a table to a table. */
#include "client/common/source.h"
#include "client/lib/call.h"
#include "client/lib/table.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/written_fields.h"

#include <stdlib.h>

/* One column of the answer. */
typedef struct {
    Buffer cells; /* doubles, or pointers into `text` */
    Buffer text;  /* each cell's, with a NUL after it */
} Cells;

struct MeshfitPredictor {
    Model *model;
    NameList keep;
    PredictOptions options;
    WrittenFields fields;
    RowReader *reader;
    RowHistory history;
    Rows rows;
    Cells *cells; /* these two have one for each field */
    MeshfitColumn *columns;
    MeshfitTable answer;
};

static MeshfitPredictor *predictor_new(const Model *model, const MeshfitQuery *query) {
    MeshfitPredictor *predictor = mem_alloc(1, sizeof *predictor);
    predictor->model = model_retain(model);
    NameList *keep = &predictor->keep;
    for (; query->keep && query->keep[keep->count]; keep->count++) {
        keep->items = mem_resize(keep->items, keep->count + 1, sizeof *keep->items);
        keep->items[keep->count] = mem_strdup(query->keep[keep->count]);
    }
    predictor->options = (PredictOptions){.format = PREDICTIONS_CSV,
                                          .level = query->level,
                                          .keep = keep->items,
                                          .keep_count = keep->count,
                                          .shows_trust = query->trust != 0};
    ReadOptions read = {
        .mode = READ_PREDICT, .keep = keep->items, .keep_count = keep->count, .skips_times = true};
    predictor->reader = reader_new(model->spec, &read);
    predictor->history.changed = spec_series_table(model->spec);
    predictor->fields = written_fields_new(model->spec, &predictor->options);
    size_t count = predictor->fields.count;
    predictor->cells = mem_alloc(count, sizeof *predictor->cells);
    predictor->columns = mem_alloc(count, sizeof *predictor->columns);
    predictor->answer = (MeshfitTable){predictor->columns, count, 0};
    return predictor;
}

MeshfitPredictor *meshfit_predictor_new(const MeshfitModel *model, const MeshfitQuery *query,
                                        MeshfitReport *report) {
    Call call;
    call_begin(&call);
    MeshfitQuery asked = query ? *query : (MeshfitQuery){0};
    bool ok = call_requires(&call, model, "model") &&
              model_check_level(model->model, asked.level, &call.error);
    return call_end(&call, ok ? predictor_new(model->model, &asked) : NULL, report);
}

void meshfit_predictor_free(MeshfitPredictor *predictor) {
    if (!predictor) {
        return;
    }
    for (size_t i = 0; i < predictor->fields.count; i++) {
        buffer_free(&predictor->cells[i].cells);
        buffer_free(&predictor->cells[i].text);
    }
    free(predictor->cells);
    free(predictor->columns);
    written_fields_free(&predictor->fields);
    rows_free(&predictor->rows);
    row_history_free(&predictor->history);
    reader_free(predictor->reader);
    name_list_free(&predictor->keep);
    model_release(predictor->model);
    free(predictor);
}

static void add_row(MeshfitPredictor *predictor, WrittenRow *row) {
    for (size_t i = 0; i < predictor->fields.count; i++) {
        const WrittenField *field = &predictor->fields.items[i];
        Cells *column = &predictor->cells[i];
        if (written_is_text(field)) {
            Slice text = written_text(field, row);
            buffer_append(&column->text, text.data, text.size);
            buffer_append(&column->text, "", 1);
        } else {
            double number = written_number(field, row);
            buffer_append(&column->cells, &number, sizeof number);
        }
    }
    predictor->answer.row_count++;
}

static bool answer_piece(MeshfitPredictor *predictor, const Piece *piece, RowCounts *counts,
                         Error *error) {
    const Model *model = predictor->model;
    Rows *rows = &predictor->rows;
    Predictions predictions;
    if (!reader_read(predictor->reader, piece, clock_now().wall_s, &predictor->history, rows,
                     error) ||
        !model_predict(model, &rows->questions, predictor->options.level, &predictions, error)) {
        return false;
    }
    row_counts_add(counts, &rows->counts);
    WrittenRow row = {.spec = model->spec,
                      .options = &predictor->options,
                      .rows = rows,
                      .predictions = &predictions};
    for (; row.index < rows->questions.count; row.index++) {
        add_row(predictor, &row);
    }
    predictions_free(&predictions);
    return true;
}

static bool answer_table(MeshfitPredictor *predictor, const DataTable *table, Error *error) {
    const ModelSpec *spec = predictor->model->spec;
    RowCounts counts = {0};
    bool ok = true;
    Piece piece = data_table_start(table, DATES_AUTO, spec);
    while (ok && data_table_next(&piece, spec)) {
        ok = answer_piece(predictor, &piece, &counts, error);
    }
    tell_counts(&CONSOLE_LISTENER, TABLE_NAME, &counts);
    row_counts_free(&counts);
    return ok || error_prefix(error, TABLE_NAME);
}

/* Only now has the memory stopped moving. */
static MeshfitColumn finish_column(const WrittenField *field, Cells *column) {
    Slice text = buffer_slice(&column->text);
    for (size_t at = 0; at < text.size; at += slice_of(text.data + at).size + 1) {
        const char *cell = text.data[at] ? text.data + at : NULL;
        buffer_append(&column->cells, (const void *)&cell, sizeof cell);
    }
    buffer_extend(&column->cells, 1); /* so that an empty column still shows its kind */
    const void *cells = column->cells.data;
    return written_is_text(field) ? (MeshfitColumn){.name = field->name, .texts = cells}
                                  : (MeshfitColumn){.name = field->name, .numbers = cells};
}

static bool predict(MeshfitPredictor *predictor, const DataTable *rows, Error *error) {
    size_t count = predictor->fields.count;
    if (rows->row_count > MESHFIT_MAX_CELLS / count) {
        return error_set(error, ERROR_TOO_LARGE,
                         "the answer would have over %d cells; predict fewer rows at a time",
                         MESHFIT_MAX_CELLS);
    }
    predictor->answer.row_count = 0;
    for (size_t i = 0; i < count; i++) {
        buffer_truncate(&predictor->cells[i].cells, 0);
        buffer_truncate(&predictor->cells[i].text, 0);
    }
    if (!answer_table(predictor, rows, error)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        predictor->columns[i] = finish_column(&predictor->fields.items[i], &predictor->cells[i]);
    }
    return true;
}

const MeshfitTable *meshfit_predict(MeshfitPredictor *predictor, const MeshfitTable *rows,
                                    MeshfitReport *report) {
    Call call;
    call_begin(&call);
    DataTable *table =
        call_requires(&call, predictor, "predictor") ? table_borrow(rows, &call.error) : NULL;
    bool ok = table && predict(predictor, table, &call.error);
    free(table);
    return call_end(&call, ok ? &predictor->answer : NULL, report);
}
