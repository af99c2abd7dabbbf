/* When to ask a neighbour, and what its reply or its silence means. */
#include "daemon/mesh/state.h"

#include <string.h>

static uint64_t heartbeat_at_ms(const Neighbour *neighbour) {
    Pace pace = neighbour->mesh->config.heartbeat;
    return neighbour->ended_ms + (neighbour->is_watched ? pace.brisk_ms
                                                        : pace_pause_ms(pace, neighbour->stirred_ms,
                                                                        neighbour->ended_ms));
}

/* A heartbeat also ends the pause after a failure. */
static bool is_due(const Neighbour *neighbour) {
    const Mesh *mesh = neighbour->mesh;
    uint64_t now_ms = mesh_now_ms(mesh);
    if (neighbour->is_dialling || now_ms >= heartbeat_at_ms(neighbour)) {
        return !neighbour->is_dialling;
    }
    if (now_ms < neighbour->not_before_ms) {
        return false;
    }
    return neighbour->is_urgent || neighbour->report.state != PEER_UP ||
           membership_has_news(neighbour) || inquiries_have_news(neighbour) ||
           neighbour->inbox.bytes.size > 0 || board_has_news(mesh, neighbour) ||
           channels_have_news(neighbour);
}

static void write_body(Neighbour *neighbour, Buffer *out) {
    size_t start = wire_begin_slice(out);
    board_write_request(neighbour->mesh, neighbour, out);
    wire_end_slice(out, start);
    channels_write_request(neighbour, out);
}

static void ask(Neighbour *neighbour) {
    Mesh *mesh = neighbour->mesh;
    Buffer inquiries = {0};
    Buffer body = {0};
    Frame frame = {.piece_bytes = (uint32_t)neighbour->piece_bytes,
                   .has_piece = neighbour->inbox.bytes.size > 0,
                   .piece = parcel_next_place(&neighbour->inbox)};
    if (!frame.has_piece) {
        write_body(neighbour, &body);
        neighbour->is_urgent = false;
    }
    inquiries_write(neighbour, true, &inquiries);
    frame.inquiries = buffer_slice(&inquiries);
    frame.body = buffer_slice(&body);
    Effect effect = {.kind = EFFECT_SEND, .peer = neighbour->member};
    gossip_write(mesh, &neighbour->topology, &frame, &effect.bytes);
    buffer_free(&inquiries);
    buffer_free(&body);
    neighbour->is_dialling = true;
    neighbour->asked_ms = mesh_now_ms(mesh);
    neighbour->checking_session = neighbour->claimed_session;
    neighbour->board.told = mesh->board.changes;
    bandwidth_note_sent(neighbour, effect.bytes.size);
    core_emit(mesh->core, &effect);
}

void mesh_note_watcher(Mesh *mesh) {
    for (size_t i = 0; i < mesh->neighbour_count; i++) {
        mesh->neighbours[i]->is_watched = true;
    }
}

void gossip_dial(Mesh *mesh) {
    for (size_t i = 0; i < mesh->neighbour_count; i++) {
        if (is_due(mesh->neighbours[i])) {
            ask(mesh->neighbours[i]);
        }
    }
}

/* Whoever answers at the member's address is that member. */
static void confirm_session(Neighbour *neighbour, uint64_t session) {
    if (neighbour->checking_session && neighbour->checking_session != session) {
        neighbour->disproved_session = neighbour->checking_session;
    }
    if (neighbour->disproved_session == session) {
        neighbour->disproved_session = 0;
    }
    if (neighbour->claimed_session == neighbour->checking_session ||
        neighbour->claimed_session == session) {
        neighbour->claimed_session = 0;
    }
    if (neighbour->session != session) {
        neighbour->session = session;
        neighbour->is_urgent = true;
        neighbour->board = (BoardLink){0};
        parcel_free(&neighbour->inbox);
        parcel_free(&neighbour->outbox);
    }
}

static void end_fruitless(Neighbour *neighbour, PeerState state, const char *reason) {
    parcel_free(&neighbour->inbox);
    channels_drop_request(neighbour);
    neighbour_set_state(neighbour, state, reason);
    neighbour_back_off(neighbour);
}

/* A board's part that answers a request to an earlier session counts changes of another board. */
static bool read_body(Neighbour *neighbour, Slice body, bool is_new_session) {
    WireReader reader = {.rest = body};
    Slice board = wire_get_slice(&reader);
    return !reader.failed &&
           (is_new_session || board_read_reply(neighbour->mesh, neighbour, board)) &&
           channels_read_reply(neighbour, reader.rest);
}

/* Reads the body once it is whole. False if it is malformed. */
static bool take_body(Neighbour *neighbour, const Frame *frame, bool is_new_session) {
    neighbour->piece_bytes =
        parcel_next_piece_bytes(neighbour->piece_bytes, frame->body.size,
                                mesh_now_ms(neighbour->mesh) - neighbour->asked_ms);
    if (!frame->has_piece) {
        parcel_free(&neighbour->inbox);
        return read_body(neighbour, frame->body, is_new_session);
    }
    ParcelState state = is_new_session ? PARCEL_LOST : parcel_take(&neighbour->inbox, frame);
    if (state == PARCEL_PARTIAL) {
        return true;
    }
    Parcel parcel = neighbour->inbox;
    neighbour->inbox = (Parcel){0};
    bool is_sound =
        state == PARCEL_LOST || read_body(neighbour, buffer_slice(&parcel.bytes), false);
    if (state == PARCEL_LOST) {
        channels_drop_request(neighbour);
        neighbour->is_urgent = true;
        neighbour_back_off(neighbour);
    }
    parcel_free(&parcel);
    return is_sound;
}

static void take_reply(Neighbour *neighbour, const Frame *frame, bool is_new_session) {
    Mesh *mesh = neighbour->mesh;
    if (*frame->refusal) {
        Error error;
        error_format(&error, ERROR_FORBIDDEN, "it refuses this agent, and says: %s",
                     frame->refusal);
        end_fruitless(neighbour, PEER_REFUSED, error.message);
        return;
    }
    if (frame->wants_line) {
        core_emit(mesh->core, &(Effect){.kind = EFFECT_LEND, .peer = neighbour->member});
    }
    if (frame->body.size == 0 && !frame->has_piece) {
        end_fruitless(neighbour, PEER_CONNECTING,
                      frame->wants_line
                          ? "it answers, and waits for a connection to ask on"
                          : "it answers, but has not yet reached this agent at its own address");
        return;
    }
    if (!take_body(neighbour, frame, is_new_session)) {
        end_fruitless(neighbour, PEER_REFUSED, "its frame is damaged or cut short");
        return;
    }
    if (!mesh->membership.has_joined) {
        mesh->membership.has_joined = true;
        core_note_change(mesh->core);
    }
    if (neighbour->not_before_ms <= mesh_now_ms(mesh)) {
        neighbour->backoff_ms = 0;
    }
    neighbour_set_state(neighbour, PEER_UP, "");
    inquiries_read(neighbour, frame->inquiries);
}

static Neighbour *end_exchange(const Mesh *mesh, const char *id) {
    Neighbour *neighbour = neighbours_find(mesh, id);
    if (!neighbour || !neighbour->is_dialling) {
        return NULL;
    }
    neighbour->is_dialling = neighbour->is_watched = false;
    neighbour->ended_ms = mesh_now_ms(mesh);
    return neighbour;
}

void mesh_on_reply(Mesh *mesh, const char *id, Slice bytes) {
    Neighbour *neighbour = end_exchange(mesh, id);
    if (!neighbour) {
        return;
    }
    neighbour->report.bytes_received += bytes.size;
    neighbour->is_unreachable = false;
    Frame frame;
    Error error;
    bool is_accepted =
        gossip_frame_decode(bytes, &frame, &error) &&
        (strcmp(frame.sender, neighbour->member.id) == 0 ||
         error_set(&error, ERROR_CONFLICT, "agent %s answers at its address", frame.sender));
    bool is_new_session = neighbour->session != frame.session;
    if (is_accepted) {
        confirm_session(neighbour, frame.session);
        gossip_note_frame(neighbour, &frame);
        is_accepted = membership_read(mesh, &frame, true, &error);
        /* A new topology makes a new list of neighbours. */
        neighbour = neighbours_find(mesh, frame.sender);
    }
    if (neighbour && !is_accepted) {
        neighbour_try_other_address(neighbour);
        end_fruitless(neighbour, PEER_REFUSED, error.message);
    } else if (neighbour && neighbour->session == frame.session) {
        take_reply(neighbour, &frame, is_new_session);
    }
}

/* A transfer outlasts any failure. After a second one, a channel may also ask elsewhere. */
void mesh_on_link_failure(Mesh *mesh, const char *id, const Error *cause) {
    Neighbour *neighbour = end_exchange(mesh, id);
    if (!neighbour) {
        return;
    }
    bool is_refused = cause->kind == ERROR_UNAUTHORIZED;
    if (neighbour->inbox.bytes.size == 0 || neighbour->report.state != PEER_UP) {
        channels_drop_request(neighbour);
    }
    neighbour->is_unreachable = !is_refused;
    neighbour->has_lent_line = false;
    neighbour_try_other_address(neighbour);
    neighbour->piece_bytes = size_min(neighbour->piece_bytes, FIRST_PIECE_BYTES);
    neighbour_set_state(neighbour, is_refused ? PEER_REFUSED : PEER_DOWN, cause->message);
    neighbour_back_off(neighbour);
}

void mesh_on_line(Mesh *mesh, const char *id, bool is_borrowed) {
    Neighbour *neighbour = neighbours_find(mesh, id);
    if (!neighbour) {
        return;
    }
    if (is_borrowed) {
        neighbour->has_lent_line = true;
        neighbour->is_unreachable = false;
    }
    neighbour->is_urgent = true;
    neighbour->not_before_ms = neighbour->backoff_ms = 0;
}
