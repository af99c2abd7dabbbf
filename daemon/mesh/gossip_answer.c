/* Answering a request, if its sender may speak to this agent. */
#include "daemon/mesh/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static Neighbour *confirmed_sender(const Mesh *mesh, const Frame *frame) {
    Neighbour *neighbour = neighbours_find(mesh, frame->sender);
    return neighbour && neighbour->session == frame->session ? neighbour : NULL;
}

static bool check_identity(const Mesh *mesh, const char *caller, const Frame *frame, Error *error) {
    const Neighbour *neighbour = neighbours_find(mesh, frame->sender);
    if (caller && strcmp(caller, frame->sender) != 0) {
        return error_set(error, ERROR_FORBIDDEN, "its certificate is not that of %s",
                         frame->sender);
    }
    if (strcmp(frame->sender, mesh->config.id) == 0) {
        return error_set(error, ERROR_CONFLICT, "duplicate id: it is a second agent with the id %s",
                         frame->sender);
    }
    if (neighbour && neighbour->disproved_session == frame->session) {
        char address[ADDRESS_TEXT_SIZE];
        return error_set(error, ERROR_CONFLICT,
                         "duplicate id: it is a second agent with the same id as %s, which "
                         "answers at %s",
                         frame->sender, address_text(&neighbour->member.gossip, address));
    }
    return true;
}

static bool check_member(const Mesh *mesh, const char *id, Error *error) {
    return (!mesh->is_applicant && neighbours_find(mesh, id)) ||
           topology_has(mesh_topology(mesh), id) ||
           error_set(error, ERROR_FORBIDDEN,
                     "it is no member of topology version %" PRIu64
                     "; `meshfit apply` publishes a new agent",
                     mesh_topology(mesh)->version);
}

/* Where certificates prove who calls, only a member's topology counts: a retired agent could
 * otherwise write itself back in. */
static bool admit(Mesh *mesh, const char *caller, const Frame *frame, Error *error) {
    return check_identity(mesh, caller, frame, error) &&
           (!caller || check_member(mesh, frame->sender, error)) &&
           membership_read(mesh, frame, confirmed_sender(mesh, frame) != NULL, error) &&
           check_member(mesh, frame->sender, error);
}

/* The next exchange shows who speaks for the id. A member's address comes before a lent line. */
static void note_claim(Neighbour *neighbour, uint64_t session) {
    neighbour->is_urgent = true;
    if (neighbour->claimed_session == session) {
        return;
    }
    neighbour->claimed_session = session;
    neighbour->not_before_ms = 0;
    if (neighbour->has_lent_line && neighbour->session && member_is_dialable(&neighbour->member)) {
        neighbour_unlink(neighbour);
        channels_drop_request(neighbour);
        neighbour->has_lent_line = neighbour->is_dialling = false;
    }
}

static bool write_body(Neighbour *neighbour, Slice request, Buffer *out) {
    WireReader reader = {.rest = request};
    size_t start = wire_begin_slice(out);
    board_write_reply(neighbour->mesh, wire_get_slice(&reader), out);
    wire_end_slice(out, start);
    return !reader.failed && channels_answer(neighbour, reader.rest, out);
}

/* The reply borrows from `storage`. */
static bool serve(Neighbour *neighbour, const Frame *request, Frame *reply, Buffer storage[2],
                  Error *error) {
    if (neighbour->report.state == PEER_DOWN || neighbour->report.state == PEER_CONNECTING) {
        neighbour->not_before_ms = 0;
    }
    gossip_note_frame(neighbour, request);
    size_t limit = request->piece_bytes ? request->piece_bytes : FIRST_PIECE_BYTES;
    if (request->has_piece) {
        parcel_give(&neighbour->outbox, request->piece, limit, reply);
    } else if (!write_body(neighbour, request->body, &storage[0])) {
        return error_set(error, ERROR_MALFORMED, "its frame is damaged or cut short");
    } else if (storage[0].size > limit) {
        parcel_pack(&neighbour->outbox, &storage[0]);
        parcel_give(&neighbour->outbox, (PiecePlace){.parcel = neighbour->outbox.hash}, limit,
                    reply);
    } else {
        parcel_free(&neighbour->outbox);
        reply->body = buffer_slice(&storage[0]);
    }
    inquiries_read(neighbour, request->inquiries);
    inquiries_write(neighbour, false, &storage[1]);
    reply->inquiries = buffer_slice(&storage[1]);
    return true;
}

void mesh_on_request(Mesh *mesh, const char *caller, Slice bytes, Buffer *reply) {
    size_t start = reply->size;
    Frame frame;
    Frame answer = {0};
    Buffer storage[2] = {{0}};
    Error error;
    bool is_decoded = gossip_frame_decode(bytes, &frame, &error);
    bool is_admitted = is_decoded && admit(mesh, caller, &frame, &error);
    Neighbour *named = is_admitted ? neighbours_find(mesh, frame.sender) : NULL;
    Neighbour *confirmed = named ? confirmed_sender(mesh, &frame) : NULL;
    if (confirmed) {
        is_admitted = serve(confirmed, &frame, &answer, storage, &error);
    } else if (named) {
        note_claim(named, frame.session);
    }
    answer.wants_line = named && named->is_unreachable;
    if (!is_admitted) {
        mesh_note_stranger(mesh, frame.sender, error.message);
        snprintf(answer.refusal, sizeof answer.refusal, "%s", error.message);
    }
    gossip_write(mesh, is_decoded ? &frame.topology : &(TopologyNote){0}, &answer, reply);
    if (confirmed) {
        confirmed->report.bytes_received += bytes.size;
        bandwidth_note_sent(confirmed, reply->size - start);
    }
    buffer_free(&storage[0]);
    buffer_free(&storage[1]);
}
