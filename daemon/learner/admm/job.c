/* The work that an admm agent does off the loop: a step, a check of its sums of classes, and its
 * own estimate. */
#include "daemon/learner/admm/admm.h"

#include <cblas.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* New rows cost a factorisation, which gets at most a tenth of the time. */
    PAUSE_PER_FIT_MS = 9,
    MAX_FIT_PAUSE_MS = 2000,
    /* And more after each revision, which would otherwise chase a model that is still on its way.
     */
    STEPS_PER_CHECK = 12,
    /* So many revisions at most, until the fleet's rows have changed by a tenth or someone waits
       anew. */
    MAX_REVISIONS = 24,
    RENEWAL_ONE_IN = 10,
};

/* Of a link's weight in the topology. An agent's links then weigh about as much as its rows. */
static const double STRENGTH_PER_WEIGHT = 1.5;
/* The more agents, the further the rows of one can lie from the fleet's. So beyond this many, links
 * grow with the root of their number. */
static const double FEW_AGENTS = 12;
/* In log-odds: a smaller move of the model leaves sums of classes as good as they were. */
static const double MOVE_PER_CHECK = 0.02;

typedef struct {
    Job job;
    const Learning *learning;
    AdmmLocal *local;
    Totals totals;
    double places; /* that the agent stands for */
    FleetFit fit;
    Capture *shared;
    Estimate *estimate; /* the fleet's; NULL after an error */
    Error error;

    bool steps;
    /* It stands in for a member though all are in reach. */
    bool counts_twice;
    AdmmStep step;
    char (*ids)[AGENT_ID_SIZE]; /* of the step's links */
    double squared_errors[SPEC_MAX_CLASSES + SPEC_MAX_TARGETS];

    OpenRows *open_rows; /* NULL unless it checks the sums */
    Summary *revised;

    Capture *latest;
    bool is_latest_new;
    uint64_t home_rows;
    bool is_alone;
    OwnFit *own_fit;
    Estimate *own_estimate; /* the last, until run() replaces it */
} Work;

bool admm_has_revision_due(const Admm *admm) {
    return admm->revisions.is_due && admm->revisions.count < MAX_REVISIONS;
}

/* Over the fleet, these revisions are the steps of a damped Newton's method. */
static void revise(Work *work) {
    Summary *others = serving_others(work->local, &work->fit);
    if (others) {
        others->time_s = work->totals.time_s;
    }
    open_rows_set_others(work->open_rows, others);
    if (work->shared) {
        work->revised = open_rows_revise(work->open_rows, work->shared->rows, work->shared->anchor,
                                         work->fit.theta);
    }
}

/* Rows that stay home are newer than any that the fleet knows of, or else have faded with them. */
static void fit_own(Work *work) {
    const Summary *sums = work->latest->sums;
    double half_life_s = work->learning->half_life.seconds;
    double decay = totals_decay(work->totals.time_s, sums->time_s, half_life_s);
    FleetFit fit = work->fit;
    fit.weight *= decay;
    fit.shared.factor *= decay;
    Estimate *estimate = NULL;
    if (work->estimate->rows && work->local->made_up && serving_has_others(&fit)) {
        work->own_fit->decay = totals_decay(sums->time_s, work->totals.time_s, half_life_s);
        estimate = serving_own_estimate(work->local, &fit, work->estimate, work->own_fit);
        if (estimate) {
            estimate->rows += work->home_rows;
        }
    } else if (work->own_estimate && !work->is_latest_new && !work->own_fit->factor) {
        return;
    } else {
        own_fit_set(work->own_fit, sums);
        estimate = summary_solve(sums, work->local->map, work->learning, &work->error);
        if (estimate) {
            estimate->rows = work->latest->log_rows;
        }
    }
    if (estimate) {
        estimate_release(work->own_estimate);
        work->own_estimate = estimate;
    }
}

static void run(Job *base) {
    Work *work = (Work *)base;
    if (work->steps && work->step.scale.metric) {
        estimate_release(work->estimate);
        work->estimate = admm_step(work->local, &work->step, &work->error)
                             ? serving_fleet_estimate(work->local, &work->fit)
                             : NULL;
    }
    if (work->estimate && work->open_rows) {
        revise(work);
    }
    if (work->is_latest_new) {
        own_fit_set(work->own_fit, work->latest ? work->latest->sums : NULL);
    }
    if (!work->latest || (!work->home_rows && !work->is_alone)) {
        estimate_release(work->own_estimate);
        work->own_estimate = NULL;
    } else if (work->estimate) {
        fit_own(work);
    }
}

static void take_link(Admm *admm, Edge *edge, AdmmLink *planned, bool speaks) {
    AdmmLink *vectors = &edge->vectors;
    if (admm->is_restating) {
        admm_set_vector(admm, &vectors->held, &edge->held_tag, planned->held);
        admm_set_vector(admm, &vectors->told, &edge->told_tag, planned->told);
        planned->held = planned->told = NULL;
    }
    vectors->strength = planned->strength;
    if (speaks && edge_is_live(edge)) {
        free(vectors->next);
        vectors->next = planned->next;
        vectors->move = planned->move;
        vectors->needs_doubles = planned->needs_doubles;
        planned->next = NULL;
    }
}

static void take_links(Admm *admm, Work *work) {
    const AdmmStep *step = &work->step;
    bool knows_something = step->progress.weight > 0;
    for (size_t i = 0; i < step->link_count; i++) {
        knows_something |= step->links[i].held != NULL;
    }
    for (size_t i = 0; i < step->link_count; i++) {
        Edge *edge = admm_find_edge(admm, work->ids[i]);
        if (edge && edge->is_heard) {
            take_link(admm, edge, &step->links[i], knows_something && work->estimate);
        }
    }
    if (admm->is_restating) {
        admm_scale_set(&admm->vectors_scale, step->scale);
    }
    admm->is_restating = false;
}

static double moved_since(const Admm *admm, const double *probes) {
    double squares = 0;
    for (size_t k = 0; k < PROGRESS_SKETCH_SIZE; k++) {
        squares += pow(admm->probes[k] - probes[k], 2);
    }
    return sqrt(squares / PROGRESS_SKETCH_SIZE);
}

/* Steps go on long after they matter, and a personal model need not follow each. */
static void stamp_estimates(Learner *learner, bool is_new) {
    Admm *admm = learner->learning;
    if (is_new ||
        moved_since(admm, admm->epoch_probes) > learner_settings(learner)->tolerance / 2) {
        admm->epoch++;
        memcpy(admm->epoch_probes, admm->probes, sizeof admm->probes);
    }
    Estimate *estimates[] = {admm->estimate, admm->own_estimate};
    for (size_t i = 0; i < COUNT_OF(estimates); i++) {
        if (estimates[i] && !estimates[i]->epoch) {
            estimates[i]->epoch = admm->epoch;
        }
    }
}

static void follow_revisions(Learner *learner, Work *work) {
    Admm *admm = learner->learning;
    Revisions *revisions = &admm->revisions;
    if (work->open_rows) {
        revisions->is_due = false;
        revisions->steps = 0;
        memcpy(revisions->probes, admm->probes, sizeof admm->probes);
    }
    if (work->revised && work->shared == admm->batches.shared && !admm->batches.is_borrowed) {
        size_t size = admm->estimate->target_count * admm->estimate->width;
        batches_revise(&admm->batches, work->revised,
                       mem_copy(open_rows_anchor(work->open_rows), size, sizeof(double)));
        work->revised = NULL;
        revisions->count++;
        revisions->is_unsaved = true;
    } else if (work->open_rows && revisions->is_unsaved) {
        revisions->is_unsaved = false;
        batches_save(learner);
    }
    revisions->is_due |=
        work->step.has_new_sums || moved_since(admm, revisions->probes) > MOVE_PER_CHECK;
    revisions->steps++;
    if (learner->flush.id != revisions->wait_id ||
        fabs((double)work->totals.rows - (double)revisions->fleet_rows) >
            (double)revisions->fleet_rows / RENEWAL_ONE_IN) {
        revisions->fleet_rows = work->totals.rows;
        revisions->wait_id = learner->flush.id;
        revisions->count = 0;
    }
}

static void finish_step(Learner *learner, Work *work) {
    Admm *admm = learner->learning;
    const AdmmStep *step = &work->step;
    estimate_release(admm->estimate);
    admm->estimate = estimate_retain(work->estimate);
    admm->progress = step->progress;
    admm->progress.agents = work->counts_twice ? 0 : work->totals.agents;
    admm->progress.scale = work->totals.rows ? admm->scale_tag ^ moments_tag(work->fit.moments) : 0;
    admm->progress.penalty_share = step->scale.metric ? work->places / step->scale.agents : 0;
    admm->reached = work->totals.agents;
    admm->is_settled = !work->totals.unsettled;
    if (!step->scale.metric) {
        return;
    }
    capture_release(admm->stepped);
    admm->stepped = capture_retain(work->shared);
    memcpy(admm->theta, step->theta, admm->size * sizeof(double));
    memcpy(admm->trail, step->trail, admm->size * sizeof(double));
    memcpy(admm->probes, step->probes, sizeof admm->probes);
    bool has_classes = spec_class_count(features_spec(learner->map)) > 0;
    for (size_t t = 0; !has_classes && t < admm->estimate->target_count; t++) {
        admm->own.squared_errors[t] = (float)fmin(work->squared_errors[t], FLT_MAX);
    }
    admm->own.stiffness = progress_stiffness(&step->progress);
    /* Under firm links again, the way that it moves no longer shows what is slowest. */
    admm->progress.curvature = fmin(step->progress.curvature, tree_least_stiffness(&admm->tree) *
                                                                  step->progress.metric_curvature);
    admm->tree.steps++;
    admm->is_tree_stale = true;
    if (has_classes) {
        follow_revisions(learner, work);
    }
}

static void note_problem(Learner *learner, const Error *error) {
    Admm *admm = learner->learning;
    if (error->kind == ERROR_NONE) {
        admm->problem[0] = '\0';
        return;
    }
    if (!*admm->problem) {
        learner_notice(learner, true, "cannot solve, so the last model stays: %s", error->message);
    }
    snprintf(admm->problem, sizeof admm->problem, "it cannot solve: %s", error->message);
}

static void finish(Learner *learner, Job *base) {
    Work *work = (Work *)base;
    Admm *admm = learner->learning;
    uint64_t now_ms = learner->core->now.monotonic_ms;
    admm->is_working = false;
    learner->own_sums->is_learning &= !work->open_rows;
    if (work->steps || work->is_alone) {
        note_problem(learner, &work->error);
    }
    take_links(admm, work);
    AdmmProgress before = admm->progress;
    uint64_t rows_before = admm->estimate->rows;
    bool was_settled = admm->is_settled;
    if (work->steps && work->estimate) {
        finish_step(learner, work);
    }
    learner->round += work->is_alone ? work->is_latest_new : work->steps && work->totals.rows > 0;
    estimate_release(admm->own_estimate);
    admm->own_estimate = work->own_estimate;
    work->own_estimate = NULL;
    stamp_estimates(
        learner, work->is_latest_new || work->step.has_new_sums ||
                     before.scale != admm->progress.scale || rows_before != admm->estimate->rows ||
                     was_settled != admm->is_settled || before.agents != admm->progress.agents);
    if (work->is_latest_new) {
        Batches *batches = &admm->batches;
        capture_release(admm->fitted);
        admm->fitted = capture_retain(work->latest);
        batches->capture_at_ms =
            now_ms + u64_min(PAUSE_PER_FIT_MS * (now_ms - batches->captured_ms), MAX_FIT_PAUSE_MS);
    }
}

static void release(Job *base) {
    Work *work = (Work *)base;
    for (size_t i = 0; i < work->step.link_count; i++) {
        free(work->step.links[i].held);
        free(work->step.links[i].told);
        free(work->step.links[i].next);
    }
    free(work->step.links);
    free(work->step.theta);
    free(work->step.trail);
    free((double *)work->step.start);
    free(work->ids);
    moments_release(work->fit.moments);
    capture_release(work->shared);
    capture_release(work->latest);
    summary_free(work->revised);
    estimate_release(work->estimate);
    estimate_release(work->own_estimate);
    free(work);
}

static double *copy_vector(const Admm *admm, const double *vector) {
    return vector ? mem_copy(vector, admm->size, sizeof *vector) : NULL;
}

static AdmmLink plan_link(const Learner *learner, const Edge *edge) {
    const Admm *admm = learner->learning;
    const Peer *peer = edge_is_live(edge) ? admm_linked_peer(learner, edge) : NULL;
    double members = (double)mesh_topology(learner->mesh)->count;
    double per_weight =
        ldexp(STRENGTH_PER_WEIGHT * sqrt(fmax(members / FEW_AGENTS, 1)), -admm->scale.softness);
    double strength = peer ? per_weight * peer->weight : edge->stand_in_weight / admm->scale.rows;
    double half_life_s = peer ? 0 : learner_settings(learner)->half_life.seconds;
    return (AdmmLink){
        .strength = strength,
        .former_strength = edge->vectors.strength > 0 ? edge->vectors.strength : strength,
        .held = copy_vector(admm, edge->vectors.held),
        .told = copy_vector(admm, edge->vectors.told),
        .decay = totals_decay(edge->stand_in_time_s, admm->tree.fleet.time_s, half_life_s),
        .next = peer ? mem_alloc(admm->size, sizeof(double)) : NULL,
    };
}

static void plan_links(Learner *learner, Work *work) {
    Admm *admm = learner->learning;
    AdmmStep *step = &work->step;
    step->links = mem_alloc(admm->edge_count, sizeof(AdmmLink));
    work->ids = mem_alloc(admm->edge_count, AGENT_ID_SIZE);
    uint32_t tag = admm_scale_tag(&admm->scale);
    admm->is_restating = tag != admm->scale_tag || step->start;
    admm->scale_tag = tag;
    for (size_t i = 0; i < admm->edge_count; i++) {
        Edge *edge = admm->edges[i];
        if (edge->is_heard) {
            memcpy(work->ids[step->link_count], edge->origin.id, AGENT_ID_SIZE);
            AdmmLink link = step->links[step->link_count++] = plan_link(learner, edge);
            admm->is_restating |= link.strength != link.former_strength;
        }
        work->counts_twice |= edge->stand_in_weight > 0 &&
                              work->totals.agents == mesh_topology(learner->mesh)->count &&
                              topology_has(mesh_topology(learner->mesh), edge->origin.id);
        edge->is_expected = edge->is_fresh;
        edge->is_fresh = false;
    }
    for (size_t i = 0; admm->is_restating && i < admm->edge_count; i++) {
        free(admm->edges[i]->vectors.next);
        admm->edges[i]->vectors.next = NULL;
    }
}

static void plan_step(Learner *learner, Work *work) {
    Admm *admm = learner->learning;
    const InputMoments *moments = work->fit.moments;
    AdmmStep *step = &work->step;
    step->scale = admm->scale;
    step->own = work->fit.shared;
    step->has_new_sums = admm->has_new_sums;
    step->unit_rows = spec_class_count(features_spec(learner->map)) && moments
                          ? fmax(moments->weight / admm->scale.agents, admm->scale.rows)
                          : admm->scale.rows;
    step->secret =
        work->shared && work->shared->secret ? work->shared->secret + 2 * learner->round : 0;
    step->start = admm->start;
    step->trail = copy_vector(admm, admm->trail);
    step->squared_errors = work->squared_errors;
    plan_links(learner, work);
    admm->start = NULL;
    admm->has_new_sums = false;
    OwnSums *sums = learner->own_sums;
    if (admm_has_revision_due(admm) &&
        admm->revisions.steps >= STEPS_PER_CHECK * (1 + 2 * admm->revisions.count) &&
        !sums->is_learning) {
        work->open_rows = accumulator_open_rows(sums->accumulator);
        sums->is_learning = true;
    }
}

Job *admm_begin_job(Learner *learner, bool steps) {
    Admm *admm = learner->learning;
    const Batches *batches = &admm->batches;
    Capture *shared = steps && admm->scale.metric ? batches->shared : admm->stepped;
    Capture *latest = learner_is_forgotten(learner) ? NULL : batches->latest;
    Work *work = mem_alloc(1, sizeof *work);
    *work = (Work){
        .job = {.run = run, .finish = finish, .release = release},
        .learning = learner_settings(learner),
        .local = admm->local,
        .totals = admm->tree.fleet,
        .places = admm->standing.places,
        .shared = capture_retain(shared),
        .estimate = estimate_retain(admm->estimate),
        .steps = steps,
        .step = {.theta = copy_vector(admm, admm->theta)},
        .latest = capture_retain(batches->latest),
        .is_latest_new = admm_is_fitting_own(learner),
        .home_rows = latest && latest->rows > (shared ? shared->rows : 0)
                         ? latest->rows - (shared ? shared->rows : 0)
                         : 0,
        .is_alone = latest && batches_are_alone(learner),
        .own_fit = &admm->own_fit,
        .own_estimate = admm->own_estimate ? estimate_retain(admm->own_estimate) : NULL,
    };
    double decay = totals_decay(shared ? shared->sums->time_s : 0, work->totals.time_s,
                                work->learning->half_life.seconds);
    work->fit = (FleetFit){.theta = work->step.theta,
                           .shared = {shared ? shared->sums : NULL, decay},
                           .rows = work->totals.rows,
                           .weight = work->totals.weight,
                           .squared_errors = work->totals.squared_errors,
                           .moments = moments_retain(admm->moments[MOMENTS_FLEET])};
    if (steps && admm->scale.metric) {
        plan_step(learner, work);
    }
    if (steps) {
        admm->needs_step = false;
        admm->stepped_ms = learner->core->now.monotonic_ms;
    }
    admm->is_working = true;
    return &work->job;
}
