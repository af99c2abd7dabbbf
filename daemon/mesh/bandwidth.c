/* gossip.max_bytes_per_second, a cap that all neighbours and channels share, and
 * gossip.news_bytes_per_day, of which each peer has an equal ration. */
#include "daemon/mesh/state.h"

enum {
    /* A denied neighbour asks again within a second, so one that has not for this long has left the
     * line. */
    PLACE_IN_LINE_MS = 2500,
    /* Heartbeats must go whatever the cap, so a cap that they could use up is raised. */
    MIN_BYTES_PER_SECOND_PER_LINK = 1000,
    DAY_S = 86400,
    MAX_SAVED_BYTES = 6000, /* a few messages, so that a quiet day does not pay for the next */
    /* About what a fleet needs to converge from afar. */
    FREE_MESSAGES = 128,
    /* Of the rest of a request and its reply, with TLS and TCP. */
    EXCHANGE_BYTES = 1100,
};

static bool has_room(const Allowance *allowance, const Mesh *mesh) {
    return allowance->per_second == 0 || allowance_balance(allowance, mesh_now_ms(mesh)) > 0;
}

static bool has_ration(const Peer *peer) {
    return peer->free_messages > 0 || has_room(&peer->ration, peer->neighbour->mesh);
}

bool bandwidth_has_credit(const Peer *peer) {
    const Mesh *mesh = peer->neighbour->mesh;
    return has_ration(peer) && has_room(&mesh->bandwidth, mesh);
}

void channel_ration(Channel *channel, bool is_awaited, uint64_t size) {
    const Mesh *mesh = channel->mesh;
    if (mesh->config.news_bytes_per_day == 0 || !channel_is_open(channel)) {
        return;
    }
    size_t shares = 0;
    for (size_t i = 0; i < mesh->channel_count; i++) {
        shares += channel_is_open(mesh->channels[i]) ? mesh->channels[i]->peer_count : 0;
    }
    bool has_doubled = size > 2 * channel->rationed_size;
    if (has_doubled || is_awaited) {
        channel->rationed_size = size;
    }
    for (Peer *peer = channel->peers; peer < channel->peers + channel->peer_count; peer++) {
        bool is_new = peer->ration.per_second == 0;
        allowance_spend(&peer->ration, 0, mesh_now_ms(mesh));
        peer->ration.per_second = (double)mesh->config.news_bytes_per_day / DAY_S / (double)shares;
        peer->ration.max = MAX_SAVED_BYTES;
        if (is_awaited || is_new || has_doubled) {
            peer->free_messages = is_awaited ? 1 : FREE_MESSAGES;
        }
    }
}

static void charge_ration(Peer *peer, size_t bytes, uint64_t now_ms) {
    if (peer->free_messages > 0) {
        peer->free_messages--;
    } else if (peer->ration.per_second > 0) {
        allowance_spend(&peer->ration, (double)(bytes + EXCHANGE_BYTES), now_ms);
    }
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
    if (!has_ration(peer)) {
        return false;
    }
    if (mesh->bandwidth.per_second == 0) {
        charge_ration(peer, bytes, now_ms);
        return true;
    }
    if (!has_room(&mesh->bandwidth, mesh) || !is_first_in_line(neighbour)) {
        neighbour->starved_since_ms =
            neighbour->starved_since_ms ? neighbour->starved_since_ms : now_ms;
        neighbour->denied_ms = now_ms;
        return false;
    }
    charge_ration(peer, bytes, now_ms);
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
