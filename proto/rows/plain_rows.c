/* Most models only pick numbers out of CSV, and most rows are clean. Those go straight into the
 * block. Any other row is left to the general reader, which gives the same result for these. */
#include "proto/rows/reader_state.h"

#include "proto/base/memory.h"

#include <string.h>

void plain_rows_plan(RowReader *reader) {
    const Slice *names = NULL;
    size_t cell_count = records_header(reader->records, &names);
    reader->has_plan = false;
    if (cell_count == 0 || reader->options.mode == READ_PREDICT || reader->needs_time ||
        reader->options.leave_out_count > 0 || reader->options.asks_all ||
        reader->options.asks_every || reader->options.wants_fates || reader->has_history ||
        spec_has_series(reader->spec)) {
        return;
    }
    reader->places = mem_resize(reader->places, cell_count, sizeof *reader->places);
    for (size_t i = 0; i < cell_count; i++) {
        reader->places[i] = CSV_UNWANTED;
    }
    for (size_t i = 0; i < reader->channel_count; i++) {
        const struct Match *match = &reader->binding.matches[reader->channels[i].column];
        if (reader->channels[i].spec->level_count > 0 ||
            reader->channels[i].spec->transform != TRANSFORM_NONE || match->cell == NAME_NONE ||
            match->twice || reader->places[match->cell] != CSV_UNWANTED) {
            return;
        }
        reader->places[match->cell] = (uint32_t)i;
    }
    reader->has_plan = true;
}

static bool has_sentinel(const RowReader *reader) {
    bool found = false;
    for (size_t s = 0; s < reader->sentinel_count; s++) {
        for (size_t i = 0; i < reader->channel_count; i++) {
            found |= reader->values[i] == reader->sentinels[s];
        }
    }
    return found;
}

static bool are_ordinary(const RowReader *reader) {
    for (size_t i = 0; i < reader->channel_count; i++) {
        const Channel *channel = &reader->channels[i];
        if (!(reader->values[i] >= channel->near_low && reader->values[i] <= channel->near_high)) {
            return false;
        }
    }
    return true;
}

static bool are_valid(const RowReader *reader) {
    for (size_t i = 0; i < reader->channel_count; i++) {
        const Channel *channel = &reader->channels[i];
        if (!(reader->values[i] >= channel->low && reader->values[i] <= channel->high)) {
            return false;
        }
    }
    return true;
}

void plain_rows_read(RowReader *reader, Rows *rows) {
    RowBlock *block = &rows->block;
    Record record;
    Record *timed = reader->spec->time.column_count > 0 ? &record : NULL;
    while (reader->has_plan &&
           records_peek_numbers(reader->records, reader->places, reader->values, timed) &&
           !has_sentinel(reader)) {
        bool is_far = !are_ordinary(reader);
        if (is_far && !are_valid(reader)) {
            return;
        }
        if (timed) {
            values_read_time(reader, timed);
            if (repeats_find(reader, timed) != SIGHTING_FIRST) {
                return;
            }
            repeats_add(reader, true);
        }
        if (is_far) {
            reader->record_number++;
            values_count_far(reader, reader->values);
        }
        records_take_peeked(reader->records);
        size_t row = block_extend(block, 1);
        memcpy(block->inputs + row * block->input_count, reader->values,
               block->input_count * sizeof(double));
        memcpy(block->targets + row * block->target_count, reader->values + block->input_count,
               block->target_count * sizeof(double));
        if (timed && reader->has_own_time) {
            block_set_note(block, row, (RowNote){.time_s = reader->moment.time_s});
        }
        rows->counts.accepted++;
    }
}
