/* One fit at a time, only after a change, and within a twentieth of the time while changes keep
 * coming. */
#include "daemon/learner/state.h"

#include <stdlib.h>

enum {
    FIT_MS_PER_SECOND = 50,
    /* On a crowded machine a fit mostly waits for a core. This bounds the pause that follows. */
    MAX_CHARGE_MS = 1000,
    MIN_LULL_MS = 100,
};

typedef struct {
    Job job;
    const FeatureMap *map;
    PersonalBasis basis;
    Summary *own;
    KeptRows *kept;
    uint64_t started_ms;
    Personal *personal;
} FitJob;

void personal_fitter_free(PersonalFitter *fitter) {
    personal_release(fitter->personal);
    estimate_release(fitter->fitted.fleet);
    estimate_release(fitter->latest.fleet);
}

/* The learners that have sums replace their estimates, and never change one. */
static PersonalBasis present_basis(const Learner *learner) {
    return (PersonalBasis){(Estimate *)learner_estimate(learner), learner->rows_learned,
                           learner->method->covers_members(learner)};
}

static bool is_present(const Learner *learner, const PersonalBasis *basis) {
    const Estimate *estimate = learner_estimate(learner);
    bool is_alike = basis->fleet && estimate->epoch && basis->fleet->epoch == estimate->epoch;
    return (basis->fleet == estimate || is_alike) && basis->rows == learner->rows_learned;
}

static void set_basis(PersonalBasis *basis, PersonalBasis value) {
    estimate_retain(value.fleet);
    estimate_release(basis->fleet);
    *basis = value;
}

static void run(Job *base) {
    FitJob *job = (FitJob *)base;
    job->personal = personal_fit(job->basis.fleet, job->map, job->own, job->kept, base->give_way);
}

static void finish(Learner *learner, Job *base) {
    const FitJob *job = (FitJob *)base;
    PersonalFitter *fitter = &learner->personal;
    fitter->is_fitting = false;
    fitter->fit_ms = size_min(learner->core->now.monotonic_ms - job->started_ms, MAX_CHARGE_MS);
    allowance_spend(&fitter->fit_time, (double)fitter->fit_ms, learner->core->now.monotonic_ms);
    personal_release(fitter->personal);
    fitter->personal = personal_retain(job->personal);
    set_basis(&fitter->fitted, job->basis);
}

static void release(Job *base) {
    FitJob *job = (FitJob *)base;
    estimate_release(job->basis.fleet);
    summary_free(job->own);
    kept_rows_free(job->kept);
    personal_release(job->personal);
    free(job);
}

static Job *begin(Learner *learner) {
    FitJob *job = mem_alloc(1, sizeof *job);
    *job = (FitJob){
        .job = {.run = run, .finish = finish, .release = release},
        .map = learner->map,
        .own = accumulator_summary(learner->own_sums->accumulator),
        .kept = kept_rows_copy(learner->own_sums->kept),
        .started_ms = learner->core->now.monotonic_ms,
    };
    set_basis(&job->basis, present_basis(learner));
    learner->personal.is_fitting = true;
    learner->personal.fit_time.per_second = FIT_MS_PER_SECOND;
    learner->personal.fit_time.max = 1;
    return &job->job;
}

void personal_fitter_advance(Learner *learner) {
    PersonalFitter *fitter = &learner->personal;
    uint64_t now_ms = learner->core->now.monotonic_ms;
    if (!learner_settings(learner)->personal || is_present(learner, &fitter->fitted)) {
        return;
    }
    if (!is_present(learner, &fitter->latest)) {
        set_basis(&fitter->latest, present_basis(learner));
        fitter->changed_ms = now_ms;
    }
    if (fitter->is_fitting || learner->own_sums->is_learning) {
        return;
    }
    bool is_lull = learner->rows == learner->rows_learned &&
                   now_ms - fitter->changed_ms >= size_max(MIN_LULL_MS, fitter->fit_ms);
    if (is_lull || allowance_balance(&fitter->fit_time, now_ms) >= 0) {
        learner_start_job(learner, begin(learner));
    }
}

void personal_fitter_fit_now(Learner *learner) {
    if (learner_settings(learner)->personal) {
        Job *job = begin(learner);
        run(job);
        finish(learner, job);
        release(job);
    }
}

void personal_fitter_report(const Learner *learner, AgentReport *report) {
    const PersonalFitter *fitter = &learner->personal;
    report->personal = (PersonalReport){
        .rows = fitter->fitted.rows,
        .series = fitter->personal ? fitter->personal->series.count : 0,
        .is_behind = learner_settings(learner)->personal && !is_present(learner, &fitter->fitted),
    };
}
