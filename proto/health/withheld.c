#include "proto/health/withheld.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { NOTE_BYTES = 33 };

static size_t row_limit(const RowBlock *rows) {
    size_t bytes = (rows->input_count + rows->target_count) * sizeof(double) + NOTE_BYTES;
    return WITHHELD_MAX_BYTES / (bytes + (rows->series ? sizeof(SeriesName) : 0));
}

static void move_row(Withheld *list, size_t from, size_t to) {
    RowBlock *rows = &list->rows;
    memmove(rows->inputs + to * rows->input_count, rows->inputs + from * rows->input_count,
            rows->input_count * sizeof(double));
    memmove(rows->targets + to * rows->target_count, rows->targets + from * rows->target_count,
            rows->target_count * sizeof(double));
    if (rows->series) {
        rows->series[to] = rows->series[from];
    }
    if (rows->notes) {
        rows->notes[to] = rows->notes[from];
    }
    list->notes[to] = list->notes[from];
}

void withheld_sift(Withheld *list, const char *series,
                   bool (*stays)(void *context, const RowBlock *row, WithheldNote *note),
                   void *context) {
    size_t kept = 0;
    list->withheld = 0;
    for (size_t i = 0; i < list->rows.count; i++) {
        RowBlock row = block_view(&list->rows, i, 1);
        if ((series && strcmp(block_series(&row, 0), series) != 0) ||
            stays(context, &row, &list->notes[i])) {
            list->withheld += list->notes[i].verdict != ROW_ADMITTED;
            move_row(list, i, kept++);
        }
    }
    list->rows.count = kept;
}

typedef struct {
    size_t admitted;
    size_t withheld;
} Surplus;

static bool is_spared(void *context, const RowBlock *row, WithheldNote *note) {
    (void)row;
    Surplus *surplus = context;
    size_t *left = note->verdict == ROW_ADMITTED ? &surplus->admitted : &surplus->withheld;
    bool stays = *left == 0;
    *left -= !stays;
    return stays;
}

void withheld_add(Withheld *list, const RowBlock *row, WithheldNote note) {
    RowBlock *rows = &list->rows;
    list->notes = mem_reserve(list->notes, &list->capacity, rows->count + 1, sizeof note);
    if (rows->count >= row_limit(rows)) {
        size_t wanted = rows->count / 8 + 1;
        size_t admitted = size_min(wanted, rows->count - list->withheld);
        withheld_sift(list, NULL, is_spared, &(Surplus){admitted, wanted - admitted});
    }
    list->notes[rows->count] = note;
    list->withheld += note.verdict != ROW_ADMITTED;
    block_append(rows, row);
}

Withheld withheld_copy_latest(const Withheld *list, size_t count) {
    const RowBlock *rows = &list->rows;
    Withheld copy = {.rows = block_new(rows->input_count, rows->target_count)};
    size_t first = rows->count;
    for (size_t left = size_min(count, list->withheld); left > 0;) {
        left -= list->notes[--first].verdict != ROW_ADMITTED;
    }
    for (size_t i = first; i < rows->count; i++) {
        RowBlock row = block_view(rows, i, 1);
        if (list->notes[i].verdict != ROW_ADMITTED) {
            withheld_add(&copy, &row, list->notes[i]);
        }
    }
    return copy;
}

void withheld_free(Withheld *list) {
    block_free(&list->rows);
    free(list->notes);
}

void withheld_encode(const Withheld *list, Buffer *out) {
    block_encode(&list->rows, out);
    block_encode_notes(&list->rows, out);
    for (size_t i = 0; i < list->rows.count; i++) {
        const WithheldNote *note = &list->notes[i];
        wire_put_u8(out, (uint8_t)note->verdict);
        wire_put_f64(out, note->wildness);
        wire_put_f64(out, note->arrival_s);
        wire_put_f64(out, note->change);
        wire_put_f64(out, note->place);
    }
}

/* Only rows that will never be learned may lack readings. */
static void take_note(Withheld *list, size_t index, WithheldNote note, WireReader *reader) {
    RowBlock row = block_view(&list->rows, index, 1);
    reader->failed |= note.verdict > ROW_BARRED || !isfinite(note.arrival_s) ||
                      (note.verdict != ROW_ADMITTED && !block_is_finite(&row));
    list->notes = mem_reserve(list->notes, &list->capacity, index + 1, sizeof note);
    list->notes[index] = note;
    list->withheld += note.verdict != ROW_ADMITTED;
}

void withheld_decode(Withheld *list, WireReader *reader) {
    block_decode_partial(&list->rows, reader);
    block_decode_notes(&list->rows, reader);
    for (size_t i = 0; i < list->rows.count; i++) {
        WithheldNote note = {.verdict = wire_get_u8(reader)};
        note.wildness = wire_get_f64(reader);
        note.arrival_s = wire_get_f64(reader);
        note.change = wire_get_f64(reader);
        note.place = wire_get_f64(reader);
        take_note(list, i, note, reader);
    }
}

void withheld_decode_format_1(Withheld *list, WireReader *reader) {
    block_decode(&list->rows, reader);
    for (size_t i = 0; i < list->rows.count; i++) {
        WithheldNote note = {.verdict = wire_get_u8(reader)};
        note.wildness = wire_get_u8(reader);
        note.arrival_s = wire_get_f64(reader);
        take_note(list, i, note, reader);
    }
}
