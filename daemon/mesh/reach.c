/* Which members are within reach. Each agent's note lists the neighbours that it has no link to. */
#include "daemon/mesh/state.h"

#include <stdlib.h>

static const char TOPIC[] = "broken";

static void post_broken_links(Mesh *mesh, bool may_add) {
    Slice before = board_note(mesh, TOPIC, mesh->config.id);
    Buffer note = {0};
    for (size_t i = 0; i < mesh->neighbour_count; i++) {
        const PeerReport *link = &mesh->neighbours[i]->report;
        if (link->state >= PEER_DOWN && (may_add || wire_list_has(before, link->id))) {
            wire_put_text(&note, link->id);
        }
    }
    board_post_note(mesh, TOPIC, buffer_slice(&note));
    buffer_free(&note);
}

void reach_note_return(Mesh *mesh) {
    post_broken_links(mesh, false);
}

static void search(const Mesh *mesh, Reach *reach) {
    const Topology *topology = reach->topology;
    size_t *queue = mem_alloc(topology->count, sizeof *queue);
    size_t self = member_find(topology->members, topology->count, mesh->config.id);
    if (self < topology->count) {
        reach->reached[queue[reach->count++] = self] = true;
    }
    for (size_t next = 0; next < reach->count; next++) {
        Slice broken = board_note(mesh, TOPIC, topology->members[queue[next]].id);
        for (size_t i = 0; i < topology->count; i++) {
            if (!reach->reached[i] && topology_links(topology, queue[next], i) &&
                !wire_list_has(broken, topology->members[i].id)) {
                reach->reached[queue[reach->count++] = i] = true;
            }
        }
    }
    free(queue);
}

void mesh_survey(Mesh *mesh) {
    post_broken_links(mesh, true);
    const Topology *topology = mesh_topology(mesh);
    Reach *reach = &mesh->reach;
    if (reach->topology != topology || reach->board_changes != mesh->board.changes) {
        free(reach->reached);
        *reach =
            (Reach){topology, mesh->board.changes, mem_alloc(topology->count, sizeof(bool)), 0};
        search(mesh, reach);
    }
}

/* An old survey says nothing once the board has changed. */
static bool is_surveyed(const Mesh *mesh) {
    return mesh->reach.reached && mesh->reach.board_changes == mesh->board.changes;
}

bool mesh_reaches(const Mesh *mesh, size_t member) {
    return !is_surveyed(mesh) || mesh->reach.reached[member];
}

size_t mesh_reached_count(const Mesh *mesh) {
    return is_surveyed(mesh) ? mesh->reach.count : mesh_topology(mesh)->count;
}
