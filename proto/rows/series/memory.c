#include "proto/rows/series/memory.h"

#include "proto/base/memory.h"
#include "proto/base/wire.h"
#include "proto/base/zone.h"

#include <stdlib.h>
#include <string.h>

enum { WHOLE_ROWS_VERSION = 1, SHORT_FLAT_VERSION = 2, FLAT_VERSION = 3 };

static size_t row_span(const ModelSpec *spec) {
    return spec_max_lag(spec) + spec_max_ahead(spec) + 1;
}

static uint64_t hash_layout(const MemoryLayout *layout) {
    Buffer bytes = {0};
    wire_put_u64(&bytes, row_span(layout->spec));
    wire_put_u64(&bytes, layout->spec->input_count);
    wire_put_u8(&bytes, layout->spec->join_max_age_s > 0);
    for (size_t i = 0; i < layout->width; i++) {
        const ColumnSpec *column = layout->places[i].spec;
        const char *source = column_spec_source(column);
        wire_put_text(&bytes, source ? source : DERIVE_NAMES[column->derive]);
        for (size_t level = 0; level < column->level_count; level++) {
            wire_put_text(&bytes, column->levels[level]);
        }
        if (column->is_on_change) {
            wire_put_u64(&bytes, i);
        }
    }
    if (layout->spec->time.resample) {
        wire_put_f64(&bytes, layout->spec->time.step_s);
    }
    uint64_t hash = wire_hash(buffer_slice(&bytes));
    buffer_free(&bytes);
    return hash;
}

MemoryLayout memory_layout_new(const ModelSpec *spec) {
    MemoryLayout layout = {.spec = spec, .width = spec->input_count + spec->target_count};
    layout.places = mem_alloc(layout.width, sizeof *layout.places);
    size_t ahead = spec_max_ahead(spec);
    size_t count = 0;
    for (size_t i = 0; i < layout.width; i++) {
        MemoryPlace *place = &layout.places[i];
        place->spec =
            i < spec->input_count ? &spec->inputs[i] : &spec->targets[i - spec->input_count];
        place->ring = count;
        place->ring_size = place->spec->lag + ahead + 1;
        place->held = place->ring + place->ring_size;
        place->joined = place->held + (place->spec->hold ? 2 : 0);
        place->averaged =
            place->joined + (spec->join_max_age_s > 0 ? sizeof(JoinedReading) / sizeof(double) : 0);
        count = place->averaged + (spec->time.resample ? 2 : 0);
        layout.max_hold = size_max(layout.max_hold, place->spec->hold);
    }
    layout.step = count;
    count += spec->time.resample ? 2 : 0;
    layout.turns = count;
    count += spec->join_max_age_s > 0 ? sizeof(JoinTurns) / sizeof(double) : 0;
    layout.latest = count;
    count += 2;
    for (MemoryPlace *place = layout.places; place < layout.places + layout.width; place++) {
        place->use = count;
        place->settings =
            count + (spec->join_max_age_s > 0 ? sizeof(JoinedUse) / sizeof(double) : 0);
        count = place->settings +
                (place->spec->is_on_change ? SETTING_DEPTH * sizeof(Setting) / sizeof(double) : 0);
        layout.has_settings |= place->spec->is_on_change;
    }
    layout.bytes = sizeof(StreamMemory) + count * sizeof(double);
    layout.hash = spec_needs_history(spec) ? hash_layout(&layout) : 0;
    layout.stamp = layout.hash << 8 | FLAT_VERSION;
    return layout;
}

void memory_layout_free(MemoryLayout *layout) {
    free(layout->places);
}

static void clear(const MemoryLayout *layout, StreamMemory *memory) {
    memset(memory, 0, layout->bytes);
    memory->stamp = layout->stamp;
    for (size_t i = 0; layout->spec->join_max_age_s > 0 && i < layout->width; i++) {
        memory->values[layout->places[i].joined] = VALUE_ABSENT;
    }
    memory->values[layout->latest] = -INFINITY;
    memory->values[layout->latest + 1] = layout->spec->time.utc_offset_hours * HOUR_S;
    for (size_t i = 0; layout->has_settings && i < layout->width; i++) {
        for (size_t k = 0; layout->places[i].spec->is_on_change && k < SETTING_DEPTH; k++) {
            memory_setting(layout, memory, i)[k] = (Setting){VALUE_ABSENT, -INFINITY};
        }
    }
}

/* Returns the value, or the last reading if that is to stand in for it. */
static double hold(const MemoryPlace *place, StreamMemory *memory, double value) {
    double *last = &memory->values[place->held];
    double *rows_left = last + 1;
    if (isfinite(value) || value == VALUE_UNSEEN) {
        *rows_left = (double)place->spec->hold;
        return *last = value;
    }
    *rows_left = memory->depth > 0 ? *rows_left - 1 : -1;
    return *rows_left >= 0 ? *last : value;
}

/* NULL `values` are all missing. */
static void append_row(const MemoryLayout *layout, StreamMemory *memory, const double *values) {
    for (size_t i = 0; i < layout->width; i++) {
        const MemoryPlace *place = &layout->places[i];
        double value = values ? values[i] : VALUE_MISSING;
        memory->values[memory_place_at(place, memory->depth)] =
            place->spec->hold ? hold(place, memory, value) : value;
    }
    memory->depth++;
}

/* Format 1 has the last rows whole, oldest first. */
static bool load_whole_rows(const MemoryLayout *layout, StreamMemory *memory, Slice bytes) {
    WireReader reader = {.rest = bytes};
    if (wire_get_u8(&reader) != WHOLE_ROWS_VERSION || wire_get_u64(&reader) != layout->hash) {
        return false;
    }
    clear(layout, memory);
    memory->newest_time_s = wire_get_f64(&reader);
    double *row = mem_alloc(layout->width, sizeof *row);
    for (size_t left = wire_get_count(&reader, layout->width * sizeof *row); left > 0; left--) {
        wire_get_doubles(&reader, row, layout->width);
        append_row(layout, memory, row);
    }
    free(row);
    for (size_t part = 0; layout->spec->join_max_age_s > 0 && part < 2; part++) {
        for (size_t i = 0; i < layout->width; i++) {
            memory->values[layout->places[i].joined + part] = wire_get_f64(&reader);
        }
    }
    if (layout->spec->join_max_age_s > 0) {
        memory_turns(layout, memory)->unsteady_rows = 1; /* it does not hold their order */
    }
    return wire_finished(&reader);
}

static bool load_flat(const MemoryLayout *layout, StreamMemory *memory, Slice bytes) {
    if (bytes.size != layout->bytes) {
        return false;
    }
    memcpy(memory, bytes.data, bytes.size);
    return memory->stamp == layout->stamp;
}

/* Format 2 ends before `latest`. */
static bool load_short_flat(const MemoryLayout *layout, StreamMemory *memory, Slice bytes) {
    if (bytes.size != sizeof *memory + layout->latest * sizeof(double)) {
        return false;
    }
    clear(layout, memory);
    memcpy(memory, bytes.data, bytes.size);
    memory->stamp += FLAT_VERSION - SHORT_FLAT_VERSION;
    return memory->stamp == layout->stamp;
}

static bool is_level(const ColumnSpec *column, double value) {
    double last = (double)column->level_count - (column->unseen != UNSEEN_ZERO);
    return !isfinite(value) || (value >= 0 && value <= last);
}

/* A category is used as an index. */
static bool has_known_levels(const MemoryLayout *layout, const StreamMemory *memory) {
    bool known = true;
    for (size_t i = 0; i < layout->width; i++) {
        const MemoryPlace *place = &layout->places[i];
        const ColumnSpec *column = place->spec;
        if (column->level_count == 0) {
            continue;
        }
        for (size_t at = place->ring; at < place->held + (column->hold > 0); at++) {
            known &= is_level(column, memory->values[at]);
        }
        known &=
            layout->spec->join_max_age_s == 0 || is_level(column, memory->values[place->joined]);
        known &= !layout->spec->time.resample || is_level(column, memory->values[place->averaged]);
        for (size_t k = 0; column->is_on_change && k < SETTING_DEPTH; k++) {
            known &= is_level(column, memory->values[place->settings + 2 * k]);
        }
    }
    return known;
}

void stream_memory_load(const MemoryLayout *layout, StreamMemory *memory, Slice bytes) {
    if (!(load_flat(layout, memory, bytes) || load_short_flat(layout, memory, bytes) ||
          load_whole_rows(layout, memory, bytes)) ||
        !has_known_levels(layout, memory)) {
        clear(layout, memory);
    }
}

size_t stream_memory_missed(const MemoryLayout *layout, const StreamMemory *memory, double time_s) {
    double step_s = layout->spec->time.step_s;
    if (memory->depth == 0) {
        return SIZE_MAX;
    }
    double late_s = time_s - memory->newest_time_s - step_s;
    if (step_s == 0 || fabs(late_s) < step_s / 2) {
        return 0;
    }
    double missed = round(late_s / step_s);
    return missed >= 1 && missed <= (double)layout->max_hold ? (size_t)missed : SIZE_MAX;
}

bool stream_memory_has_seen(const MemoryLayout *layout, const StreamMemory *memory, double time_s) {
    double back_s = memory->newest_time_s - time_s;
    return back_s >= 0 && back_s < ((double)memory->depth - 0.5) * layout->spec->time.step_s;
}

void stream_memory_push(const MemoryLayout *layout, StreamMemory *memory, const double *values,
                        double time_s) {
    size_t missed = stream_memory_missed(layout, memory, time_s);
    if (missed == SIZE_MAX) {
        memory->depth = missed = 0;
    }
    for (; missed > 0; missed--) {
        append_row(layout, memory, NULL);
    }
    memory->newest_time_s = time_s;
    append_row(layout, memory, values);
}

void stream_memory_push_unknown(const MemoryLayout *layout, StreamMemory *memory) {
    /* With a step, the next row's time tells whether a row was lost. In a join, a record is not a
     * row. */
    if (layout->spec->time.step_s == 0 && layout->spec->join_max_age_s == 0) {
        append_row(layout, memory, NULL);
    }
}
