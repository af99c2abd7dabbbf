#include "daemon/mesh/state.h"

#include <stdlib.h>
#include <string.h>

Mesh *mesh_new(Core *core, const MeshConfig *config, uint64_t salt) {
    uint64_t parts[] = {salt, core->now.monotonic_ms, 0};
    memcpy(&parts[2], &core->now.wall_s, sizeof(double));
    double rate = (double)config->max_bytes_per_second;
    Mesh *mesh = mem_alloc(1, sizeof *mesh);
    *mesh = (Mesh){
        .core = core,
        .config = *config,
        .session = wire_hash((Slice){(const char *)parts, sizeof parts}) | 1,
        .membership.topology = topology_retain(config->seed),
        .bandwidth = {rate, rate, rate, core->now.monotonic_ms},
    };
    return mesh;
}

void mesh_free(Mesh *mesh) {
    for (size_t i = 0; i < mesh->neighbour_count; i++) {
        neighbour_free(mesh->neighbours[i]);
    }
    free(mesh->neighbours);
    free(mesh->channels);
    free(mesh->reach.reached);
    inquiries_free(mesh);
    recent_map_free(&mesh->board.values);
    topology_release(mesh->membership.topology);
    free(mesh);
}

void mesh_advance(Mesh *mesh) {
    if (mesh->has_spare_neighbours) {
        neighbours_follow_topology(mesh);
    }
    inquiries_advance(mesh);
    gossip_dial(mesh);
}
