#include "proto/rows/time/record_time.h"

RecordTime record_time_new(const ModelSpec *spec) {
    RecordTime time = {.spec = &spec->time};
    for (size_t i = 0; i < spec->time.column_count; i++) {
        time.columns[i] = binding_want(&time.binding, spec->time.columns[i]);
    }
    binding_allow_prefixes(&time.binding, spec);
    return time;
}

void record_time_free(RecordTime *time) {
    binding_free(&time->binding);
}

const char *record_time_read(RecordTime *time, const Record *record, DateOrder order,
                             double *time_s) {
    size_t count = time->spec->column_count;
    binding_match(&time->binding, record->names, record->count, record->scope);
    for (size_t i = 0; i < count; i++) {
        const Slice *cell = binding_cell(&time->binding, time->columns[i], record);
        time->cells[i] = cell ? *cell : slice_of("");
    }
    const char *problem =
        count ? timestamp_read_moment(time->cells, count, time->spec, order, &time->moment)
              : "has no time";
    *time_s = problem ? *time_s : time->moment.time_s;
    return problem;
}
