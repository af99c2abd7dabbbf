/* What an admm agent keeps of each neighbour, and when it lets that go.
 *
 * A neighbour's last vector says how its rows, and those behind it, pull on the fit. So whoever is
 * out of reach or retired keeps its place just by its neighbours keeping that. */
#include "daemon/learner/admm/admm.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* While the tree changes, an agent may be counted twice for about this long. */
    MISCOUNT_MS = 5000,
    /* And its other neighbours may take this long to find that it is gone. */
    UNNOTICED_MS = 60000,
};

Edge *admm_find_edge(const Admm *admm, const char *id) {
    for (size_t i = 0; i < admm->edge_count; i++) {
        if (strcmp(admm->edges[i]->origin.id, id) == 0) {
            return admm->edges[i];
        }
    }
    return NULL;
}

Edge *admm_add_edge(Admm *admm, const char id[AGENT_ID_SIZE]) {
    Edge *edge = admm_find_edge(admm, id);
    if (!edge) {
        edge = mem_alloc(1, sizeof *edge);
        memcpy(edge->origin.id, id, AGENT_ID_SIZE);
        admm->edges = mem_resize(admm->edges, admm->edge_count + 1, sizeof(Edge *));
        admm->edges[admm->edge_count++] = edge;
    }
    return edge;
}

Edge *admm_edge(Learner *learner, Peer *peer) {
    AdmmPeer *link = peer->link;
    if (!link->edge) {
        link->edge = admm_add_edge(learner->learning, peer->report.id);
        link->echo = link->edge->claim;
    }
    return link->edge;
}

const Peer *admm_linked_peer(const Learner *learner, const Edge *edge) {
    const Peer *peer = channel_peer(&learner->channel, edge->origin.id);
    return peer && peer->weight > 0 ? peer : NULL;
}

bool admm_has_edges(const Learner *learner) {
    return ((const Admm *)learner->learning)->edge_count > 0;
}

void admm_set_vector(const Admm *admm, double **vector, uint32_t *tag, double *values) {
    free(*vector);
    *vector = values;
    Slice bytes = {(const char *)values, admm->size * sizeof *values};
    *tag = values ? (uint32_t)wire_hash(bytes) | 1 : 0;
}

void admm_set_moments(InputMoments **place, const InputMoments *moments) {
    InputMoments *old = *place;
    *place = moments_retain(moments);
    moments_release(old);
}

static void note_change(Admm *admm) {
    admm->is_tree_stale = admm->needs_step = true;
    admm->progress.agents = 0;
    threshold_start_afresh(&admm->threshold);
}

static void clear_edge(Admm *admm, Edge *edge) {
    free(edge->vectors.held);
    free(edge->vectors.told);
    free(edge->vectors.next);
    for (MomentsKind kind = 0; kind < MOMENTS_KINDS; kind++) {
        moments_release(edge->moments[kind]);
    }
    *edge = (Edge){.origin = edge->origin, .claim = edge->claim};
    note_change(admm);
}

static void stand_in(Learner *learner, Edge *edge, double weight, double time_s) {
    if (!edge->vectors.held) {
        clear_edge(learner->learning, edge);
        return;
    }
    edge->stand_in_weight = fmax(weight, 1);
    edge->stand_in_time_s = time_s;
    edge->missed_ms = 0;
    free(edge->vectors.next);
    edge->vectors.next = NULL;
    note_change(learner->learning);
    core_note_change(learner->core);
}

/* Other agents may be cut off behind it, so its link stays as strong as one that is not softened.
 */
static void stand_in_for_silent(Learner *learner, Edge *edge) {
    const Admm *admm = learner->learning;
    double strength = ldexp(edge->vectors.strength, admm->vectors_scale.softness);
    stand_in(learner, edge, strength * admm->scale.rows, admm->tree.fleet.time_s);
}

/* An agent that reaches nobody is likelier to be cut off than to be the last one left. It keeps
 * what it was told of the whole fleet. */
static void find_silent(Learner *learner) {
    bool is_cut_off = mesh_topology(learner->mesh)->count > 2;
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        is_cut_off &= learner->channel.peers[i].report.state != PEER_UP;
    }
    uint64_t now_ms = learner->core->now.monotonic_ms;
    for (Peer *peer = learner->channel.peers;
         peer < learner->channel.peers + learner->channel.peer_count; peer++) {
        Edge *edge = admm_edge(learner, peer);
        edge->is_up = peer->report.state == PEER_UP && peer->weight > 0;
        if (edge->is_up || is_cut_off || !edge->silent_since_ms) {
            edge->silent_since_ms = now_ms;
        }
        if (peer->report.state >= PEER_DOWN) {
            mesh_survey(learner->mesh);
        }
        double silent_s = (double)(now_ms - edge->silent_since_ms) / 1000;
        bool is_forgotten =
            peer->report.state >= PEER_DOWN && origins_find(&learner->forgotten, &edge->origin);
        if (edge_is_live(edge) &&
            (silent_s >= learner_settings(learner)->max_silence_s || is_forgotten)) {
            stand_in_for_silent(learner, edge);
        }
    }
}

/* A member that is in reach by some other way speaks for itself there. */
static bool needs_stand_in(Learner *learner, Edge *edge) {
    const Admm *admm = learner->learning;
    const Topology *topology = mesh_topology(learner->mesh);
    size_t member = member_find(topology->members, topology->count, edge->origin.id);
    uint64_t now_ms = learner->core->now.monotonic_ms;
    if (member < topology->count) {
        mesh_survey(learner->mesh);
    }
    if (member >= topology->count || !edge->missed_ms || !mesh_reaches(learner->mesh, member) ||
        admm->tree.fleet.agents < mesh_reached_count(learner->mesh) ||
        !topology_has(topology, learner->id)) {
        edge->missed_ms = now_ms;
    }
    bool is_peer = admm_linked_peer(learner, edge) != NULL;
    return now_ms - edge->missed_ms < (is_peer ? UNNOTICED_MS : MISCOUNT_MS) &&
           !origins_find(&learner->forgotten, &edge->origin);
}

void admm_tend_edges(Learner *learner) {
    Admm *admm = learner->learning;
    find_silent(learner);
    admm_update_tree(learner);
    size_t kept = 0;
    for (size_t i = 0; i < admm->edge_count; i++) {
        Edge *edge = admm->edges[i];
        if (edge->stand_in_weight > 0 && !needs_stand_in(learner, edge)) {
            clear_edge(admm, edge);
            core_note_change(learner->core);
        }
        if (edge->is_heard || channel_peer(&learner->channel, edge->origin.id)) {
            admm->edges[kept++] = edge;
        } else {
            free(edge);
        }
    }
    admm->edge_count = kept;
    admm_update_tree(learner);
}

void admm_switch_edges(Learner *learner) {
    Admm *admm = learner->learning;
    bool is_member = topology_has(mesh_topology(learner->mesh), learner->id);
    for (size_t i = 0; i < admm->edge_count; i++) {
        Edge *edge = admm->edges[i];
        const Totals *stake = &edge->note.stake;
        if (admm_linked_peer(learner, edge)) {
            continue;
        }
        if (!topology_has(mesh_topology(learner->mesh), edge->origin.id) && edge->is_heard &&
            stake->rows) {
            stand_in(learner, edge, stake->weight, stake->time_s);
        } else if (!topology_has(mesh_topology(learner->mesh), edge->origin.id) ||
                   (is_member && edge->is_up) || !edge->is_heard) {
            clear_edge(admm, edge);
        } else if (edge_is_live(edge)) {
            stand_in_for_silent(learner, edge);
        }
        edge->is_up = false;
    }
    note_change(admm);
    admm_tend_edges(learner);
}

void admm_free_edges(Admm *admm) {
    for (size_t i = 0; i < admm->edge_count; i++) {
        clear_edge(admm, admm->edges[i]);
        free(admm->edges[i]);
    }
    free(admm->edges);
}
