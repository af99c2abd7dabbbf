/* The channels' part of a frame: for each, its name, terms, session and life, and its body.
 *
 * A reply names only channels that the request did. Its body is empty unless the caller's session
 * is the one that this end has seen in a reply, so a request that was long under way changes
 * nothing. */
#include "daemon/mesh/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FRUITLESS_BACKOFF_MS = 1000, REFUSAL_GRACE_MS = 2000, RELEARNING_GRACE_MS = 600000 };

typedef struct {
    Slice name;
    Slice terms;
    uint32_t session;
    uint32_t life;
    Slice body;
} Section;

Peer *channel_peer_at(const Channel *channel, const Neighbour *neighbour) {
    for (size_t i = 0; i < channel->peer_count; i++) {
        Peer *peer = &channel->peers[i];
        if (peer->neighbour == neighbour) {
            return peer;
        }
    }
    return NULL;
}

Peer *channel_peer(const Channel *channel, const char *id) {
    return channel_peer_at(channel, neighbours_find(channel->mesh, id));
}

Topology *channel_topology(const Channel *channel) {
    return channel->pinned ? channel->pinned : mesh_topology(channel->mesh);
}

static void free_links(Channel *channel) {
    for (size_t i = 0; i < channel->peer_count; i++) {
        Peer *peer = &channel->peers[i];
        if (peer->link) {
            channel->ops->clear_link(channel->owner, peer);
            free(peer->link);
        }
    }
    free(channel->peers);
}

static void follow_neighbours(Channel *channel) {
    const Mesh *mesh = channel->mesh;
    const Topology *topology = channel_topology(channel);
    size_t self = member_find(topology->members, topology->count, mesh->config.id);
    Peer *peers = mem_alloc(mesh->neighbour_count, sizeof *peers);
    for (size_t i = 0; i < mesh->neighbour_count; i++) {
        Neighbour *neighbour = mesh->neighbours[i];
        Peer *old = channel_peer_at(channel, neighbour);
        if (old) {
            peers[i] = *old;
            old->link = NULL;
        } else {
            peers[i] = (Peer){neighbour, .link = mem_alloc(1, channel->link_size)};
            memcpy(peers[i].report.id, neighbour->member.id, AGENT_ID_SIZE);
            snprintf(peers[i].report.reason, REASON_SIZE, "no answer yet");
        }
        size_t other = member_find(topology->members, topology->count, neighbour->member.id);
        bool are_members = self < topology->count && other < topology->count;
        peers[i].weight = are_members ? topology->weights[self * topology->count + other] : 0;
    }
    free_links(channel);
    channel->peers = peers;
    channel->peer_count = mesh->neighbour_count;
}

void channels_follow_neighbours(Mesh *mesh) {
    for (size_t i = 0; i < mesh->channel_count; i++) {
        follow_neighbours(mesh->channels[i]);
    }
}

void channel_add(Mesh *mesh, Channel *channel) {
    channel->mesh = mesh;
    mesh->channels = mem_resize(mesh->channels, mesh->channel_count + 1, sizeof(Channel *));
    mesh->channels[mesh->channel_count++] = channel;
    follow_neighbours(channel);
}

void channel_remove(Channel *channel) {
    Mesh *mesh = channel->mesh;
    size_t kept = 0;
    for (size_t i = 0; i < mesh->channel_count; i++) {
        if (mesh->channels[i] != channel) {
            mesh->channels[kept++] = mesh->channels[i];
        }
    }
    mesh->channel_count = kept;
    channel_close(channel);
    free_links(channel);
    topology_release(channel->pinned);
    buffer_free(&channel->terms);
}

static Channel *find_open(const Mesh *mesh, Slice name) {
    for (size_t i = 0; i < mesh->channel_count; i++) {
        Channel *channel = mesh->channels[i];
        if (channel_is_open(channel) && slice_equal(slice_of(channel->name), name)) {
            return channel;
        }
    }
    return NULL;
}

void channel_close(Channel *channel) {
    channel->session = 0;
    channel->mesh->has_spare_neighbours |= channel->pinned != NULL;
    for (Peer *peer = channel->peers; peer < channel->peers + channel->peer_count; peer++) {
        peer->report.state = PEER_CONNECTING;
    }
}

void channel_open(Channel *channel) {
    Mesh *mesh = channel->mesh;
    Channel *other = find_open(mesh, slice_of(channel->name));
    if (other) {
        channel_close(other);
    }
    channel->session = (uint32_t)((mesh->session >> 32) + 2 * ++mesh->opened) | 1;
    neighbours_follow_pins(mesh);
    for (size_t i = 0; i < mesh->neighbour_count; i++) {
        if (mesh->neighbours[i]->report.state != PEER_UP) {
            channels_copy_state(mesh->neighbours[i]);
        }
    }
}

void channel_pin(Channel *channel, Topology *topology) {
    Topology *old = channel->pinned;
    channel->pinned = topology ? topology_retain(topology) : NULL;
    channel->mesh->has_spare_neighbours |= old != NULL;
    neighbours_follow_pins(channel->mesh);
    topology_release(old);
}

PeerReport *channel_report(const Channel *channel) {
    PeerReport *reports = mem_alloc(channel->peer_count, sizeof *reports);
    for (size_t i = 0; i < channel->peer_count; i++) {
        reports[i] = channel->peers[i].report;
        reports[i].bytes_sent = channel->peers[i].neighbour->report.bytes_sent;
        reports[i].bytes_received = channel->peers[i].neighbour->report.bytes_received;
    }
    return reports;
}

bool peer_is_asked(const Peer *peer) {
    return peer->is_asked && peer->neighbour->is_dialling;
}

size_t peer_piece_bytes(const Peer *peer) {
    return peer->neighbour->piece_bytes;
}

/* Steps through the open channels, with their peers for one neighbour. Starts as {neighbour}. */
typedef struct {
    const Neighbour *neighbour;
    size_t next;
    Channel *channel;
    Peer *peer;
} Walk;

static bool walk_on(Walk *walk) {
    const Mesh *mesh = walk->neighbour->mesh;
    while (walk->next < mesh->channel_count) {
        walk->channel = mesh->channels[walk->next++];
        if (channel_is_open(walk->channel)) {
            walk->peer = channel_peer_at(walk->channel, walk->neighbour);
            return true;
        }
    }
    return false;
}

void channels_copy_state(const Neighbour *neighbour) {
    for (Walk walk = {.neighbour = neighbour}; walk_on(&walk);) {
        walk.peer->report.state = neighbour->report.state;
        memcpy(walk.peer->report.reason, neighbour->report.reason, REASON_SIZE);
    }
}

void channels_drop_request(const Neighbour *neighbour) {
    for (Walk walk = {.neighbour = neighbour}; walk_on(&walk);) {
        walk.channel->ops->on_no_reply(walk.channel->owner, walk.peer);
    }
}

void channels_retry_failed(const Neighbour *neighbour) {
    for (Walk walk = {.neighbour = neighbour}; walk_on(&walk);) {
        if (walk.peer->report.state != PEER_UP) {
            walk.peer->not_before_ms = walk.peer->backoff_ms = 0;
        }
    }
}

bool channels_have_news(const Neighbour *neighbour) {
    const Mesh *mesh = neighbour->mesh;
    for (Walk walk = {.neighbour = neighbour}; walk_on(&walk);) {
        Peer *peer = walk.peer;
        if (mesh_now_ms(mesh) >= peer->not_before_ms &&
            (peer->is_urgent || peer->report.state != PEER_UP ||
             (bandwidth_has_credit(peer) &&
              walk.channel->ops->has_news(walk.channel->owner, peer)))) {
            return true;
        }
    }
    return false;
}

/* Without a peer, the body is empty. */
static void put_section(const Channel *channel, Peer *peer, BodyKind kind, Buffer *out) {
    wire_put_text(out, channel->name);
    wire_put_slice(out, buffer_slice(&channel->terms));
    wire_put_u32(out, channel->session);
    wire_put_u32(out, channel->life);
    size_t start = wire_begin_slice(out);
    if (peer) {
        channel->ops->write_body(channel->owner, peer, kind, out);
    }
    wire_end_slice(out, start);
}

static bool get_section(WireReader *reader, Section *section) {
    if (reader->rest.size == 0) {
        return false;
    }
    section->name = wire_get_slice(reader);
    section->terms = wire_get_slice(reader);
    section->session = wire_get_u32(reader);
    section->life = wire_get_u32(reader);
    section->body = wire_get_slice(reader);
    return !reader->failed;
}

void channels_write_request(const Neighbour *neighbour, Buffer *out) {
    for (Walk walk = {.neighbour = neighbour}; walk_on(&walk);) {
        put_section(walk.channel, walk.peer, BODY_REQUEST, out);
        walk.peer->is_asked = true;
        walk.peer->is_urgent = false;
    }
}

static void back_off(const Channel *channel, Peer *peer, uint64_t max_ms) {
    peer->backoff_ms = next_backoff_ms(peer->backoff_ms, max_ms);
    peer->not_before_ms = mesh_now_ms(channel->mesh) + peer->backoff_ms;
}

/* Every change of version passes through other terms, so that is only logged once it lasts. */
static void set_down(const Channel *channel, Peer *peer, PeerState state, bool has_other_terms,
                     const char *reason) {
    uint64_t now_ms = mesh_now_ms(channel->mesh);
    if (peer->report.state != state) {
        peer->warn_at_ms = state == PEER_REFUSED ? now_ms + REFUSAL_GRACE_MS : 0;
    }
    uint64_t relearning_ms = channel->has_versions ? RELEARNING_GRACE_MS : 0;
    if (peer->warn_at_ms && (now_ms >= peer->warn_at_ms + relearning_ms || !has_other_terms)) {
        peer->warn_at_ms = 0;
        core_notice(channel->mesh->core, true, "peer %s is refused for the model %s: %s",
                    peer->report.id, channel->name, reason);
    }
    peer->report.state = state;
    snprintf(peer->report.reason, sizeof peer->report.reason, "%s", reason);
    back_off(channel, peer, channel->mesh->config.heartbeat.calm_ms);
}

static bool have_same_terms(const Channel *channel, const Section *section) {
    return slice_equal(section->terms, buffer_slice(&channel->terms));
}

static bool take_request(const Channel *channel, Peer *peer, const Section *section) {
    if (!have_same_terms(channel, section)) {
        peer->is_urgent |= peer->report.state == PEER_UP;
        return false;
    }
    if (peer->session != section->session) {
        peer->is_urgent = true;
        peer->not_before_ms = 0;
        return false;
    }
    if (peer->report.state == PEER_CONNECTING) {
        peer->not_before_ms = 0;
    }
    const Neighbour *neighbour = peer->neighbour;
    Error error;
    if (channel->ops->read_body(channel->owner, peer, BODY_REQUEST, section->body, &error) ==
        BODY_REFUSED) {
        set_down(channel, channel_peer_at(channel, neighbour), PEER_REFUSED, false, error.message);
        return false;
    }
    return true;
}

/* Were it to answer a name as often as it comes, a small request could fill the memory. */
bool channels_answer(const Neighbour *neighbour, Slice request, Buffer *reply) {
    WireReader reader = {.rest = request};
    size_t answered = 0;
    for (Section section; get_section(&reader, &section);) {
        const Channel *channel = find_open(neighbour->mesh, section.name);
        if (channel && answered++ < neighbour->mesh->channel_count) {
            bool is_taken = take_request(channel, channel_peer_at(channel, neighbour), &section);
            put_section(channel, is_taken ? channel_peer_at(channel, neighbour) : NULL, BODY_REPLY,
                        reply);
        }
    }
    return !reader.failed;
}

static void confirm_session(const Channel *channel, Peer *peer, const Section *section) {
    if (peer->session != section->session) {
        bool is_afresh = peer->session && peer->life != section->life;
        peer->session = section->session;
        peer->life = section->life;
        peer->is_urgent = true;
        channel->ops->clear_link(channel->owner, peer);
        channel->ops->on_restart(channel->owner, peer, is_afresh);
    }
}

/* `section` is NULL if the neighbour lacks the channel. Returns the peer's new state. */
static PeerState take_reply(const Channel *channel, Peer *peer, const Section *section,
                            Error *error) {
    if (!section) {
        error_format(error, ERROR_UNAVAILABLE, "it does not have this model yet");
        return PEER_CONNECTING;
    }
    if (!have_same_terms(channel, section)) {
        channel->ops->compare_terms(channel->owner, section->terms, error);
        return PEER_REFUSED;
    }
    confirm_session(channel, peer, section);
    if (section->body.size == 0) {
        bool is_refused = peer->report.state == PEER_REFUSED;
        error_format(error, ERROR_UNAVAILABLE, "%s",
                     is_refused ? peer->report.reason
                                : "it answers, but takes nothing of this agent yet");
        return is_refused ? PEER_REFUSED : PEER_CONNECTING;
    }
    const Neighbour *neighbour = peer->neighbour;
    BodyOutcome outcome =
        channel->ops->read_body(channel->owner, peer, BODY_REPLY, section->body, error);
    peer = channel_peer_at(channel, neighbour); /* it may have pinned another topology */
    if (outcome == BODY_FRUITLESS) {
        back_off(channel, peer, MAX_FRUITLESS_BACKOFF_MS);
    } else if (outcome == BODY_TAKEN) {
        peer->backoff_ms = peer->not_before_ms = 0;
    }
    return outcome == BODY_REFUSED ? PEER_REFUSED : PEER_UP;
}

static bool find_section(Slice bytes, const char *name, Section *section) {
    for (WireReader reader = {.rest = bytes}; get_section(&reader, section);) {
        if (slice_equal(section->name, slice_of(name))) {
            return true;
        }
    }
    return false;
}

bool channels_read_reply(const Neighbour *neighbour, Slice reply) {
    Section section;
    WireReader reader = {.rest = reply};
    while (get_section(&reader, &section)) {
    }
    for (Walk walk = {.neighbour = neighbour}; !reader.failed && walk_on(&walk);) {
        const Channel *channel = walk.channel;
        if (!walk.peer->is_asked) {
            continue;
        }
        Error error;
        bool is_there = find_section(reply, channel->name, &section);
        PeerState state = take_reply(channel, walk.peer, is_there ? &section : NULL, &error);
        Peer *peer = channel_peer_at(channel, neighbour);
        if (state == PEER_UP) {
            peer->report.state = PEER_UP;
            peer->report.reason[0] = '\0';
        } else {
            channel->ops->on_no_reply(channel->owner, peer);
            set_down(channel, peer, state, is_there && !have_same_terms(channel, &section),
                     error.message);
        }
    }
    return !reader.failed;
}
