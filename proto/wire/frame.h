/* The envelope of a gossip request or reply. docs/protocol.md lists its fields. */
#pragma once

#include "proto/base/wire.h"
#include "proto/fleet/peer_report.h"
#include "proto/fleet/topology.h"

/* Every version starts with the magic, this number as 32 bits, and the sender's id, so that any
 * two releases can refuse each other by name. */
enum { FRAME_VERSION = 3, FRAME_VERSION_OFFSET = 4 };

/* A topology as a byte string. One that is malformed fails the reader, and gives NULL. `like` is
 * shared in its place if they are equal, since the weights of a large fleet take megabytes. */
void wire_put_topology(Buffer *out, const Topology *topology);
Topology *wire_get_topology(WireReader *reader, Topology *like);

/* Names a topology, and perhaps holds it. */
typedef struct {
    uint64_t version; /* 0 when the sender names none */
    uint64_t hash;
    bool is_shared; /* agents have worked under it, so it is more than a fleet file's word */
    Slice encoded;  /* empty unless the receiver is thought to lack it */
} TopologyNote;

/* It holds the topology, encoded into `storage`, unless that is NULL. */
TopologyNote topology_note_of(const Topology *topology, bool is_shared, Buffer *storage);
/* Orders by (version, hash). */
int topology_note_compare(const TopologyNote *note, const Topology *topology);
/* The one that it holds. */
Topology *topology_note_open(const TopologyNote *note, Error *error);
void topology_note_encode(const TopologyNote *note, Buffer *out);
TopologyNote topology_note_decode(WireReader *reader);

typedef struct {
    uint64_t parcel; /* the hash of the whole body */
    uint32_t offset;
    bool is_last;
} PiecePlace;

typedef struct {
    char sender[AGENT_ID_SIZE];
    uint64_t session; /* differs each time the sender starts */
    TopologyNote topology;
    uint64_t board_changes;
    char refusal[REASON_SIZE]; /* in a reply: why the request was refused */
    bool wants_line;           /* in a reply: the sender cannot dial the receiver */
    uint32_t piece_bytes;      /* in a request: the most body that the reply is to hold, or 0 */
    bool has_piece; /* a request asks for `piece` and has no body; a reply's body is it */
    PiecePlace piece;
    Slice inquiries;
    Slice body; /* up to the end of the frame */
} Frame;

void gossip_frame_encode(const Frame *frame, Buffer *out);
/* The slices borrow from `bytes`. After an error only `sender` is set, and it may be empty. */
bool gossip_frame_decode(Slice bytes, Frame *frame, Error *error);
/* An id that is not valid fails the reader, and reads as empty. */
void wire_get_id(WireReader *reader, char id[AGENT_ID_SIZE]);
