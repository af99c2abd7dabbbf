/* gossip.max_bytes_per_second, which all neighbours and channels share. */
#include "daemon/mesh/state.h"

enum {
    /* A denied neighbour asks again within a second, so one that has not for this long has left the
     * line. */
    PLACE_IN_LINE_MS = 2500,
    /* Heartbeats must go whatever the cap, so a cap that they could use up is raised. */
    MIN_BYTES_PER_SECOND_PER_LINK = 1000,
};

bool bandwidth_has_credit(const Mesh *mesh) {
    return mesh->bandwidth.per_second == 0 ||
           allowance_balance(&mesh->bandwidth, mesh_now_ms(mesh)) > 0;
}

static bool is_first_in_line(const Neighbour *neighbour) {
    const Mesh *mesh = neighbour->mesh;
    for (size_t i = 0; i < mesh->neighbour_count; i++) {
        const Neighbour *other = mesh->neighbours[i];
        if (other->starved_since_ms && mesh_now_ms(mesh) - other->denied_ms < PLACE_IN_LINE_MS &&
            (!neighbour->starved_since_ms ||
             other->starved_since_ms < neighbour->starved_since_ms)) {
            return false;
        }
    }
    return true;
}

bool peer_may_send(Peer *peer, size_t bytes) {
    Neighbour *neighbour = peer->neighbour;
    Mesh *mesh = neighbour->mesh;
    uint64_t now_ms = mesh_now_ms(mesh);
    if (mesh->bandwidth.per_second == 0) {
        return true;
    }
    if (!bandwidth_has_credit(mesh) || !is_first_in_line(neighbour)) {
        neighbour->starved_since_ms =
            neighbour->starved_since_ms ? neighbour->starved_since_ms : now_ms;
        neighbour->denied_ms = now_ms;
        return false;
    }
    neighbour->starved_since_ms = 0;
    allowance_spend(&mesh->bandwidth, (double)bytes, now_ms);
    neighbour->prepaid_bytes += bytes;
    return true;
}

void bandwidth_note_sent(Neighbour *neighbour, size_t bytes) {
    Mesh *mesh = neighbour->mesh;
    neighbour->report.bytes_sent += bytes;
    uint64_t cap = mesh->config.max_bytes_per_second;
    if (cap) {
        size_t paid = size_min(bytes, neighbour->prepaid_bytes);
        allowance_spend(&mesh->bandwidth, (double)(bytes - paid), mesh_now_ms(mesh));
        mesh->bandwidth.per_second =
            (double)size_max(cap, mesh->neighbour_count * MIN_BYTES_PER_SECOND_PER_LINK);
        neighbour->prepaid_bytes -= paid;
    }
}
