/* Finds each record's series, and points the reader at that series' memory. */
#include "proto/rows/reader_state.h"

#include "proto/base/memory.h"
#include "proto/rows/series/name.h"

#include <stdlib.h>
#include <string.h>

void series_prepare(RowReader *reader) {
    const char *column = reader->spec->series.column;
    reader->series_column = column ? binding_want(&reader->binding, column) : NAME_NONE;
    reader->layout = memory_layout_new(reader->spec);
    reader->has_history = spec_needs_history(reader->spec);
    reader->touched = spec_series_table(reader->spec);
    reader->spare = mem_alloc(reader->layout.bytes, 1);
    stream_memory_load(&reader->layout, reader->spare, slice_of(""));
}

void series_release(RowReader *reader) {
    memory_layout_free(&reader->layout);
    recent_map_free(&reader->touched);
    free(reader->spare);
}

void series_begin(RowReader *reader, const RowHistory *history, Slice topic, double arrival_s) {
    static const RowHistory NONE;
    recent_map_free(&reader->touched);
    seen_clear(&reader->repeats.taken);
    reader->history = history ? history : &NONE;
    reader->topic = topic;
    reader->arrival_s = arrival_s > 0 ? (uint64_t)arrival_s : 0;
    reader->series = slice_of("");
    reader->memory = reader->has_history ? NULL : reader->spare;
}

static Slice name_of(const RowReader *reader, const Record *record) {
    const Slice *cell = reader->series_column == NAME_NONE
                            ? NULL
                            : binding_cell(&reader->binding, reader->series_column, record);
    bool is_scope_a_topic = records_dialect(reader->records)->format != FORMAT_LINE;
    return series_name(&reader->spec->series, cell,
                       is_scope_a_topic ? record->scope : reader->topic,
                       reader->spec->join_max_age_s > 0);
}

static StreamMemory *memory_of(RowReader *reader, Slice name) {
    StreamMemory *memory =
        recent_map_use(&reader->touched, name, reader->arrival_s, reader->layout.bytes);
    if (memory->stamp == 0) {
        stream_memory_load(&reader->layout, memory,
                           row_history_find(reader->history, name, reader->arrival_s));
    }
    return memory;
}

const char *series_select(RowReader *reader, const Record *record) {
    const char *problem = NULL;
    if (spec_has_series(reader->spec)) {
        reader->series = name_of(reader, record);
        problem = series_name_problem(reader->series);
        reader->memory = reader->spare;
        if (reader->has_history && !problem && reader->series.size > 0) {
            reader->memory = memory_of(reader, reader->series);
            return NULL;
        }
    }
    if (reader->has_history && !problem && (!reader->memory || reader->memory == reader->spare)) {
        reader->memory = memory_of(reader, reader->history->stream);
    }
    return problem;
}

void series_take_over(RowReader *reader) {
    const MemoryLayout *layout = &reader->layout;
    const Buffer *forerunner = &reader->history->forerunner;
    double time_s = reader->moment.time_s;
    size_t missed = forerunner->size ? stream_memory_missed(layout, reader->memory, time_s) : 0;
    if (missed > 0) {
        stream_memory_load(layout, reader->spare, buffer_slice(forerunner));
        if (stream_memory_missed(layout, reader->spare, time_s) < missed ||
            (reader->is_repeat && stream_memory_has_seen(layout, reader->spare, time_s))) {
            memcpy(reader->memory, reader->spare, layout->bytes);
        }
    }
}

bool series_is_ahead(const RowReader *reader) {
    if (reader->spec->join_max_age_s > 0 && !reader->spec->time.resample) {
        return join_is_ahead(reader);
    }
    return reader->moment.time_s > reader->memory->values[reader->layout.latest];
}
