/* A file's records as they were written, to be dealt out to agents. */
#pragma once

#include "proto/base/names.h"
#include "proto/rows/piece.h"

/* Pieces that own their text. Starts as {0}. */
typedef struct {
    Piece *items;
    size_t count;
} Pieces;

void pieces_free(Pieces *pieces);

typedef struct {
    size_t offset; /* of its text */
    size_t size;
    size_t heading;
    size_t series;      /* its number among the deck's */
    size_t settings[2]; /* of its series, before and after it: their offset in `text`, plus 1 */
    bool is_tied;       /* to the one before it in its series, as part of one row */
    size_t hand;        /* for the dealer to set */
} Card;

typedef struct {
    Card *cards; /* one for each record but repeats, in the order that a reader takes them */
    size_t count;
    Buffer text;
    Pieces headings; /* a header, if the format has one, and the dialect under it */
    NameIndex series;
} Deck;

/* `deck` starts as {0}. Free it also after an error. */
bool deck_read(Deck *deck, const char *path, const Dialect *dialect, const ModelSpec *spec,
               Error *error);
void deck_shuffle(Deck *deck, uint64_t stream);
/* Appends each record to the hand that its card names, in pieces of a size that suits a request. */
void deck_deal(const Deck *deck, const ModelSpec *spec, Pieces *hands, size_t hand_count);
void deck_free(Deck *deck);
