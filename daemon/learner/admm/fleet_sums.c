/* An agent's place in the tree of totals.h, and the moments that go up and down it. */
#include "daemon/learner/admm/admm.h"

#include <stdlib.h>

TreeSetting admm_tree_setting(const Learner *learner) {
    const Topology *topology = mesh_topology(learner->mesh);
    return (TreeSetting){
        .place = (uint32_t)member_find(topology->members, topology->count, learner->id),
        .member_count = (uint32_t)topology->count,
        .target_count = features_spec(learner->map)->target_count,
        .half_life_s = learner_settings(learner)->half_life.seconds,
    };
}

/* Rows that leave the fleet move its fit as much as rows that join. */
static void earn(Learner *learner, double fleet_rows) {
    Admm *admm = learner->learning;
    const ModelSpec *model = features_spec(learner->map);
    double numbers = fleet_rows * (double)(model->input_count + model->target_count) /
                     (double)mesh_topology(learner->mesh)->count;
    threshold_spend(&admm->threshold,
                    -numbers / (double)(admm->size * size_max(learner->channel.peer_count, 1)));
}

/* `parts` holds the agent's own, then its stand-ins', then its children's. */
static void mix_moments(Admm *admm, const MomentsPart *parts, size_t standing, size_t count,
                        double half_life_s) {
    uint64_t key = standing;
    for (size_t i = 0; i < count; i++) {
        key = key * 31 + moments_tag(parts[i].moments);
    }
    if (key != admm->moments_key) {
        admm->moments_key = key;
        moments_release(admm->moments[MOMENTS_OWN]);
        moments_release(admm->moments[MOMENTS_SUBTREE]);
        admm->moments[MOMENTS_OWN] = moments_mix(parts, standing, half_life_s);
        admm->moments[MOMENTS_SUBTREE] = moments_mix(parts, count, half_life_s);
    }
}

/* A new metric costs every agent a factorisation, so the root takes one up only when it must. */
static void follow_moments(Admm *admm, const Edge *parent) {
    InputMoments **own = admm->moments;
    const InputMoments *fleet = parent ? parent->moments[MOMENTS_FLEET] : own[MOMENTS_SUBTREE];
    const InputMoments *metric = parent ? parent->moments[MOMENTS_METRIC] : NULL;
    bool is_new = moments_tag(fleet) != moments_tag(own[MOMENTS_FLEET]);
    if (!parent && fleet &&
        (!own[MOMENTS_METRIC] || (is_new && moments_differ(own[MOMENTS_METRIC], fleet)))) {
        metric = fleet;
    }
    if (fleet && is_new) {
        admm_set_moments(&own[MOMENTS_FLEET], fleet);
        admm->needs_step = true;
    }
    if (metric) {
        admm_set_moments(&own[MOMENTS_METRIC], metric);
    }
}

static void update_moments(Admm *admm, double half_life_s) {
    MomentsPart *parts = mem_alloc(1 + admm->edge_count, sizeof *parts);
    size_t count = 0;
    parts[count++] = (MomentsPart){admm->batches.moments, 1};
    for (Edge **edge = admm->edges; edge < admm->edges + admm->edge_count; edge++) {
        if ((*edge)->stand_in_weight > 0) {
            parts[count++] = (MomentsPart){(*edge)->moments[MOMENTS_OWN], (*edge)->note.share};
        }
    }
    size_t standing = count;
    const Edge *parent = NULL;
    for (Edge **edge = admm->edges; edge < admm->edges + admm->edge_count; edge++) {
        parent = &(*edge)->note == admm->tree.parent ? *edge : parent;
        if (edge_is_live(*edge) && tree_has_child(&admm->tree, &(*edge)->note)) {
            parts[count++] = (MomentsPart){(*edge)->moments[MOMENTS_SUBTREE], 1};
        }
    }
    mix_moments(admm, parts, standing, count, half_life_s);
    follow_moments(admm, parent);
    free(parts);
}

void admm_update_tree(Learner *learner) {
    Admm *admm = learner->learning;
    if (!admm->is_tree_stale) {
        return;
    }
    TreeSetting setting = admm_tree_setting(learner);
    const TreeNote **heard = mem_alloc(admm->edge_count, sizeof(const TreeNote *));
    size_t count = 0;
    admm->standing = admm->own;
    for (Edge **edge = admm->edges; edge < admm->edges + admm->edge_count; edge++) {
        if (edge_is_live(*edge)) {
            heard[count++] = &(*edge)->note;
        } else if ((*edge)->is_heard) {
            totals_add(&admm->standing, &(*edge)->note.stake, &setting);
        }
    }
    Totals before = admm->tree.fleet;
    tree_update(&admm->tree, &setting, &admm->standing, heard, count);
    free(heard);
    update_moments(admm, setting.half_life_s);
    admm->is_tree_stale = false;
    admm->needs_step |= totals_are_news(&before, &admm->tree.fleet, &setting, true);
    if (before.rows != admm->tree.fleet.rows) {
        earn(learner, fabs((double)admm->tree.fleet.rows - (double)before.rows));
        admm->grew_ms = learner->core->now.monotonic_ms;
    }
}

TreeNote admm_note(const Learner *learner, const Edge *edge) {
    const Admm *admm = learner->learning;
    size_t live = !edge_is_live(edge);
    size_t place = 0;
    for (size_t i = 0; i < admm->edge_count; i++) {
        place = admm->edges[i] == edge ? live : place;
        live += edge_is_live(admm->edges[i]);
    }
    return tree_note(&admm->tree, &edge->note, &admm->standing, place % live, live);
}

AdmmScale admm_wanted_scale(const Learner *learner) {
    const Admm *admm = learner->learning;
    const Totals *fleet = &admm->tree.fleet;
    return (AdmmScale){ldexp(1, fleet->scale), learner_settings(learner)->penalty.lambda,
                       (uint32_t)fmax(round(fleet->places), 1), admm->moments[MOMENTS_METRIC],
                       fleet->softness};
}
