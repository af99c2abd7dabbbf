#include "proto/shape/input.h"

#include "proto/base/memory.h"

#include <stdlib.h>

struct Pass {
    InputKind kind;
    char *name;
    bool is_lenient;
    void *stream;
    bool gave_piece;
    Records *records;
    bool records_open;
    RowReader *reader;
    ReadMode mode;
    RowHistory history;
    Rows rows;
    RowCounts counts;
};

void inputs_free(Inputs *inputs) {
    for (size_t i = 0; i < inputs->count; i++) {
        inputs->items[i].kind->free(&inputs->items[i]);
    }
    free(inputs->items);
    *inputs = (Inputs){0};
}

Pass *pass_open(const Input *input, const Dialect *dialect, const ModelSpec *spec,
                const ReadOptions *options, const NameList *expected, Error *error) {
    void *stream = input->kind->open(input, dialect, spec, expected, error);
    if (!stream) {
        return NULL;
    }
    Pass *pass = mem_alloc(1, sizeof *pass);
    pass->kind = *input->kind;
    pass->name = mem_strdup(input->name);
    pass->is_lenient = input->is_lenient;
    pass->stream = stream;
    pass->records = records_new();
    ReadOptions own = options ? *options : (ReadOptions){.mode = READ_LEARN};
    own.leave_out = input->leave_out;
    own.leave_out_count = input->leave_out_count;
    pass->reader = spec ? reader_new(spec, &own) : NULL;
    pass->history.changed = spec ? spec_series_table(spec) : (RecentMap){0};
    pass->mode = own.mode;
    return pass;
}

void pass_close(Pass *pass) {
    if (pass) {
        pass->kind.close(pass->stream);
        records_free(pass->records);
        reader_free(pass->reader);
        row_history_free(&pass->history);
        rows_free(&pass->rows);
        row_counts_free(&pass->counts);
        free(pass->name);
        free(pass);
    }
}

static bool next_piece(Pass *pass, Piece *piece, double *arrival_s, Error *error) {
    error->kind = ERROR_NONE;
    bool found = pass->kind.next_piece(pass->stream, piece, arrival_s, error);
    pass->gave_piece |= found;
    return found;
}

bool pass_next_record(Pass *pass, Record *record, Error *error) {
    if (!pass) {
        return false;
    }
    error->kind = ERROR_NONE;
    while (!pass->records_open || !records_next(pass->records, record)) {
        Piece piece;
        double arrival_s = 0;
        pass->records_open = false;
        if (!next_piece(pass, &piece, &arrival_s, error)) {
            return false;
        }
        pass->records_open = records_open(pass->records, &piece, NULL, error);
        if (!pass->records_open && !pass->is_lenient) {
            return error_prefix(error, "%s", pass->name);
        }
    }
    return true;
}

static bool check_whole_input(const Pass *pass, Error *error) {
    if (!pass->gave_piece) {
        return error_set(error, ERROR_MALFORMED, "is empty");
    }
    return row_counts_check(&pass->counts, error) &&
           (pass->mode == READ_BOTH || row_counts_check_columns(&pass->counts, error));
}

bool pass_next_rows(Pass *pass, const Rows **rows, Error *error) {
    if (!pass) {
        return false;
    }
    Piece piece;
    for (double arrival_s = 0; next_piece(pass, &piece, &arrival_s, error);) {
        if (reader_read(pass->reader, &piece, arrival_s, &pass->history, &pass->rows, error)) {
            row_counts_add(&pass->counts, &pass->rows.counts);
            *rows = &pass->rows;
            return true;
        }
        if (!pass->is_lenient) {
            return error_prefix(error, "%s", pass->name);
        }
    }
    if (error->kind == ERROR_NONE && !pass->is_lenient && !check_whole_input(pass, error)) {
        error_format_prefix(error, "%s", pass->name);
    }
    return false;
}

const Dialect *pass_dialect(const Pass *pass) {
    return records_dialect(pass->records);
}

const RowCounts *pass_counts(const Pass *pass) {
    return &pass->counts;
}

void *pass_stream(const Pass *pass) {
    return pass->stream;
}
