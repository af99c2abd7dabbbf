#include "proto/shape/columns/look.h"

#include "proto/base/cell.h"
#include "proto/rows/series/name.h"

Look look_open(const Input *file, const InitOptions *options, const ModelSpec *draft,
               Error *error) {
    error->kind = ERROR_NONE;
    char *names = draft->long_table.name;
    NameList expected = names ? (NameList){&names, 1} : options->targets;
    return (Look){.file = file,
                  .series_spec = &options->series,
                  .pass = pass_open(file, &options->dialect, NULL, NULL, &expected, error),
                  .long_table = names ? long_table_new(draft) : NULL};
}

const Dialect *look_dialect(const Look *look) {
    return pass_dialect(look->pass);
}

static Slice series_of(const Look *look, const Record *record) {
    const SeriesSpec *series = look->series_spec;
    const Slice *cell = NULL;
    for (size_t i = 0; series->column && !cell && i < record->count; i++) {
        cell =
            cell_same_name(record->names[i], slice_of(series->column)) ? &record->cells[i] : NULL;
    }
    bool has_topic = series->topic_level > 0 && look_dialect(look)->format != FORMAT_LINE;
    return series_name(series, cell, has_topic ? record->scope : slice_of(""), false);
}

bool look_next(Look *look, Record *record, Error *error) {
    if (!pass_next_record(look->pass, record, error)) {
        return false;
    }
    look->series = series_of(look, record);
    look->written_names = record->names;
    if (look->long_table) {
        long_table_rename(look->long_table, record);
    }
    return true;
}

bool look_is_repeat(Look *look, const Record *record) {
    uint64_t key = 0;
    for (size_t i = 0; i < record->count; i++) {
        Slice number = {(const char *)(record->is_table ? &record->numbers[i] : NULL),
                        sizeof(double)};
        key = 31 * key +
              wire_hash(record->cells[i].size || !record->is_table ? record->cells[i] : number);
    }
    if (seen_find(&look->seen, key)) {
        return true;
    }
    seen_add(&look->seen, key, 0);
    return false;
}

bool look_close(Look *look, Error *error) {
    seen_free(&look->seen);
    long_table_free(look->long_table);
    pass_close(look->pass);
    return error->kind == ERROR_NONE;
}
