/* When an admm agent takes a step, and has something to say. */
#include "daemon/learner/admm/admm.h"

enum {
    /* While rows pour in, steps follow the ticks. After this lull they follow the neighbours. */
    LULL_MS = 100,
    /* The tree passes through scales that nobody should work under. */
    SCALE_DELAY_MS = 60,
};

bool admm_is_fitting_own(const Learner *learner) {
    const Admm *admm = learner->learning;
    return admm->fitted != admm->batches.latest;
}

/* Once there is a batch, withheld rows count as soon as they are learned. */
static void take_up_sums(Learner *learner, bool is_new) {
    Admm *admm = learner->learning;
    const Batches *batches = &admm->batches;
    const Summary *sums = batches->shared ? batches->shared->sums : NULL;
    const Capture *counted = admm->fitted && (!sums || admm->fitted->rows >= batches->shared->rows)
                                 ? admm->fitted
                                 : batches->shared;
    uint64_t rows =
        sums && !learner_is_forgotten(learner)
            ? batches_counted_rows(learner, counted) - batches_home_rows(batches, counted)
            : 0;
    if (!is_new && rows == admm->own.rows) {
        return;
    }
    admm->own.rows = rows;
    admm->own.weight = sums ? sums->weight : 0;
    admm->own.time_s = sums && learner_settings(learner)->half_life.seconds > 0 ? sums->time_s : 0;
    admm->has_new_sums |= is_new;
    admm->needs_step = admm->is_tree_stale = true;
}

/* Over a new link, the end that knows of fewer rows listens first, so that it does not drag the
 * other towards a poorer fit. */
bool admm_has_move(const Learner *learner, const Edge *edge) {
    const Admm *admm = learner->learning;
    const AdmmLink *vectors = &edge->vectors;
    if (!vectors->next || !edge_is_live(edge) || edge->scale_tag != admm->scale_tag) {
        return false;
    }
    if (!vectors->told) {
        return vectors->held || admm->estimate->rows >= edge->note.totals.rows;
    }
    return vectors->move > threshold_value(&admm->threshold, learner_settings(learner)->tolerance);
}

typedef struct {
    size_t awaited; /* they are neither up nor down yet */
    size_t fresh;   /* of those that are up: they have spoken since the last step */
    size_t late;    /* they are expected to, and have not */
    size_t unsent;  /* they are due a vector */
    size_t unlike;  /* they work under another scale */
} Neighbours;

static Neighbours count_neighbours(Learner *learner) {
    const Admm *admm = learner->learning;
    Neighbours count = {0};
    for (Peer *peer = learner->channel.peers;
         peer < learner->channel.peers + learner->channel.peer_count; peer++) {
        count.awaited += peer->report.state != PEER_UP && peer->report.state != PEER_DOWN;
        if (peer->report.state == PEER_UP && peer->weight > 0) {
            const Edge *edge = admm_edge(learner, peer);
            count.fresh += edge->is_fresh;
            count.late += edge->is_expected && !edge->is_fresh;
            count.unsent += admm_has_move(learner, edge);
            count.unlike += edge->scale_tag != admm->scale_tag && admm->tree.fleet.rows > 0;
        }
    }
    return count;
}

/* Returns whether a new scale is on its way. */
static bool follow_scale(Learner *learner) {
    Admm *admm = learner->learning;
    AdmmScale wanted = admm_wanted_scale(learner);
    uint32_t tag = admm_scale_tag(&wanted);
    if (tag != admm->wanted_tag) {
        admm->wanted_tag = tag;
        admm->wanted_ms = learner->core->now.monotonic_ms;
    }
    if (tag == admm->scale_tag || !wanted.metric) {
        return false;
    }
    if (admm->is_working || learner->core->now.monotonic_ms - admm->wanted_ms < SCALE_DELAY_MS) {
        return true;
    }
    /* Softness follows the fleet's own steps, so it must not earn them more messages. */
    AdmmScale as_soft = wanted;
    as_soft.softness = admm->scale.softness;
    if (admm_scale_tag(&as_soft) != admm->scale_tag) {
        threshold_start_afresh(&admm->threshold);
    }
    /* Inherited vectors are restated from the scale of a step, so they get one first. */
    if (admm->local->made_up || !admm->scale.metric) {
        admm_scale_set(&admm->scale, wanted);
    }
    learner_start_job(learner, admm_begin_job(learner, true));
    return false;
}

static void settle(Learner *learner, const Neighbours *neighbours) {
    Admm *admm = learner->learning;
    const Batches *batches = &admm->batches;
    const Capture *fitted = admm->fitted;
    bool has_all = learner->last_learned >= learner->take_over_sequence &&
                   (fitted ? fitted->sequence >= learner->take_over_sequence ||
                                 fitted->log_rows == learner->rows_learned
                           : learner->rows_learned == 0);
    bool has_shared = batches_are_alone(learner) || learner_is_forgotten(learner) ||
                      (!batches_is_full(batches, fitted) && !batches->is_borrowed &&
                       !batches->at_cut && !batches->released) ||
                      (batches->shared && batches_may_wait(learner));
    if (has_all && has_shared && !neighbours->awaited && !neighbours->unlike &&
        !learner->is_dormant && admm->tree.fleet.agents >= mesh_reached_count(learner->mesh)) {
        admm->own.unsettled = 0;
        admm->is_tree_stale = true;
        admm_update_tree(learner);
    }
}

void admm_advance(Learner *learner) {
    Admm *admm = learner->learning;
    uint64_t now_ms = learner->core->now.monotonic_ms;
    uint64_t tick_ms = learner_settings(learner)->tick_ms;
    if (learner->is_replaying) {
        admm->rows_at_start = learner->rows;
    }
    take_up_sums(learner, batches_advance(learner) || (admm->stepped != admm->batches.shared &&
                                                       !admm->has_new_sums && !admm->is_working));
    admm_tend_edges(learner);
    bool is_rescaling = follow_scale(learner);
    Neighbours neighbours = count_neighbours(learner);
    bool is_at_rest = !admm->is_working && !admm->needs_step && !neighbours.unsent && !is_rescaling;
    threshold_follow_wait(&admm->threshold, learner_is_awaited(learner) ? &learner->flush : NULL,
                          learner->flush_heard_ms, is_at_rest, now_ms);
    if (is_at_rest && admm_has_revision_due(admm)) {
        admm->needs_step = true;
        admm->revisions.steps = UINT16_MAX;
    } else if (is_at_rest && admm->own.unsettled) {
        settle(learner, &neighbours);
    }
    bool is_answered = now_ms - admm->grew_ms >= LULL_MS && neighbours.fresh &&
                       !neighbours.unsent && !neighbours.late;
    bool steps = admm->needs_step && !is_rescaling &&
                 (is_answered || now_ms - admm->stepped_ms >= tick_ms - tick_ms / 4);
    if (!admm->is_working && (steps || admm_is_fitting_own(learner))) {
        learner_start_job(learner, admm_begin_job(learner, steps));
    }
    batches_learn(learner);
}

void admm_step_now(Learner *learner) {
    Admm *admm = learner->learning;
    admm->fitted = capture_retain(admm->batches.latest);
    take_up_sums(learner, true);
    capture_release(admm->fitted);
    admm->fitted = NULL;
    admm_switch_edges(learner);
    admm->revisions.is_due = spec_class_count(features_spec(learner->map)) && admm->scale.metric;
    admm->revisions.steps = UINT16_MAX;
    Job *job = admm_begin_job(learner, true);
    job->run(job);
    job->finish(learner, job);
    job->release(job);
}
