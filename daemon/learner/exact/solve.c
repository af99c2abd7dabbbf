/* Solves: one at a time, only after a change, and within a twentieth of the time while changes keep
 * coming. */
#include "daemon/learner/exact/exact.h"

#include "proto/fit/loss.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SOLVE_MS_PER_SECOND = 50,
    SOLVE_BURST_MS = 300,
    /* On a crowded machine a solve mostly waits for a core. This bounds the pause that follows. */
    MAX_CHARGE_MS = 400,
    MIN_LULL_MS = 200,
};

typedef struct {
    Job job;
    const FeatureMap *map;
    const Learning *learning;
    SummarySet summaries;
    Origins forgotten;
    uint64_t started_ms;
    Origin own;
    Summary *others; /* of all origins but that; NULL under a quadratic loss */
    Estimate *estimate;
    Error error;
} SolveJob;

static Solution *solution_new(Estimate *estimate) {
    Solution *solution = mem_alloc(1, sizeof *solution);
    solution->estimate = estimate;
    return solution;
}

void solution_free(Solution *solution) {
    if (solution) {
        estimate_release(solution->estimate);
        origins_free(&solution->covered);
        origins_free(&solution->forgotten);
        free(solution);
    }
}

static Estimate *empty_estimate(const FeatureMap *map) {
    return estimate_new(features_width(map), spec_output_count(features_spec(map)));
}

void exact_init_solver(Learner *learner) {
    Exact *exact = learner->learning;
    exact->solution = solution_new(empty_estimate(learner->map));
    exact->solve_time = (Allowance){SOLVE_MS_PER_SECOND, SOLVE_BURST_MS, SOLVE_BURST_MS,
                                    learner->core->now.monotonic_ms};
}

/* Every agent adds in the order of origins, so equal summaries give equal models, bit for bit. */
static bool add_up(SolveJob *job, Summary *total) {
    const Origin *own = origins_find(&job->summaries.origins, &job->own);
    for (size_t i = 0; i < job->summaries.origins.count; i++) {
        const Blob *blob = job->summaries.items[i].summary;
        if (!blob) {
            continue;
        }
        Summary *part = summary_decode(blob_slice(blob), job->map, job->learning, &job->error);
        if (!part) {
            return error_prefix(&job->error, "the summary of %s",
                                job->summaries.origins.items[i].id);
        }
        summary_add(total, part);
        if (job->others && &job->summaries.origins.items[i] != own) {
            summary_add(job->others, part);
        }
        summary_free(part);
    }
    return true;
}

static void run(Job *base) {
    SolveJob *job = (SolveJob *)base;
    Summary *total = summary_new(job->map, job->learning);
    if (!loss_of(features_spec(job->map))->is_quadratic) {
        job->others = summary_new(job->map, job->learning);
    }
    if (add_up(job, total)) {
        job->estimate = summary_rows(total)
                            ? summary_solve(total, job->map, job->learning, &job->error)
                            : empty_estimate(job->map);
    }
    summary_free(total);
}

static void finish(Learner *learner, Job *base) {
    SolveJob *job = (SolveJob *)base;
    Exact *exact = learner->learning;
    exact->is_solving = false;
    exact->solve_ms = learner->core->now.monotonic_ms - job->started_ms;
    allowance_spend(&exact->solve_time, (double)size_min(exact->solve_ms, MAX_CHARGE_MS),
                    learner->core->now.monotonic_ms);
    if (!job->estimate) {
        if (!*exact->problem) {
            learner_notice(learner, true, "cannot solve, so the last model stays: %s",
                           job->error.message);
        }
        snprintf(exact->problem, sizeof exact->problem, "it cannot solve: %s", job->error.message);
        return;
    }
    exact->problem[0] = '\0';
    solution_free(exact->solution);
    exact->solution = solution_new(job->estimate);
    exact->solution->covered = origins_copy(&job->summaries.origins);
    exact->solution->forgotten = origins_copy(&job->forgotten);
    learner->round += job->estimate->rows > 0;
    job->estimate = NULL;
    if (job->others) {
        revisions_note_solve(learner, job->others);
        job->others = NULL;
    }
}

static void release(Job *base) {
    SolveJob *job = (SolveJob *)base;
    summary_set_free(&job->summaries);
    origins_free(&job->forgotten);
    summary_free(job->others);
    estimate_release(job->estimate);
    free(job);
}

static Job *begin(Learner *learner) {
    Exact *exact = learner->learning;
    SolveJob *job = mem_alloc(1, sizeof *job);
    *job = (SolveJob){
        .job = {.run = run, .finish = finish, .release = release},
        .map = learner->map,
        .learning = learner_settings(learner),
        .summaries = summary_set_copy(&exact->summaries),
        .forgotten = origins_copy(&learner->forgotten),
        .own = learner_origin(learner, 0),
        .started_ms = learner->core->now.monotonic_ms,
    };
    exact->is_solving = true;
    exact->needs_solve = false;
    return &job->job;
}

void exact_solve(Learner *learner) {
    const Exact *exact = learner->learning;
    uint64_t now_ms = learner->core->now.monotonic_ms;
    if (!exact->needs_solve || exact->is_solving) {
        return;
    }
    bool is_lull = learner->rows == learner->rows_learned &&
                   now_ms - exact->changed_ms >= size_max(MIN_LULL_MS, exact->solve_ms);
    if (is_lull || allowance_balance(&exact->solve_time, now_ms) > 0) {
        learner_start_job(learner, begin(learner));
    }
}

void exact_solve_now(Learner *learner) {
    Job *job = begin(learner);
    run(job);
    finish(learner, job);
    release(job);
}
