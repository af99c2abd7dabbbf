/* Which topology an agent follows, and how topologies spread. */
#include "daemon/mesh/state.h"

#include <inttypes.h>
#include <stdlib.h>

Membership mesh_membership(const Mesh *mesh) {
    return mesh->membership;
}

Topology *mesh_topology(const Mesh *mesh) {
    return mesh->membership.topology;
}

/* Says so if the fleet file holds another topology than the agent does. */
static void compare_file(Mesh *mesh) {
    const Topology *topology = mesh_topology(mesh);
    if (!topology_has(topology, mesh->config.id)) {
        core_notice(mesh->core, true, "this agent is no member of topology version %" PRIu64 ": %s",
                    topology->version,
                    mesh->membership.is_retired ? "it is retired, and can be stopped"
                                                : "it joins once `meshfit apply` has published it");
    } else if (topology->hash != mesh->config.seed->hash) {
        core_notice(mesh->core, false,
                    "the fleet's topology, version %" PRIu64 ", is in force and differs from the "
                    "fleet file's; to publish the file's, run `meshfit apply -c %s`",
                    topology->version, mesh->config.path);
    }
}

void mesh_resume(Mesh *mesh, Membership membership) {
    topology_retain(membership.topology);
    topology_release(mesh->membership.topology);
    mesh->membership = membership;
    free(mesh->reach.reached);
    mesh->reach = (Reach){0};
    compare_file(mesh);
    neighbours_follow_topology(mesh);
}

/* `source` names whoever gave it. */
static void adopt(Mesh *mesh, Topology *topology, const char *source) {
    Membership membership = mesh->membership;
    bool is_forward = topology_compare(topology, membership.topology) > 0;
    /* A new agent's own file ties with a fleet still at version 1; losing that tie retires no one.
     */
    bool was_in_fleet = membership.is_retired ||
                        (membership.has_joined && topology->version > membership.topology->version);
    membership.is_retired = was_in_fleet && !topology_has(topology, mesh->config.id);
    membership.topology = topology;
    core_notice(mesh->core, false, "adopted topology version %" PRIu64 ", with %zu agents, from %s",
                topology->version, topology->count, source);
    mesh_resume(mesh, membership);
    core_draw_ticket(mesh->core);
    for (size_t i = 0; i < mesh->neighbour_count; i++) {
        parcel_free(&mesh->neighbours[i]->outbox); /* it was written under another topology */
    }
    for (size_t i = 0; i < mesh->channel_count; i++) {
        mesh->channels[i]->ops->on_topology(mesh->channels[i]->owner, is_forward);
    }
}

bool mesh_offer_topology(Mesh *mesh, Topology *topology, Error *error) {
    int order = topology_compare(topology, mesh_topology(mesh));
    if (order < 0) {
        return error_set(error, ERROR_STALE,
                         "topology version %" PRIu64 " is older than the agent's, version %" PRIu64,
                         topology->version, mesh_topology(mesh)->version);
    }
    if (order > 0) {
        adopt(mesh, topology, "a request");
    }
    return true;
}

/* Version 1 is what some fleet file said. The one that agents have run beats that of an agent with
 * a new disk, whose file may have been edited and never applied. */
static int compare_with_own(const Mesh *mesh, const TopologyNote *note) {
    const Membership *own = &mesh->membership;
    int order = topology_note_compare(note, own->topology);
    bool are_rival_seeds = order != 0 && note->version == 1 && own->topology->version == 1;
    if (are_rival_seeds && note->is_shared != own->has_joined) {
        return note->is_shared ? 1 : -1;
    }
    return order;
}

static bool is_behind(const Mesh *mesh, const TopologyNote *theirs) {
    return theirs->version && compare_with_own(mesh, theirs) < 0;
}

bool membership_has_news(const Neighbour *neighbour) {
    return is_behind(neighbour->mesh, &neighbour->topology);
}

TopologyNote membership_write(const Mesh *mesh, const TopologyNote *theirs, Buffer *storage) {
    return topology_note_of(mesh_topology(mesh), mesh->membership.has_joined,
                            is_behind(mesh, theirs) ? storage : NULL);
}

bool membership_read(Mesh *mesh, const Frame *frame, bool is_confirmed, Error *error) {
    const TopologyNote *note = &frame->topology;
    if (note->encoded.size == 0 || compare_with_own(mesh, note) <= 0 ||
        (!is_confirmed && note->version <= mesh_topology(mesh)->version)) {
        return true;
    }
    Topology *topology = topology_note_open(note, error);
    if (!topology) {
        return false;
    }
    adopt(mesh, topology, frame->sender);
    topology_release(topology);
    return true;
}
