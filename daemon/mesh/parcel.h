/* A reply's body that would take long on its link travels in pieces, one in each exchange. Other
 * news passes between them, and after a broken connection the transfer goes on where it stopped. */
#pragma once

#include "proto/wire/frame.h"

/* Starts as {0}, and is empty while no transfer is under way. */
typedef struct {
    Buffer bytes; /* all of them at the sender; those that have come at the receiver */
    uint64_t hash;
} Parcel;

void parcel_free(Parcel *parcel);

/* The size of piece to ask for at first, and after one that took `elapsed_ms`. */
enum { FIRST_PIECE_BYTES = 32 << 10 };
size_t parcel_next_piece_bytes(size_t asked_bytes, size_t got_bytes, uint64_t elapsed_ms);

/* Takes the contents of `body`. */
void parcel_pack(Parcel *parcel, Buffer *body);
/* Makes `reply` carry the piece at that place, or say that the parcel is gone. */
void parcel_give(const Parcel *parcel, PiecePlace place, size_t max_bytes, Frame *reply);
/* Where the next piece starts. */
PiecePlace parcel_next_place(const Parcel *parcel);

typedef enum { PARCEL_PARTIAL, PARCEL_WHOLE, PARCEL_LOST } ParcelState;
ParcelState parcel_take(Parcel *parcel, const Frame *reply);
