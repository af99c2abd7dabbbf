#include "client/run/deck.h"

#include "client/common/source.h"
#include "client/run/carry.h"
#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/base/scan.h"
#include "proto/rows/binding.h"
#include "proto/rows/series/name.h"

#include <stdlib.h>
#include <string.h>

enum { PIECE_NUMBERS = 1 << 15, PIECE_BYTES = 1 << 20, SHUFFLE_SEED = 1 };

/* Takes the text. */
static void pieces_add(Pieces *pieces, Piece piece, Buffer *text) {
    piece.text = (Slice){text->data, text->size};
    pieces->items = mem_resize(pieces->items, pieces->count + 1, sizeof piece);
    pieces->items[pieces->count++] = piece;
    *text = (Buffer){0};
}

void pieces_free(Pieces *pieces) {
    for (size_t i = 0; i < pieces->count; i++) {
        free((char *)pieces->items[i].text.data);
    }
    free(pieces->items);
}

/* What later records prove of the dialect holds for the earlier ones too. */
static void note_heading(Deck *deck, Piece heading) {
    Pieces *headings = &deck->headings;
    Piece *last = headings->count ? &headings->items[headings->count - 1] : NULL;
    if (last && last->text.size == heading.text.size &&
        (heading.text.size == 0 || slice_equal(last->text, heading.text))) {
        last->dialect = heading.dialect;
    } else {
        Buffer text = {0};
        buffer_append(&text, heading.text.data, heading.text.size);
        pieces_add(headings, heading, &text);
    }
}

typedef struct {
    const ModelSpec *spec;
    Records *records;
    Binding binding; /* of the series' column alone */
    Buffer cards;
    RowReader *reader;
    RowHistory history;
    RecentMap waits; /* by series: whether its last record is held for a join */
    Carry carry;
    RecentMap last_settings; /* by series, as in a Card */
} Reading;

static Slice series_of(Reading *reading, const Record *record) {
    const ModelSpec *spec = reading->spec;
    if (!spec_has_series(spec) || record->problem) {
        return slice_of("");
    }
    if (record->new_names) {
        binding_match(&reading->binding, record->names, record->count, record->scope);
    }
    const Slice *cell = spec->series.column ? binding_cell(&reading->binding, 0, record) : NULL;
    bool has_topic = records_dialect(reading->records)->format != FORMAT_LINE;
    return series_name(&spec->series, cell, has_topic ? record->scope : slice_of(""),
                       spec->join_max_age_s > 0);
}

/* A long table may list one name after another, and is read in the order of time. */
static bool sort_long_table(Reading *reading, const Piece *piece, Card *cards, size_t count,
                            Error *error) {
    Record record;
    bool ok = records_open(reading->records, piece, reading->spec, error);
    while (ok && records_next(reading->records, &record)) {
    }
    Card *written = mem_copy(cards, count, sizeof *cards);
    for (size_t turn = 0; ok && turn < count; turn++) {
        cards[turn] = written[records_position(reading->records, turn)];
    }
    free(written);
    return ok;
}

static void note_settings(Deck *deck, Reading *reading, const Record *record, Card *card) {
    Slice series = slice_of(names_at(&deck->series, card->series));
    size_t *last = recent_map_use(&reading->last_settings, series, 0, sizeof *last);
    size_t offset = deck->text.size;
    card->settings[0] = *last;
    if (carry_follow(&reading->carry, record, records_dialect(reading->records), card->series,
                     &deck->text)) {
        *last = offset + 1;
    }
    card->settings[1] = *last;
}

/* A repeat could reach another agent than its first, or the rows to test on. */
static bool note_fates(Deck *deck, Reading *reading, const Piece *piece, size_t first,
                       Error *error) {
    Rows rows = {0};
    bool ok = reader_read(reading->reader, piece, 0, &reading->history, &rows, error);
    bool has_settings = reading->carry.setting_count > 0;
    ok = ok && (!has_settings || records_open(reading->records, piece, reading->spec, error));
    size_t end = size_min(deck->count, first + rows.fates.size);
    deck->count = first;
    for (size_t i = first; ok && i < end; i++) {
        Fate fate = (Fate)rows.fates.data[i - first];
        Card card = deck->cards[i];
        Record record;
        if (has_settings && records_next(reading->records, &record) && fate != FATE_REPEAT) {
            note_settings(deck, reading, &record, &card);
        }
        if (fate != FATE_REPEAT) {
            Slice series = slice_of(names_at(&deck->series, card.series));
            bool *waits = recent_map_use(&reading->waits, series, 0, sizeof *waits);
            card.is_tied = reading->spec->time.resample ? fate == FATE_HELD : *waits;
            *waits = fate == FATE_HELD;
            deck->cards[deck->count++] = card;
        }
    }
    buffer_truncate(&reading->cards, deck->count * sizeof(Card));
    rows_free(&rows);
    return ok;
}

static bool read_piece(Deck *deck, Reading *reading, const Piece *piece, Error *error) {
    size_t first = deck->count;
    bool ok = records_open(reading->records, piece, reading->spec, error);
    for (Record record; ok && records_next_as_written(reading->records, &record); deck->count++) {
        if (record.new_names || deck->count == first) {
            note_heading(deck, records_heading(reading->records));
        }
        Card card = {.offset = deck->text.size,
                     .heading = deck->headings.count - 1,
                     .series = names_add(&deck->series, series_of(reading, &record))};
        buffer_append(&deck->text, record.text.data, record.text.size);
        buffer_append(&deck->text, "\n", record.text.data[record.text.size - 1] != '\n');
        card.size = deck->text.size - card.offset;
        buffer_append(&reading->cards, &card, sizeof card);
    }
    deck->cards = (Card *)reading->cards.data;
    return ok && records_finish(reading->records, error) &&
           (!reading->spec->long_table.name || deck->count == first ||
            sort_long_table(reading, piece, deck->cards + first, deck->count - first, error)) &&
           note_fates(deck, reading, piece, first, error);
}

bool deck_read(Deck *deck, const char *path, const Dialect *dialect, const ModelSpec *spec,
               Error *error) {
    Reading reading = {.spec = spec,
                       .records = records_new(),
                       .carry = carry_new(spec),
                       .reader = reader_new(spec, &(ReadOptions){.wants_fates = true})};
    if (spec->series.column) {
        binding_want(&reading.binding, spec->series.column);
    }
    Source *source = source_open(path, dialect, spec, NULL, error);
    bool ok = source != NULL;
    for (Piece piece; ok && source_next_piece(source, SIZE_MAX, &piece, error);) {
        ok = read_piece(deck, &reading, &piece, error);
    }
    source_close(source);
    reader_free(reading.reader);
    row_history_free(&reading.history);
    recent_map_free(&reading.waits);
    carry_free(&reading.carry);
    recent_map_free(&reading.last_settings);
    binding_free(&reading.binding);
    records_free(reading.records);
    return ok && error->kind == ERROR_NONE;
}

void deck_shuffle(Deck *deck, uint64_t stream) {
    Random random = random_new(SHUFFLE_SEED, stream);
    for (size_t left = deck->count; left > 1; left--) {
        Card *drawn = &deck->cards[random_below(&random, left)];
        Card last = deck->cards[left - 1];
        deck->cards[left - 1] = *drawn;
        *drawn = last;
    }
}

/* The piece that a hand is filling. */
typedef struct {
    Buffer text;
    size_t heading;
    size_t records;
} Draft;

static void close_draft(const Deck *deck, Draft *draft, Pieces *hand) {
    if (draft->records > 0) {
        Piece piece = {.dialect = deck->headings.items[draft->heading].dialect, .first_line = 1};
        pieces_add(hand, piece, &draft->text);
        draft->records = 0;
    }
}

static void deal_settings(const Deck *deck, const Card *card, Pieces *hand) {
    Slice rest = scan_after(buffer_slice(&deck->text), card->settings[0] - 1);
    Slice line = scan_line(&rest);
    Buffer text = {0};
    buffer_append(&text, line.data, line.size);
    Dialect dialect = {.format = FORMAT_JSON,
                       .dates = deck->headings.items[card->heading].dialect.dates};
    pieces_add(hand, (Piece){.dialect = dialect, .first_line = 1}, &text);
}

void deck_deal(const Deck *deck, const ModelSpec *spec, Pieces *hands, size_t hand_count) {
    size_t most = PIECE_NUMBERS / (spec->input_count + spec->target_count);
    Draft *drafts = mem_alloc(hand_count, sizeof *drafts);
    size_t *told = mem_alloc(hand_count * deck->series.count, sizeof *told);
    for (const Card *card = deck->cards; card < deck->cards + deck->count; card++) {
        Draft *draft = &drafts[card->hand];
        size_t *settings = &told[card->hand * deck->series.count + card->series];
        if (*settings != card->settings[0] && card->settings[0] > 0) {
            close_draft(deck, draft, &hands[card->hand]);
            deal_settings(deck, card, &hands[card->hand]);
        }
        *settings = card->settings[1];
        if (draft->heading != card->heading || draft->records > most ||
            draft->text.size > PIECE_BYTES) {
            close_draft(deck, draft, &hands[card->hand]);
        }
        if (draft->records++ == 0) {
            Slice header = deck->headings.items[card->heading].text;
            buffer_append(&draft->text, header.data, header.size);
            draft->heading = card->heading;
        }
        buffer_append(&draft->text, deck->text.data + card->offset, card->size);
    }
    for (size_t i = 0; i < hand_count; i++) {
        close_draft(deck, &drafts[i], &hands[i]);
    }
    free(told);
    free(drafts);
}

void deck_free(Deck *deck) {
    free(deck->cards);
    buffer_free(&deck->text);
    pieces_free(&deck->headings);
    names_free(&deck->series);
}
