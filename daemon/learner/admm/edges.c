/* What an admm agent keeps of each neighbour, and when it lets that go. */
#include "daemon/learner/admm/admm.h"

#include <stdlib.h>
#include <string.h>

static Edge *find_or_add(Admm *admm, const char id[AGENT_ID_SIZE]) {
    for (size_t i = 0; i < admm->edge_count; i++) {
        if (strcmp(admm->edges[i]->origin.id, id) == 0) {
            return admm->edges[i];
        }
    }
    Edge *edge = mem_alloc(1, sizeof *edge);
    memcpy(edge->origin.id, id, AGENT_ID_SIZE);
    admm->edges = mem_resize(admm->edges, admm->edge_count + 1, sizeof(Edge *));
    return admm->edges[admm->edge_count++] = edge;
}

Edge *admm_edge(Learner *learner, Peer *peer) {
    AdmmPeer *link = peer->link;
    if (!link->edge) {
        link->edge = find_or_add(learner->learning, peer->report.id);
    }
    return link->edge;
}

void admm_set_vector(const Admm *admm, double **vector, uint32_t *tag, double *values) {
    free(*vector);
    *vector = values;
    Slice bytes = {(const char *)values, admm->size * sizeof *values};
    *tag = values ? (uint32_t)wire_hash(bytes) | 1 : 0;
}

static void clear_edge(Admm *admm, Edge *edge) {
    free(edge->vectors.held);
    free(edge->vectors.told);
    free(edge->vectors.next);
    *edge = (Edge){.origin = edge->origin};
    admm->is_tree_stale = admm->needs_step = true;
    admm->threshold.spent_rounds = 0;
}

TreeSetting admm_tree_setting(const Learner *learner) {
    const Topology *topology = mesh_topology(learner->mesh);
    return (TreeSetting){
        .place = (uint32_t)member_find(topology->members, topology->count, learner->id),
        .member_count = (uint32_t)topology->count,
        .target_count = learner->recipe->model.target_count,
        .half_life_s = learner_settings(learner)->half_life.seconds,
    };
}

/* Rows that leave the fleet move its fit as much as rows that join. */
static void earn(Learner *learner, double fleet_rows) {
    Admm *admm = learner->learning;
    const ModelSpec *model = &learner->recipe->model;
    double numbers = fleet_rows * (double)(model->input_count + model->target_count) /
                     (double)mesh_topology(learner->mesh)->count;
    threshold_spend(&admm->threshold,
                    -numbers / (double)(admm->size * size_max(learner->channel.peer_count, 1)));
}

static void update_tree(Learner *learner) {
    Admm *admm = learner->learning;
    const TreeNote **heard = mem_alloc(learner->channel.peer_count, sizeof(const TreeNote *));
    size_t count = 0;
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        const Edge *edge = admm_edge(learner, &learner->channel.peers[i]);
        if (edge->is_heard) {
            heard[count++] = &edge->note;
        }
    }
    TreeSetting setting = admm_tree_setting(learner);
    TreeNote before = {.totals = admm->tree.fleet};
    tree_update(&admm->tree, &setting, &admm->own, heard, count);
    TreeNote after = {.totals = admm->tree.fleet};
    free(heard);
    admm->is_tree_stale = false;
    admm->needs_step |= tree_note_is_news(&before, &after, &setting, true);
    if (before.totals.rows != after.totals.rows) {
        earn(learner, fabs((double)after.totals.rows - (double)before.totals.rows));
        admm->grew_ms = learner->core->now.monotonic_ms;
    }
}

/* An agent that reaches nobody is likelier to be cut off than to be the last one left. It keeps
 * what it was told, and so goes on serving the fleet's model. */
static void drop_silent(Learner *learner) {
    bool reaches_anyone = false;
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        reaches_anyone |= learner->channel.peers[i].report.state == PEER_UP;
    }
    uint64_t now_ms = learner->core->now.monotonic_ms;
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        Edge *edge = admm_edge(learner, &learner->channel.peers[i]);
        bool is_up = learner->channel.peers[i].report.state == PEER_UP;
        if (is_up || !reaches_anyone || !edge->silent_since_ms) {
            edge->silent_since_ms = now_ms;
        }
        double silent_s = (double)(now_ms - edge->silent_since_ms) / 1000;
        bool is_forgotten = learner->channel.peers[i].report.state >= PEER_DOWN &&
                            origins_find(&learner->forgotten, &edge->origin);
        if (edge->is_heard &&
            (silent_s >= learner_settings(learner)->max_silence_s || is_forgotten)) {
            learner_notice(learner, true,
                           "peer %s is silent, so its rows leave the model until it is back",
                           edge->origin.id);
            clear_edge(learner->learning, edge);
        }
    }
}

void admm_tend_edges(Learner *learner) {
    drop_silent(learner);
    if (((const Admm *)learner->learning)->is_tree_stale) {
        update_tree(learner);
    }
}

void admm_prune_edges(Learner *learner) {
    Admm *admm = learner->learning;
    size_t kept = 0;
    for (size_t i = 0; i < admm->edge_count; i++) {
        Edge *edge = admm->edges[i];
        if (channel_peer(&learner->channel, edge->origin.id)) {
            admm->edges[kept++] = edge;
        } else {
            clear_edge(admm, edge);
            free(edge);
        }
    }
    admm->edge_count = kept;
    admm->needs_step = true;
    admm->threshold.spent_rounds = 0;
    update_tree(learner);
}

void admm_free_edges(Admm *admm) {
    for (size_t i = 0; i < admm->edge_count; i++) {
        clear_edge(admm, admm->edges[i]);
        free(admm->edges[i]);
    }
    free(admm->edges);
}

void admm_encode_edges(const Learner *learner, Buffer *out) {
    const Admm *admm = learner->learning;
    wire_put_u8(out, admm->tree.fleet.scale);
    origins_encode(&admm->known, out);
    for (size_t i = 0; i < admm->edge_count; i++) {
        const Edge *edge = admm->edges[i];
        if (edge->is_heard) {
            wire_put_u8(out, true);
            origin_encode(&edge->origin, out);
            tree_note_encode(&edge->note, learner->recipe->model.target_count, out);
            admm_put_vector(admm, edge->vectors.held, out);
            admm_put_vector(admm, edge->vectors.told, out);
        }
    }
    wire_put_u8(out, false);
}

void admm_decode_edges(Learner *learner, WireReader *reader) {
    Admm *admm = learner->learning;
    admm->tree.fleet.scale = wire_get_u8(reader);
    origins_free(&admm->known);
    admm->known = origins_decode(reader);
    while (wire_get_u8(reader)) {
        Origin origin = origin_decode(reader);
        Edge *edge = find_or_add(admm, origin.id);
        edge->origin = origin;
        edge->is_heard = true;
        edge->note = tree_note_decode(reader, learner->recipe->model.target_count);
        admm_set_vector(admm, &edge->vectors.held, &edge->held_tag, admm_get_vector(admm, reader));
        admm_set_vector(admm, &edge->vectors.told, &edge->told_tag, admm_get_vector(admm, reader));
    }
    admm->is_tree_stale = admm->needs_step = true;
}
