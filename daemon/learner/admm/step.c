/* When an admm agent takes up its new rows, takes a step, and has something to say. */
#include "daemon/learner/admm/admm.h"

#include "proto/fit/exact/sums.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* New sums cost a factorisation, which gets at most a tenth of the time. */
    PAUSE_PER_FACTOR_MS = 9,
    MAX_FACTOR_PAUSE_MS = 2000,
    /* While rows pour in, steps follow the ticks. After this lull they follow the neighbours. */
    LULL_MS = 200,
};

/* Of a link's weight in the topology. An agent's links then weigh about as much as its rows. */
static const double STRENGTH_PER_WEIGHT = 2;

typedef struct {
    Job job;
    AdmmLocal *local;
    bool has_new_sums;
    Summary *new_sums;
    uint64_t own_rows;
    Totals fleet;
    AdmmStep step;
    char (*ids)[AGENT_ID_SIZE]; /* of the step's links */
    double squared_errors[SPEC_MAX_TARGETS];
    Estimate *estimate; /* NULL after an error */
    Error error;
} StepJob;

static void offer_sums(Learner *learner, Summary *sums) {
    Admm *admm = learner->learning;
    summary_free(admm->new_sums);
    admm->new_sums = sums;
    admm->is_revised = false;
    admm->own.rows = sums ? learner->rows_learned : 0;
    admm->own.weight = sums ? sums->weight : 0;
    admm->own.time_s =
        sums && learner_settings(learner)->half_life.seconds > 0 ? summary_time(sums) : 0;
    admm->has_new_sums = admm->needs_step = admm->is_tree_stale = true;
}

static void on_learned(Learner *learner, Summary *captured) {
    Admm *admm = learner->learning;
    if (learner->own_sums->is_revised) {
        admm->is_revised = true;
        admm->stepped_rows = 0;
    }
    if (captured && !learner_is_forgotten(learner)) {
        offer_sums(learner, captured);
    } else {
        summary_free(captured);
    }
}

static void learn(Learner *learner) {
    Admm *admm = learner->learning;
    const OwnSums *sums = learner->own_sums;
    bool contributes = !learner_is_forgotten(learner);
    if (!contributes && admm->own.rows) {
        offer_sums(learner, NULL);
    }
    if (!sums->is_learning) {
        bool is_behind =
            admm->is_revised || admm->own.rows != learner->rows_learned + sums->queue.rows;
        bool captures = contributes && is_behind && !admm->has_new_sums &&
                        learner->core->now.monotonic_ms >= admm->capture_at_ms;
        own_sums_learn(learner, (LearnPlan){captures, sums->queue.count, NULL, on_learned});
    }
}

static void run(Job *base) {
    StepJob *job = (StepJob *)base;
    if (job->has_new_sums) {
        admm_local_set_sums(job->local, job->new_sums);
    }
    if (admm_step(job->local, &job->step, &job->error)) {
        job->estimate = admm_estimate(job->local, job->step.theta, job->fleet.rows,
                                      job->fleet.weight, job->fleet.squared_errors);
    }
}

static void take_moves(Learner *learner, StepJob *job) {
    bool knows_something = job->step.progress.weight > 0;
    for (size_t i = 0; i < job->step.link_count; i++) {
        knows_something |= job->step.links[i].held != NULL;
    }
    for (size_t i = 0; knows_something && i < job->step.link_count; i++) {
        AdmmLink *planned = &job->step.links[i];
        Peer *peer = channel_peer(&learner->channel, job->ids[i]);
        if (peer) {
            AdmmLink *vectors = &admm_edge(learner, peer)->vectors;
            free(vectors->next);
            vectors->next = planned->next;
            vectors->move = planned->move;
            vectors->needs_doubles = planned->needs_doubles;
            planned->next = NULL;
        }
    }
}

static void finish(Learner *learner, Job *base) {
    StepJob *job = (StepJob *)base;
    Admm *admm = learner->learning;
    uint64_t now_ms = learner->core->now.monotonic_ms;
    admm->is_stepping = false;
    if (job->has_new_sums) {
        admm->capture_at_ms = now_ms + size_min(PAUSE_PER_FACTOR_MS * (now_ms - admm->stepped_ms),
                                                MAX_FACTOR_PAUSE_MS);
    }
    if (!job->estimate) {
        if (!*admm->problem) {
            learner_notice(learner, true, "cannot solve, so the last model stays: %s",
                           job->error.message);
        }
        snprintf(admm->problem, sizeof admm->problem, "it cannot solve: %s", job->error.message);
        return;
    }
    admm->problem[0] = '\0';
    estimate_release(admm->estimate);
    admm->estimate = estimate_retain(job->estimate);
    memcpy(admm->trail, job->step.trail, admm->size * sizeof(double));
    admm->progress = job->step.progress;
    if (job->has_new_sums || admm->stepped_rows) {
        admm->stepped_rows = admm->is_revised ? 0 : job->own_rows;
    }
    admm->is_settled = !job->fleet.unsettled;
    for (size_t t = 0; t < learner->recipe->model.target_count; t++) {
        admm->own.squared_errors[t] = (float)fmin(job->squared_errors[t], FLT_MAX);
    }
    admm->is_tree_stale = true;
    learner->round += job->fleet.rows > 0;
    take_moves(learner, job);
}

static void release(Job *base) {
    StepJob *job = (StepJob *)base;
    for (size_t i = 0; i < job->step.link_count; i++) {
        free(job->step.links[i].held);
        free(job->step.links[i].told);
        free(job->step.links[i].next);
    }
    free(job->step.links);
    free(job->step.theta);
    free(job->step.trail);
    free(job->ids);
    summary_free(job->new_sums);
    estimate_release(job->estimate);
    free(job);
}

static double *copy_vector(const Admm *admm, const double *vector) {
    return vector ? mem_copy(vector, admm->size, sizeof *vector) : NULL;
}

static Job *begin(Learner *learner) {
    Admm *admm = learner->learning;
    const Totals *fleet = &admm->tree.fleet;
    double half_life_s = learner_settings(learner)->half_life.seconds;
    StepJob *job = mem_alloc(1, sizeof *job);
    *job = (StepJob){
        .job = {.run = run, .finish = finish, .release = release},
        .local = admm->local,
        .has_new_sums = admm->has_new_sums,
        .new_sums = admm->new_sums,
        .own_rows = admm->own.rows,
        .fleet = *fleet,
        .step = {.scale = {ldexp(1, fleet->scale), fleet->agents},
                 .decay = totals_decay(admm->own.time_s, fleet->time_s, half_life_s),
                 .links = mem_alloc(learner->channel.peer_count, sizeof(AdmmLink)),
                 .theta = mem_alloc(admm->size, sizeof(double)),
                 .trail = mem_copy(admm->trail, admm->size, sizeof(double)),
                 .squared_errors = job->squared_errors},
        .ids = mem_alloc(learner->channel.peer_count, AGENT_ID_SIZE),
    };
    for (Peer *peer = learner->channel.peers;
         peer < learner->channel.peers + learner->channel.peer_count; peer++) {
        Edge *edge = admm_edge(learner, peer);
        if (edge->is_heard) {
            memcpy(job->ids[job->step.link_count], peer->report.id, AGENT_ID_SIZE);
            job->step.links[job->step.link_count++] = (AdmmLink){
                .strength = STRENGTH_PER_WEIGHT * peer->weight,
                .held = copy_vector(admm, edge->vectors.held),
                .told = copy_vector(admm, edge->vectors.told),
                .next = mem_alloc(admm->size, sizeof(double)),
            };
        }
        edge->is_expected = edge->is_fresh;
        edge->is_fresh = false;
    }
    admm->new_sums = NULL;
    admm->has_new_sums = admm->needs_step = false;
    admm->is_stepping = true;
    admm->stepped_ms = learner->core->now.monotonic_ms;
    return &job->job;
}

/* Over a new link, the end that knows of fewer rows listens first, so that it does not drag the
 * other towards a poorer fit. */
bool admm_has_move(const Learner *learner, const Edge *edge) {
    const Admm *admm = learner->learning;
    const AdmmLink *vectors = &edge->vectors;
    if (!vectors->next || !edge->is_heard) {
        return false;
    }
    if (!vectors->told) {
        return vectors->held || admm->estimate->rows >= edge->note.totals.rows;
    }
    return vectors->move > threshold_value(&admm->threshold, learner_settings(learner)->tolerance);
}

typedef struct {
    size_t up;
    size_t fresh;  /* of those that are up: they have spoken since the last step */
    size_t late;   /* they are expected to, and have not */
    size_t unsent; /* they are due a vector */
} Neighbours;

static Neighbours count_neighbours(Learner *learner) {
    Neighbours count = {0};
    for (Peer *peer = learner->channel.peers;
         peer < learner->channel.peers + learner->channel.peer_count; peer++) {
        if (peer->report.state == PEER_UP) {
            const Edge *edge = admm_edge(learner, peer);
            count.up++;
            count.fresh += edge->is_fresh;
            count.late += edge->is_expected && !edge->is_fresh;
            count.unsent += admm_has_move(learner, edge);
        }
    }
    return count;
}

static bool awaits_neighbour(const Learner *learner) {
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        PeerState state = learner->channel.peers[i].report.state;
        if (state != PEER_UP && state != PEER_DOWN) {
            return true;
        }
    }
    return false;
}

void admm_advance(Learner *learner) {
    Admm *admm = learner->learning;
    uint64_t now_ms = learner->core->now.monotonic_ms;
    uint64_t tick_ms = learner_settings(learner)->tick_ms;
    learn(learner);
    admm_tend_edges(learner);
    Neighbours neighbours = count_neighbours(learner);
    bool is_at_rest = !admm->is_stepping && !admm->needs_step && !neighbours.unsent;
    threshold_follow_wait(&admm->threshold, learner_is_awaited(learner), learner->flush_heard_ms,
                          is_at_rest, now_ms);
    if (admm->own.unsettled && is_at_rest && !awaits_neighbour(learner) && !learner->is_dormant &&
        learner->last_learned >= learner->take_over_sequence &&
        admm->tree.fleet.agents >= mesh_reached_count(learner->mesh)) {
        admm->own.unsettled = 0;
        admm->is_tree_stale = true;
        admm_tend_edges(learner);
    }
    bool is_answered = now_ms - admm->grew_ms >= LULL_MS && neighbours.fresh &&
                       !neighbours.unsent && !neighbours.late;
    if (admm->needs_step && !admm->is_stepping &&
        (is_answered || now_ms - admm->stepped_ms >= tick_ms - tick_ms / 4)) {
        learner_start_job(learner, begin(learner));
    }
}

void admm_step_now(Learner *learner) {
    if (learner->rows_learned && !learner_is_forgotten(learner)) {
        offer_sums(learner, accumulator_summary(learner->own_sums->accumulator));
    }
    admm_prune_edges(learner);
    Job *job = begin(learner);
    run(job);
    finish(learner, job);
    release(job);
}
