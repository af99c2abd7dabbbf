#include "proto/rows/history.h"

#include "proto/base/memory.h"
#include "proto/base/wire.h"

#include <stdlib.h>
#include <string.h>

enum { HISTORY_VERSION = 1 };

static const ColumnSpec *column_at(const ModelSpec *spec, size_t index) {
    return index < spec->input_count ? &spec->inputs[index]
                                     : &spec->targets[index - spec->input_count];
}

static uint64_t hash_layout(const History *history) {
    Buffer bytes = {0};
    wire_put_u64(&bytes, history->capacity);
    wire_put_u64(&bytes, history->spec->input_count);
    wire_put_u8(&bytes, history->spec->join_max_age_s > 0);
    for (size_t i = 0; i < history->width; i++) {
        const ColumnSpec *column = column_at(history->spec, i);
        const char *source = column_spec_source(column);
        wire_put_text(&bytes, source ? source : DERIVE_NAMES[column->derive]);
        for (size_t level = 0; level < column->level_count; level++) {
            wire_put_text(&bytes, column->levels[level]);
        }
    }
    uint64_t hash = wire_hash(buffer_slice(&bytes));
    buffer_free(&bytes);
    return hash;
}

static void clear(History *history) {
    history->depth = 0;
    history->newest = history->capacity - 1;
    history->newest_time_s = 0;
    for (size_t i = 0; i < history->width; i++) {
        history->joined[i] = VALUE_ABSENT;
        history->joined_time_s[i] = 0;
    }
}

History history_new(const ModelSpec *spec) {
    History history = {.spec = spec,
                       .width = spec->input_count + spec->target_count,
                       .capacity = spec_max_lag(spec) + spec_max_ahead(spec) + 1};
    history.ring = mem_alloc(history.capacity * history.width, sizeof(double));
    history.joined = mem_alloc(history.width, sizeof(double));
    history.joined_time_s = mem_alloc(history.width, sizeof(double));
    history.layout_hash = spec_needs_history(spec) ? hash_layout(&history) : 0;
    clear(&history);
    return history;
}

void history_free(History *history) {
    free(history->ring);
    free(history->joined);
    free(history->joined_time_s);
}

static bool read_row(const History *history, WireReader *reader, double *values) {
    wire_get_doubles(reader, values, history->width);
    for (size_t i = 0; i < history->width; i++) {
        const ColumnSpec *column = column_at(history->spec, i);
        double last = (double)column->level_count - (column->unseen != UNSEEN_ZERO);
        if (column->level_count > 0 && isfinite(values[i]) && (values[i] < 0 || values[i] > last)) {
            return false;
        }
    }
    return true;
}

void history_load(History *history, Slice bytes) {
    clear(history);
    WireReader reader = {.rest = bytes};
    if (wire_get_u8(&reader) != HISTORY_VERSION || wire_get_u64(&reader) != history->layout_hash) {
        return;
    }
    history->newest_time_s = wire_get_f64(&reader);
    history->depth = wire_get_u32(&reader);
    bool ok = history->depth < history->capacity;
    for (size_t i = 0; ok && i < history->depth; i++) {
        history->newest = i;
        ok = read_row(history, &reader, history->ring + i * history->width);
    }
    if (history->spec->join_max_age_s > 0) {
        ok = ok && read_row(history, &reader, history->joined);
        wire_get_doubles(&reader, history->joined_time_s, history->width);
    }
    if (!ok || !wire_finished(&reader)) {
        clear(history);
    }
}

void history_save(const History *history, Buffer *out) {
    size_t depth = size_min(history->depth, history->capacity - 1);
    wire_put_u8(out, HISTORY_VERSION);
    wire_put_u64(out, history->layout_hash);
    wire_put_f64(out, history->newest_time_s);
    wire_put_u32(out, (uint32_t)depth);
    for (size_t back = depth; back-- > 0;) {
        wire_put_doubles(out, history_row(history, back), history->width);
    }
    if (history->spec->join_max_age_s > 0) {
        wire_put_doubles(out, history->joined, history->width);
        wire_put_doubles(out, history->joined_time_s, history->width);
    }
}

static double *next_row(History *history) {
    history->newest = history->newest + 1 == history->capacity ? 0 : history->newest + 1;
    history->depth = size_min(history->depth + 1, history->capacity);
    return history->ring + history->newest * history->width;
}

void history_push(History *history, const double *values, double time_s) {
    double step_s = history->spec->time.step_s;
    if (step_s > 0 && !(fabs(time_s - history->newest_time_s - step_s) < step_s / 2)) {
        history->depth = 0;
    }
    history->newest_time_s = time_s;
    memcpy(next_row(history), values, history->width * sizeof(double));
}

void history_push_unknown(History *history) {
    /* With a step, the next row's time tells whether a row was lost. In a join, a record is not a
     * row. */
    if (history->spec->time.step_s > 0 || history->spec->join_max_age_s > 0) {
        return;
    }
    double *row = next_row(history);
    for (size_t i = 0; i < history->width; i++) {
        row[i] = VALUE_MISSING;
    }
}

bool history_join(History *history, double *values, double time_s) {
    bool replaced_target = false;
    for (size_t i = 0; i < history->width; i++) {
        if (isfinite(values[i]) || values[i] == VALUE_UNSEEN) {
            replaced_target |= i >= history->spec->input_count && isfinite(history->joined[i]);
            history->joined[i] = values[i];
            history->joined_time_s[i] = time_s;
        }
        bool recent = fabs(time_s - history->joined_time_s[i]) <= history->spec->join_max_age_s;
        values[i] = recent ? history->joined[i] : VALUE_ABSENT;
    }
    return replaced_target;
}

void history_use_targets(History *history) {
    for (size_t i = history->spec->input_count; i < history->width; i++) {
        history->joined[i] = VALUE_ABSENT;
    }
}
