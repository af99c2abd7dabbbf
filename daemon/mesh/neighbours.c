/* Who an agent's neighbours are, and how each link fares. */
#include "daemon/mesh/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_BACKOFF_MS = 25,
    /* Beyond this a pause grows by a quarter, so a link returns within a quarter of its outage. */
    MAX_BACKOFF_DOUBLING_MS = 1000,
    STRANGER_MEMORY_MS = 30000,
};

typedef struct {
    Neighbour **items;
    size_t count;
} NeighbourList;

static Neighbour *find(NeighbourList list, const char *id) {
    for (size_t i = 0; i < list.count; i++) {
        if (strcmp(list.items[i]->member.id, id) == 0) {
            return list.items[i];
        }
    }
    return NULL;
}

Neighbour *neighbours_find(const Mesh *mesh, const char *id) {
    return find((NeighbourList){mesh->neighbours, mesh->neighbour_count}, id);
}

uint64_t next_backoff_ms(uint64_t last_ms, uint64_t max_ms) {
    uint64_t next_ms = last_ms + (last_ms < MAX_BACKOFF_DOUBLING_MS ? last_ms : last_ms / 4);
    return u64_min(u64_max(next_ms, MIN_BACKOFF_MS), max_ms);
}

void neighbour_back_off(Neighbour *neighbour) {
    const Mesh *mesh = neighbour->mesh;
    neighbour->backoff_ms = next_backoff_ms(neighbour->backoff_ms, mesh->config.heartbeat.calm_ms);
    neighbour->not_before_ms = mesh_now_ms(mesh) + neighbour->backoff_ms;
}

void mesh_retry_failed(Mesh *mesh) {
    for (size_t i = 0; i < mesh->neighbour_count; i++) {
        Neighbour *neighbour = mesh->neighbours[i];
        neighbour->stirred_ms = mesh_now_ms(mesh);
        channels_retry_failed(neighbour);
        if (neighbour->report.state != PEER_UP) {
            neighbour->not_before_ms = neighbour->backoff_ms = 0;
        }
    }
}

void neighbour_free(Neighbour *neighbour) {
    parcel_free(&neighbour->inbox);
    parcel_free(&neighbour->outbox);
    free(neighbour);
}

void neighbour_unlink(Neighbour *neighbour) {
    core_emit(neighbour->mesh->core, &(Effect){.kind = EFFECT_UNLINK, .peer = neighbour->member});
}

/* An agent that has moved is dialled at its new address while the change is still being agreed. */
static void take_address(const Topology *topology, Member *member) {
    size_t index = member_find(topology->members, topology->count, member->id);
    if (index < topology->count) {
        *member = topology->members[index];
    }
}

void neighbour_try_other_address(Neighbour *neighbour) {
    const Mesh *mesh = neighbour->mesh;
    const Topology *file = mesh->config.seed;
    size_t self = member_find(file->members, file->count, mesh->config.id);
    if (self == file->count || member_is_dialable(&file->members[self])) {
        return;
    }
    Member tried = neighbour->member;
    take_address(mesh_topology(mesh), &neighbour->member);
    if (address_equal(&tried.gossip, &neighbour->member.gossip)) {
        take_address(file, &neighbour->member);
    }
}

static Neighbour *carry_over(Mesh *mesh, Member member) {
    take_address(mesh_topology(mesh), &member);
    Neighbour *neighbour = neighbours_find(mesh, member.id);
    if (!neighbour || !address_equal(&neighbour->member.gossip, &member.gossip)) {
        neighbour = mem_alloc(1, sizeof *neighbour);
        *neighbour =
            (Neighbour){mesh, .stirred_ms = mesh_now_ms(mesh), .piece_bytes = FIRST_PIECE_BYTES};
        memcpy(neighbour->report.id, member.id, AGENT_ID_SIZE);
        snprintf(neighbour->report.reason, REASON_SIZE, "no answer yet");
    }
    neighbour->member = member;
    return neighbour;
}

static void list_neighbours(Mesh *mesh, const Topology *topology, NeighbourList *list) {
    size_t self = member_find(topology->members, topology->count, mesh->config.id);
    for (size_t j = 0; self < topology->count && j < topology->count; j++) {
        if (topology_links(topology, self, j) && !find(*list, topology->members[j].id)) {
            list->items = mem_resize(list->items, list->count + 1, sizeof(Neighbour *));
            list->items[list->count++] = carry_over(mesh, topology->members[j]);
        }
    }
}

static void list_pinned(Mesh *mesh, NeighbourList *list) {
    for (size_t i = 0; i < mesh->channel_count; i++) {
        if (channel_is_open(mesh->channels[i]) && mesh->channels[i]->pinned) {
            list_neighbours(mesh, mesh->channels[i]->pinned, list);
        }
    }
}

void neighbours_follow_pins(Mesh *mesh) {
    NeighbourList list = {mem_copy(mesh->neighbours, mesh->neighbour_count, sizeof(Neighbour *)),
                          mesh->neighbour_count};
    list_pinned(mesh, &list);
    free(mesh->neighbours);
    mesh->neighbours = list.items;
    mesh->neighbour_count = list.count;
    channels_follow_neighbours(mesh);
}

void neighbours_follow_topology(Mesh *mesh) {
    NeighbourList list = {0};
    list_neighbours(mesh, mesh_topology(mesh), &list);
    list_pinned(mesh, &list);
    mesh->has_spare_neighbours = false;
    /* Nobody may be able to dial it, so it keeps calling until a reply says that it is a member. */
    mesh->is_applicant = list.count == 0 && !mesh->membership.is_retired &&
                         !topology_has(mesh_topology(mesh), mesh->config.id);
    if (mesh->is_applicant) {
        list_neighbours(mesh, mesh->config.seed, &list);
    }
    NeighbourList old = {mesh->neighbours, mesh->neighbour_count};
    mesh->neighbours = list.items;
    mesh->neighbour_count = list.count;
    channels_follow_neighbours(mesh);
    for (size_t i = 0; i < old.count; i++) {
        if (find(list, old.items[i]->member.id) != old.items[i]) {
            neighbour_unlink(old.items[i]);
            neighbour_free(old.items[i]);
        }
    }
    free(old.items);
}

/* A second agent with that id calls again soon, and is then listed anew. */
static void forgive_stranger(Mesh *mesh, const char *id) {
    for (size_t i = 0; i < MAX_STRANGERS; i++) {
        if (strcmp(mesh->strangers[i].report.id, id) == 0) {
            mesh->strangers[i].expires_ms = 0;
        }
    }
}

void neighbour_set_state(Neighbour *neighbour, PeerState state, const char *reason) {
    Mesh *mesh = neighbour->mesh;
    PeerReport *report = &neighbour->report;
    bool is_change = state != report->state;
    if (is_change && state != PEER_CONNECTING) {
        core_notice(mesh->core, state != PEER_UP, "peer %s is %s%s%s", report->id,
                    PEER_STATE_NAMES[state], *reason ? ": " : "", reason);
    }
    neighbour->stirred_ms = is_change ? mesh_now_ms(mesh) : neighbour->stirred_ms;
    report->state = state;
    snprintf(report->reason, sizeof report->reason, "%s", reason);
    if (state != PEER_UP) {
        channels_copy_state(neighbour);
    } else if (is_change) {
        forgive_stranger(mesh, report->id);
        reach_note_return(mesh);
    }
}

void mesh_note_stranger(Mesh *mesh, const char *id, const char *reason) {
    Stranger *slot = &mesh->strangers[0];
    for (size_t i = 0; i < MAX_STRANGERS; i++) {
        Stranger *stranger = &mesh->strangers[i];
        if (stranger->expires_ms && strcmp(stranger->report.id, id) == 0) {
            slot = stranger;
            break;
        }
        slot = stranger->expires_ms < slot->expires_ms ? stranger : slot;
    }
    if (slot->expires_ms <= mesh_now_ms(mesh)) {
        core_notice(mesh->core, true, "refused a call from %s: %s", *id ? id : "an unknown sender",
                    reason);
    }
    /* It calls ever less often, and stays listed between its calls. */
    uint64_t now_ms = mesh_now_ms(mesh);
    bool is_listed = slot->expires_ms > now_ms && strcmp(slot->report.id, id) == 0;
    uint64_t pause_ms = is_listed ? now_ms - slot->called_ms : 0;
    *slot = (Stranger){.report.state = PEER_REFUSED,
                       .called_ms = now_ms,
                       .expires_ms = now_ms + STRANGER_MEMORY_MS + 2 * pause_ms};
    snprintf(slot->report.id, AGENT_ID_SIZE, "%s", id);
    snprintf(slot->report.reason, REASON_SIZE, "%s", reason);
}

PeerReport *mesh_strangers(const Mesh *mesh, size_t *count) {
    PeerReport *reports = mem_alloc(MAX_STRANGERS, sizeof *reports);
    *count = 0;
    for (size_t i = 0; i < MAX_STRANGERS; i++) {
        if (mesh->strangers[i].expires_ms > mesh_now_ms(mesh)) {
            reports[(*count)++] = mesh->strangers[i].report;
        }
    }
    return reports;
}
