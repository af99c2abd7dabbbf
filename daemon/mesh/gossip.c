/* What the two sides of an exchange share. gossip_ask.c decides when to ask, and gossip_answer.c
 * who may be answered. A frame's body is the board's part as a byte string, and then the channels'.
 */
#include "daemon/mesh/state.h"

#include <stdio.h>

void gossip_write(const Mesh *mesh, const TopologyNote *theirs, Frame *frame, Buffer *out) {
    Buffer storage = {0};
    snprintf(frame->sender, sizeof frame->sender, "%s", mesh->config.id);
    frame->session = mesh->session;
    frame->topology = membership_write(mesh, theirs, &storage);
    frame->board_changes = mesh->board.changes;
    gossip_frame_encode(frame, out);
    buffer_free(&storage);
}

void gossip_note_frame(Neighbour *neighbour, const Frame *frame) {
    neighbour->topology = frame->topology;
    neighbour->topology.encoded = (Slice){0};
    neighbour->board.announced = frame->board_changes;
}
