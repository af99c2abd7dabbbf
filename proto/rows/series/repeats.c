/* Tells whether a record has been taken before: the same series, time and values.
 *
 * Where nothing else keeps devices apart, a column that the model does not read may. So two records
 * with the same other columns are the same only if they agree in those too. Records with different
 * ones came in different ways, and those say nothing. The first record with some values is
 * remembered by them, with its other columns as the tag; further ones are remembered by both. */
#include "proto/rows/reader_state.h"

#include "proto/base/memory.h"

#include <stdlib.h>

static const uint32_t TAG_UNUSED = 1;
static const uint32_t TAG_NAMES = 0x1FFE; /* the other bits are those of the cells */

static uint64_t hash_pair(uint64_t first, uint64_t second) {
    uint64_t both[] = {first, second};
    return wire_hash((Slice){(const char *)both, sizeof both});
}

static uint64_t bits_of(double value) {
    double plain = isnan(value) ? NAN : value + 0.0; /* one NaN, and no -0 */
    uint64_t bits;
    memcpy(&bits, &plain, sizeof bits);
    return bits;
}

void repeats_prepare(RowReader *reader) {
    const ModelSpec *spec = reader->spec;
    Repeats *repeats = &reader->repeats;
    repeats->words = mem_alloc(reader->channel_count + 2, sizeof *repeats->words);
    repeats->heeds_others = !spec_has_series(spec) && spec->join_max_age_s == 0 &&
                            spec->time.step_s == 0 && reader->options.mode != READ_PREDICT;
}

void repeats_release(RowReader *reader) {
    free(reader->repeats.words);
    free(reader->repeats.names);
    seen_free(&reader->repeats.taken);
}

static void mark_read(RowReader *reader, size_t column, size_t cell_count) {
    size_t cell = column == NAME_NONE ? NAME_NONE : reader->binding.matches[column].cell;
    if (cell < cell_count) {
        reader->repeats.names[cell] = 0;
    }
}

static void find_others(RowReader *reader, const Record *record) {
    Repeats *repeats = &reader->repeats;
    repeats->names =
        mem_reserve(repeats->names, &repeats->capacity, record->count, sizeof *repeats->names);
    repeats->name_count =
        record->count - (isnan(record->time_s) ? 0 : 1); /* a timestamp comes last */
    memset(repeats->names, 1, repeats->name_count * sizeof *repeats->names);
    for (size_t i = 0; i < reader->channel_count; i++) {
        mark_read(reader, reader->channels[i].column, repeats->name_count);
    }
    for (size_t i = 0; i < reader->spec->time.column_count; i++) {
        mark_read(reader, reader->time_columns[i], repeats->name_count);
    }
    for (size_t i = 0; i < repeats->name_count; i++) {
        bool is_other = repeats->names[i] && record->names[i].size > 0;
        repeats->names[i] = is_other ? wire_hash(record->names[i]) : 0;
    }
    repeats->knows_names = true;
}

typedef struct {
    uint64_t names;
    uint64_t cells;
} Others;

/* Sums, so that the order of the columns does not matter. */
static Others hash_others(RowReader *reader, const Record *record) {
    const Repeats *repeats = &reader->repeats;
    if (!repeats->knows_names) {
        find_others(reader, record);
    }
    Others others = {0};
    if (record->scope.size > 0) {
        others = (Others){TAG_NAMES, wire_hash(record->scope)};
    }
    char decimal = records_dialect(reader->records)->decimal;
    for (size_t i = 0; i < size_min(repeats->name_count, record->count); i++) {
        if (repeats->names[i]) {
            double number = 0;
            const Slice *cell = &record->cells[i];
            bool is_number = record_read_cell(record, cell, decimal, &number) == CELL_NUMBER &&
                             fabs(number) < 0x1p53; /* or an id would lose its last digits */
            others.names += repeats->names[i];
            others.cells +=
                hash_pair(repeats->names[i], is_number ? bits_of(number) : wire_hash(*cell));
        }
    }
    return others;
}

/* 0 for a record that has none of the model's columns. */
static uint64_t hash_values(RowReader *reader) {
    uint64_t *words = reader->repeats.words;
    size_t count = 0;
    bool has_any = false;
    words[count++] = bits_of(round(reader->moment.time_s * 1e6));
    words[count++] = reader->series.size > 0 ? wire_hash(reader->series) : 0;
    for (size_t i = 0; i < reader->channel_count; i++) {
        if (reader->channels[i].spec->derive == DERIVE_NONE) {
            double value = reader->values[i];
            has_any |= value != VALUE_ABSENT;
            words[count++] = bits_of(value == VALUE_ABSENT ? VALUE_MISSING : value);
        }
    }
    return has_any ? wire_hash((Slice){(const char *)words, count * sizeof *words}) : 0;
}

static const uint32_t *find(const RowReader *reader, uint64_t key) {
    const uint32_t *tag = seen_find(&reader->repeats.taken, key);
    tag = tag ? tag : seen_find(&reader->history->taken, key);
    return tag || !reader->history->seen ? tag : seen_find(reader->history->seen, key);
}

Sighting repeats_find(RowReader *reader, const Record *record) {
    Repeats *repeats = &reader->repeats;
    bool can_repeat = reader->has_own_time && reader->options.mode != READ_PREDICT;
    repeats->key = can_repeat ? hash_values(reader) : 0;
    if (repeats->key == 0) {
        return SIGHTING_FIRST;
    }
    seen_expect(reader->history->seen, repeats->key);
    Others others = repeats->heeds_others ? hash_others(reader, record) : (Others){0};
    uint64_t whole_key = hash_pair(repeats->key, others.cells);
    repeats->tag =
        ((uint32_t)whole_key & ~(TAG_NAMES | TAG_UNUSED)) | ((uint32_t)others.names & TAG_NAMES);
    const uint32_t *tag = find(reader, repeats->key);
    uint32_t differing = tag ? (*tag ^ repeats->tag) & ~TAG_UNUSED : 0;
    if (differing && !(differing & TAG_NAMES)) {
        repeats->key = whole_key;
        tag = find(reader, whole_key);
    }
    return !tag ? SIGHTING_FIRST : *tag & TAG_UNUSED ? SIGHTING_UNUSED : SIGHTING_USED;
}

void repeats_add(RowReader *reader, bool is_used) {
    Repeats *repeats = &reader->repeats;
    if (repeats->key != 0) {
        seen_add(&repeats->taken, repeats->key, repeats->tag | (is_used ? 0 : TAG_UNUSED));
    }
}
