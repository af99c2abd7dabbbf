#include "daemon/mesh/parcel.h"

#include "daemon/mesh/mesh.h"
#include "proto/base/memory.h"

/* A piece is to take many round trips' worth of time, and yet be little to lose. */
enum { PIECE_MS = 8000, MIN_PIECE_BYTES = 8 << 10, MAX_GROWTH = 8 };

void parcel_free(Parcel *parcel) {
    buffer_free(&parcel->bytes);
    *parcel = (Parcel){0};
}

size_t parcel_next_piece_bytes(size_t asked_bytes, size_t got_bytes, uint64_t elapsed_ms) {
    if (got_bytes < asked_bytes / 2) {
        return asked_bytes; /* a short reply times the round trip, and not the link's rate */
    }
    uint64_t in_time = (uint64_t)got_bytes * PIECE_MS / (elapsed_ms + 1);
    size_t most = size_min(MAX_GROWTH * asked_bytes, GOSSIP_MAX_FRAME_BYTES);
    return size_max(MIN_PIECE_BYTES, in_time < most ? (size_t)in_time : most);
}

void parcel_pack(Parcel *parcel, Buffer *body) {
    parcel_free(parcel);
    parcel->bytes = buffer_take(body);
    parcel->hash = wire_hash(buffer_slice(&parcel->bytes));
}

void parcel_give(const Parcel *parcel, PiecePlace place, size_t max_bytes, Frame *reply) {
    reply->has_piece = true;
    if (place.parcel == parcel->hash && place.offset < parcel->bytes.size) {
        size_t left = parcel->bytes.size - place.offset;
        size_t size = size_min(left, size_max(max_bytes, MIN_PIECE_BYTES));
        reply->piece = (PiecePlace){place.parcel, place.offset, size == left};
        reply->body = (Slice){parcel->bytes.data + place.offset, size};
    }
}

PiecePlace parcel_next_place(const Parcel *parcel) {
    return (PiecePlace){.parcel = parcel->hash, .offset = (uint32_t)parcel->bytes.size};
}

ParcelState parcel_take(Parcel *parcel, const Frame *reply) {
    const PiecePlace *place = &reply->piece;
    if (reply->body.size == 0 || place->offset != parcel->bytes.size ||
        (place->offset > 0 && place->parcel != parcel->hash) ||
        parcel->bytes.size + reply->body.size > GOSSIP_MAX_FRAME_BYTES) {
        return PARCEL_LOST;
    }
    parcel->hash = place->parcel;
    buffer_append(&parcel->bytes, reply->body.data, reply->body.size);
    if (!place->is_last) {
        return PARCEL_PARTIAL;
    }
    return wire_hash(buffer_slice(&parcel->bytes)) == parcel->hash ? PARCEL_WHOLE : PARCEL_LOST;
}
