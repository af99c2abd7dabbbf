#include "proto/features/block.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

RowBlock block_new(size_t input_count, size_t target_count) {
    return (RowBlock){.input_count = input_count, .target_count = target_count};
}

size_t block_extend(RowBlock *block, size_t count) {
    size_t first = block->count;
    block->count += count;
    if (block->count > block->capacity) {
        size_t capacity = size_max(block->count, 2 * block->capacity);
        block->inputs = mem_resize(block->inputs, capacity * block->input_count, sizeof(double));
        block->targets = mem_resize(block->targets, capacity * block->target_count, sizeof(double));
        if (block->series) {
            block->series = mem_resize(block->series, capacity, sizeof(SeriesName));
        }
        if (block->notes) {
            block->notes = mem_resize(block->notes, capacity, sizeof(RowNote));
        }
        block->capacity = capacity;
    }
    if (block->series) {
        memset(block->series + first, 0, count * sizeof(SeriesName));
    }
    for (size_t i = first; block->notes && i < block->count; i++) {
        block->notes[i] = ROW_NOTE_NONE;
    }
    return first;
}

static RowNote *notes_from(RowBlock *block, size_t row) {
    if (!block->notes) {
        block->notes = mem_resize(NULL, size_max(block->capacity, block->count), sizeof(RowNote));
        for (size_t i = 0; i < block->count; i++) {
            block->notes[i] = ROW_NOTE_NONE;
        }
    }
    return block->notes + row;
}

void block_set_note(RowBlock *block, size_t row, RowNote note) {
    if (block->notes || note.stand_ins || !isnan(note.time_s)) {
        *notes_from(block, row) = note;
    }
}

static SeriesName *series_from(RowBlock *block, size_t row) {
    if (!block->series) {
        block->series = mem_alloc(block->capacity, sizeof(SeriesName));
    }
    return block->series + row;
}

void block_set_series(RowBlock *block, size_t row, Slice name) {
    if (name.size > 0 || block->series) {
        SeriesName *place = series_from(block, row);
        *place = (SeriesName){0};
        memcpy(place->text, name.data, size_min(name.size, SERIES_MAX_NAME_BYTES));
    }
}

void block_append(RowBlock *block, const RowBlock *rows) {
    if (rows->count == 0) {
        return;
    }
    RowBlock added = block_view(block, block_extend(block, rows->count), rows->count);
    memcpy(added.inputs, rows->inputs, rows->count * rows->input_count * sizeof(double));
    if (added.targets) {
        memcpy(added.targets, rows->targets, rows->count * rows->target_count * sizeof(double));
    }
    if (rows->series) {
        memcpy(series_from(block, block->count - rows->count), rows->series,
               rows->count * sizeof(SeriesName));
    }
    if (rows->notes) {
        memcpy(notes_from(block, block->count - rows->count), rows->notes,
               rows->count * sizeof(RowNote));
    }
}

RowBlock block_view(const RowBlock *block, size_t first, size_t count) {
    RowBlock view = block_new(block->input_count, block->target_count);
    if (count) {
        view.count = count;
        view.inputs = block->inputs + first * block->input_count;
        view.targets = block->targets ? block->targets + first * block->target_count : NULL;
        view.series = block->series ? block->series + first : NULL;
        view.notes = block->notes ? block->notes + first : NULL;
    }
    return view;
}

void block_free(RowBlock *block) {
    free(block->inputs);
    free(block->targets);
    free(block->series);
    free(block->notes);
    *block = block_new(block->input_count, block->target_count);
}

void block_encode(const RowBlock *block, Buffer *out) {
    wire_put_u32(out, (uint32_t)block->count);
    wire_put_doubles(out, block->inputs, block->count * block->input_count);
    wire_put_doubles(out, block->targets, block->count * block->target_count);
    wire_put_u8(out, block->series != NULL);
    for (size_t i = 0; block->series && i < block->count; i++) {
        wire_put_text(out, block_series(block, i));
    }
}

static bool are_finite(const double *values, size_t count) {
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        finite &= isfinite(values[i]) != 0;
    }
    return finite;
}

bool block_is_finite(const RowBlock *block) {
    return are_finite(block->inputs, block->count * block->input_count) &&
           are_finite(block->targets, block->count * block->target_count);
}

void block_decode(RowBlock *block, WireReader *reader) {
    block_decode_partial(block, reader);
    reader->failed |= !block_is_finite(block);
}

void block_decode_partial(RowBlock *block, WireReader *reader) {
    size_t row_bytes = (block->input_count + block->target_count) * sizeof(double);
    block_extend(block, wire_get_count(reader, row_bytes));
    wire_get_doubles(reader, block->inputs, block->count * block->input_count);
    wire_get_doubles(reader, block->targets, block->count * block->target_count);
    bool has_series = wire_get_u8(reader) != 0;
    for (size_t i = 0; has_series && i < block->count; i++) {
        block_set_series(block, i, wire_get_slice(reader));
    }
}

/* Each of the two parts is left out where no row has it. */
void block_encode_notes(const RowBlock *block, Buffer *out) {
    bool has_times = false;
    bool has_stand_ins = false;
    for (size_t i = 0; block->notes && i < block->count; i++) {
        has_times |= !isnan(block->notes[i].time_s);
        has_stand_ins |= block->notes[i].stand_ins != 0;
    }
    wire_put_u8(out, has_times);
    wire_put_u8(out, has_stand_ins);
    for (size_t i = 0; has_times && i < block->count; i++) {
        wire_put_f64(out, block->notes[i].time_s);
    }
    for (size_t i = 0; has_stand_ins && i < block->count; i++) {
        wire_put_u8(out, (uint8_t)ceil(block->notes[i].staleness * UINT8_MAX));
        if (block->notes[i].staleness > 0) {
            wire_put_u64(out, block->notes[i].stand_ins);
        }
    }
}

void block_decode_notes(RowBlock *block, WireReader *reader) {
    bool has_times = wire_get_u8(reader) != 0;
    bool has_stand_ins = wire_get_u8(reader) != 0;
    for (size_t i = 0; has_times && i < block->count; i++) {
        RowNote *note = notes_from(block, i);
        note->time_s = wire_get_f64(reader);
        reader->failed |= isinf(note->time_s) != 0;
    }
    for (size_t i = 0; has_stand_ins && i < block->count; i++) {
        RowNote *note = notes_from(block, i);
        note->staleness = wire_get_u8(reader) / (double)UINT8_MAX;
        note->stand_ins = note->staleness > 0 ? wire_get_u64(reader) : 0;
    }
}
