#include "proto/wire/frame.h"

#include "proto/base/text.h"

#include <inttypes.h>
#include <stdio.h>

static const uint32_t MAGIC = 0x5347464d; /* "MFGS" */

/* What few frames have stands behind a byte of these, so that a heartbeat stays short. */
enum { WANTS_LINE = 1, HAS_PIECE = 2, HAS_REFUSAL = 4, HAS_INQUIRIES = 8 };

void wire_put_topology(Buffer *out, const Topology *topology) {
    size_t start = wire_begin_slice(out);
    topology_encode(topology, out);
    wire_end_slice(out, start);
}

Topology *wire_get_topology(WireReader *reader, Topology *like) {
    Error ignored;
    Topology *topology = topology_decode(wire_get_slice(reader), &ignored);
    reader->failed |= !topology;
    if (topology && topology_compare(topology, like) == 0) {
        topology_release(topology);
        return topology_retain(like);
    }
    return topology;
}

TopologyNote topology_note_of(const Topology *topology, bool is_shared, Buffer *storage) {
    if (storage) {
        topology_encode(topology, storage);
    }
    return (TopologyNote){topology->version, topology->hash, is_shared,
                          storage ? buffer_slice(storage) : slice_of("")};
}

int topology_note_compare(const TopologyNote *note, const Topology *topology) {
    if (note->version != topology->version) {
        return note->version < topology->version ? -1 : 1;
    }
    return (note->hash > topology->hash) - (note->hash < topology->hash);
}

Topology *topology_note_open(const TopologyNote *note, Error *error) {
    Topology *topology = topology_decode(note->encoded, error);
    if (topology && topology_note_compare(note, topology) != 0) {
        topology_release(topology);
        error_format(error, ERROR_MALFORMED, "its topology is not the one that its frame names");
        return NULL;
    }
    return topology;
}

void topology_note_encode(const TopologyNote *note, Buffer *out) {
    wire_put_u64(out, note->version);
    wire_put_u64(out, note->hash);
    wire_put_u8(out, note->is_shared);
    wire_put_slice(out, note->encoded);
}

TopologyNote topology_note_decode(WireReader *reader) {
    TopologyNote note = {.version = wire_get_u64(reader)};
    note.hash = wire_get_u64(reader);
    note.is_shared = wire_get_u8(reader) != 0;
    note.encoded = wire_get_slice(reader);
    return note;
}

void gossip_frame_encode(const Frame *frame, Buffer *out) {
    wire_put_u32(out, MAGIC);
    wire_put_u32(out, FRAME_VERSION);
    wire_put_text(out, frame->sender);
    wire_put_u64(out, frame->session);
    topology_note_encode(&frame->topology, out);
    wire_put_u64(out, frame->board_changes);
    wire_put_u32(out, frame->piece_bytes);
    wire_put_u8(out,
                (uint8_t)((frame->wants_line ? WANTS_LINE : 0) |
                          (frame->has_piece ? HAS_PIECE : 0) | (*frame->refusal ? HAS_REFUSAL : 0) |
                          (frame->inquiries.size ? HAS_INQUIRIES : 0)));
    if (frame->has_piece) {
        wire_put_u64(out, frame->piece.parcel);
        wire_put_u32(out, frame->piece.offset);
        wire_put_u8(out, frame->piece.is_last);
    }
    if (*frame->refusal) {
        wire_put_text(out, frame->refusal);
    }
    if (frame->inquiries.size) {
        wire_put_slice(out, frame->inquiries);
    }
    buffer_append(out, frame->body.data, frame->body.size);
}

void wire_get_id(WireReader *reader, char id[AGENT_ID_SIZE]) {
    Error ignored;
    wire_get_text(reader, id, AGENT_ID_SIZE);
    if (!member_id_check(id, &ignored)) {
        reader->failed = true;
        id[0] = '\0';
    }
}

/* The refusal goes into logs and terminals. */
static void get_refusal(WireReader *reader, char refusal[REASON_SIZE]) {
    wire_get_text(reader, refusal, REASON_SIZE);
    if (*refusal) {
        Buffer printable = {0};
        text_append_printable(&printable, slice_of(refusal));
        snprintf(refusal, REASON_SIZE, "%s", printable.data);
        buffer_free(&printable);
    }
}

static void get_optional_parts(WireReader *reader, Frame *frame) {
    unsigned parts = wire_get_u8(reader);
    frame->wants_line = parts & WANTS_LINE;
    frame->has_piece = parts & HAS_PIECE;
    if (frame->has_piece) {
        frame->piece.parcel = wire_get_u64(reader);
        frame->piece.offset = wire_get_u32(reader);
        frame->piece.is_last = wire_get_u8(reader) != 0;
    }
    if (parts & HAS_REFUSAL) {
        get_refusal(reader, frame->refusal);
    }
    if (parts & HAS_INQUIRIES) {
        frame->inquiries = wire_get_slice(reader);
    }
}

bool gossip_frame_decode(Slice bytes, Frame *frame, Error *error) {
    *frame = (Frame){0};
    WireReader reader = {.rest = bytes};
    if (wire_get_u32(&reader) != MAGIC) {
        return error_set(error, ERROR_MALFORMED, "what it sent is not a meshfit gossip frame");
    }
    uint32_t version = wire_get_u32(&reader);
    wire_get_id(&reader, frame->sender);
    if (!reader.failed && version != FRAME_VERSION) {
        return error_set(error, ERROR_CONFLICT,
                         "it runs %s release of meshfit: its wire version is %" PRIu32 ", not %d",
                         version < FRAME_VERSION ? "an earlier" : "a later", version,
                         FRAME_VERSION);
    }
    frame->session = wire_get_u64(&reader);
    frame->topology = topology_note_decode(&reader);
    frame->board_changes = wire_get_u64(&reader);
    frame->piece_bytes = wire_get_u32(&reader);
    get_optional_parts(&reader, frame);
    frame->body = reader.rest;
    if (reader.failed || frame->session == 0) {
        return error_set(error, ERROR_MALFORMED, "its frame is damaged or cut short");
    }
    return true;
}
