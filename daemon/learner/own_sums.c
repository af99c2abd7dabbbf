/* The accumulator gets one call for each record, however they are grouped into jobs, so the sums
 * of amounts are the same after a replay. */
#include "daemon/learner/state.h"

#include <stdlib.h>
#include <string.h>

enum {
    QUEUE_ROWS = 4096,
    QUEUE_RECORDS = 1024,
    /* This many records are learned side by side, if each is worth a job and a matrix. */
    MAX_PARTS = 2,
    MIN_PART_ROWS = 512,
    HISTORY_ROWS = 256,
};

typedef struct {
    Job job;
    LearnPlan plan;
    Accumulator *accumulator;
    KeptRows *kept;
    Guard *guard;
    RecordQueue queue;
    uint64_t last_sequence;
    Estimate *scorer;  /* NULL before there is a model */
    Model *served;     /* whose errors are tracked; NULL in a learner that is not yet serving */
    uint64_t all_rows; /* those still to be learned included */
    const ModelSpec *spec;
    RunningError error;
    double *squared_errors; /* parts x targets */
    size_t scored_rows[MAX_PARTS];
    uint64_t rows; /* learned so far, the withheld included */
    bool is_revised;
    GuardView *view;
    Summary *captured;
    AccumulatorPart *parts[MAX_PARTS]; /* of all its records, or of none */
    size_t unfinished_parts;
    size_t references; /* its parts' jobs, and itself once started */
} LearnJob;

/* The heavy step of one record. The last to finish starts the LearnJob, which then only merges. */
typedef struct {
    Job job;
    LearnJob *whole;
    size_t index;
} PartJob;

static void record_queue_free(RecordQueue *queue) {
    for (size_t i = 0; i < queue->count; i++) {
        parsed_record_free(&queue->records[i]);
    }
    free(queue->records);
    *queue = (RecordQueue){0};
}

OwnSums *own_sums_new(const Learner *learner) {
    OwnSums *sums = mem_alloc(1, sizeof *sums);
    sums->accumulator = accumulator_new(learner->map, learner_settings(learner));
    if (learner_settings(learner)->personal) {
        sums->kept =
            kept_rows_new(features_spec(learner->map), learner_settings(learner)->half_life);
    }
    sums->guard = learner_settings(learner)->guard ? guard_new(learner->map) : NULL;
    sums->tracks = tracks_new(learner->map);
    return sums;
}

void own_sums_free(OwnSums *sums) {
    if (sums) {
        record_queue_free(&sums->queue);
        accumulator_free(sums->accumulator);
        kept_rows_free(sums->kept);
        guard_free(sums->guard);
        tracks_release(sums->tracks);
        free(sums);
    }
}

bool own_sums_want_record(const Learner *learner) {
    const RecordQueue *queue = &learner->own_sums->queue;
    return queue->count < MAX_PARTS || (queue->rows < QUEUE_ROWS && queue->count < QUEUE_RECORDS);
}

void own_sums_take_record(Learner *learner, ParsedRecord *record) {
    RecordQueue *queue = &learner->own_sums->queue;
    queue->records =
        mem_reserve(queue->records, &queue->capacity, queue->count + 1, sizeof *queue->records);
    queue->rows += record->rows.count;
    queue->records[queue->count++] = parsed_record_take(record);
}

static void note_learned(LearnJob *job, const RowBlock *rows, double time_s, double *squared_errors,
                         size_t scored_rows) {
    running_error_add(&job->error, job->spec, squared_errors, scored_rows);
    memset(squared_errors, 0, job->spec->target_count * sizeof(double));
    if (job->kept) {
        kept_rows_add(job->kept, rows, time_s);
    }
}

static void learn(LearnJob *job, const RowBlock *rows, double time_s) {
    if (rows->count) {
        size_t scored =
            accumulator_add(job->accumulator, rows, time_s, job->scorer, job->squared_errors);
        note_learned(job, rows, time_s, job->squared_errors, scored);
    }
}

static void learn_screened(LearnJob *job, const RowBlock *rows, double time_s) {
    RowBlock admitted = block_new(rows->input_count, rows->target_count);
    size_t scored = guard_learn(job->guard, job->accumulator, rows, time_s, job->scorer,
                                job->squared_errors, &admitted);
    if (admitted.count) {
        note_learned(job, &admitted, time_s, job->squared_errors, scored);
    }
    block_free(&admitted);
}

static void learn_guarded(LearnJob *job, const ParsedRecord *record) {
    learn_screened(job, &record->rows, record->time_s);
    guard_watch(job->guard, &record->unlabelled, record->time_s);
    if (record->release.kind == RELEASE_NONE) {
        return;
    }
    RowBlock freed = block_new(record->rows.input_count, record->rows.target_count);
    guard_release(job->guard, record->release, record->time_s, &freed);
    job->is_revised |= freed.count > 0;
    /* The fleet has vouched for the change, but not for a fault that came after it. */
    (record->release.kind == RELEASE_CHANGE ? learn_screened : learn)(job, &freed, record->time_s);
    block_free(&freed);
}

static void learn_record(LearnJob *job, size_t index) {
    const ParsedRecord *record = &job->queue.records[index];
    if (job->served) {
        uint64_t through = job->rows + record->rows.count;
        tracks_learn(job->served, &record->rows, record->time_s,
                     u64_max(job->all_rows, through) - through);
    }
    if (index < MAX_PARTS && job->parts[index]) {
        accumulator_merge(job->accumulator, job->parts[index]);
        job->parts[index] = NULL;
        note_learned(job, &record->rows, record->time_s,
                     job->squared_errors + index * job->spec->target_count,
                     job->scored_rows[index]);
    } else if (job->guard) {
        learn_guarded(job, record);
    } else {
        learn(job, &record->rows, record->time_s);
    }
    job->rows += record->rows.count;
}

static void run(Job *base) {
    LearnJob *job = (LearnJob *)base;
    accumulator_set_give_way(job->accumulator, base->give_way);
    for (size_t i = 0; i <= job->queue.count; i++) {
        if (job->plan.captures && i == job->plan.capture_after) {
            accumulator_settle(job->accumulator);
            job->captured = accumulator_summary(job->accumulator);
            summary_count_withheld(job->captured, job->rows - summary_rows(job->captured));
        }
        if (i < job->queue.count) {
            learn_record(job, i);
        }
    }
    job->is_revised |= job->plan.checks && accumulator_is_stale(job->accumulator, job->plan.checks);
    job->view = job->guard && job->queue.count ? guard_view(job->guard) : NULL;
}

static void finish(Learner *learner, Job *base) {
    LearnJob *job = (LearnJob *)base;
    OwnSums *sums = learner->own_sums;
    sums->is_learning = false;
    sums->rows_withheld = job->rows - accumulator_rows(sums->accumulator);
    sums->is_revised = job->is_revised;
    learner->rows_learned = job->rows;
    learner->last_learned = job->last_sequence;
    learner->error = job->error;
    if (job->is_revised && !learner->is_dormant) {
        learner->generation++;
        if (learner->take_over_sequence < learner->last_learned) {
            learner->take_over_sequence = learner->last_learned;
        }
        learner->identity_ticket = core_draw_ticket(learner->core);
    }
    if (job->view) {
        quarantine_set_view(learner, guard_view_retain(job->view));
    }
    job->plan.on_learned(learner, job->captured);
    job->captured = NULL;
    if (job->queue.count) {
        core_note_change(learner->core);
    }
}

static void drop_parts(LearnJob *job) {
    for (size_t i = 0; i < MAX_PARTS; i++) {
        accumulator_part_free(job->parts[i]);
        job->parts[i] = NULL;
    }
}

static void release(Job *base) {
    LearnJob *job = (LearnJob *)base;
    if (--job->references > 0) {
        return;
    }
    drop_parts(job);
    record_queue_free(&job->queue);
    estimate_release(job->scorer);
    model_release(job->served);
    estimate_release(job->plan.checks);
    summary_free(job->captured);
    guard_view_release(job->view);
    free(job->squared_errors);
    free(job);
}

static void start(Learner *learner, LearnJob *job) {
    job->references++;
    learner_start_job(learner, &job->job);
}

static void run_part(Job *base) {
    const PartJob *part = (PartJob *)base;
    LearnJob *job = part->whole;
    const ParsedRecord *record = &job->queue.records[part->index];
    job->scored_rows[part->index] =
        accumulator_part_run(job->parts[part->index], &record->rows, job->scorer,
                             job->squared_errors + part->index * job->spec->target_count);
}

static void finish_part(Learner *learner, Job *base) {
    LearnJob *job = ((PartJob *)base)->whole;
    if (--job->unfinished_parts == 0) {
        start(learner, job);
    }
}

static void release_part(Job *base) {
    release(&((PartJob *)base)->whole->job);
    free(base);
}

static bool start_parts(Learner *learner, LearnJob *job) {
    /* A guard judges each row by those before it. */
    if (job->queue.count != MAX_PARTS || job->guard) {
        return false;
    }
    uint64_t rows_ahead = 0;
    for (size_t i = 0; i < MAX_PARTS; i++) {
        const ParsedRecord *record = &job->queue.records[i];
        size_t rows = record->rows.count;
        if (rows >= MIN_PART_ROWS) {
            job->parts[i] = accumulator_plan(job->accumulator, rows_ahead, rows, record->time_s);
        }
        if (!job->parts[i]) {
            drop_parts(job);
            return false;
        }
        rows_ahead += rows;
    }
    job->references = job->unfinished_parts = MAX_PARTS;
    for (size_t i = 0; i < MAX_PARTS; i++) {
        PartJob part = {{.run = run_part, .finish = finish_part, .release = release_part}, job, i};
        learner_start_job(learner, mem_copy(&part, 1, sizeof part));
    }
    return true;
}

/* History comes faster than the model can follow. A model that has seen little or nothing of this
 * agent would score all of it, and show errors that it no longer makes a moment later. */
static bool can_score(const Learner *learner, const Estimate *estimate) {
    uint64_t unlearned = learner->rows - learner->rows_learned;
    return estimate->rows > 0 &&
           (unlearned < HISTORY_ROWS || unlearned < learner->rows_learned / 8);
}

void own_sums_learn(Learner *learner, LearnPlan plan) {
    OwnSums *sums = learner->own_sums;
    if (sums->queue.count == 0 && !plan.captures && !plan.checks) {
        return;
    }
    plan.checks = plan.checks ? estimate_retain(plan.checks) : NULL;
    const Personal *personal = learner->personal.personal;
    const Estimate *estimate = personal ? personal->estimate : learner_estimate(learner);
    size_t target_count = learner->recipe->model.target_count;
    LearnJob *job = mem_alloc(1, sizeof *job);
    *job = (LearnJob){
        .job = {.run = run, .finish = finish, .release = release},
        .plan = plan,
        .accumulator = sums->accumulator,
        .kept = sums->kept,
        .guard = sums->guard,
        .queue = sums->queue,
        .last_sequence = learner->last_delivered,
        .scorer = can_score(learner, estimate) ? estimate_retain(estimate) : NULL,
        .served = learner->is_dormant ? NULL : learner_model(learner),
        .all_rows = learner->rows,
        .spec = &learner->recipe->model,
        .error = learner->error,
        .rows = learner->rows_learned,
        .squared_errors = mem_alloc(MAX_PARTS * target_count, sizeof(double)),
    };
    sums->queue = (RecordQueue){0};
    sums->is_learning = true;
    if (!start_parts(learner, job)) {
        start(learner, job);
    }
}

bool own_sums_can_encode(const Learner *learner) {
    return !learner->own_sums->is_learning;
}

void own_sums_encode(const Learner *learner, Buffer *out) {
    Buffer accumulator = {0};
    accumulator_encode(learner->own_sums->accumulator, &accumulator);
    wire_put_slice(out, buffer_slice(&accumulator));
    buffer_free(&accumulator);
}

void own_sums_decode(Learner *learner, WireReader *reader) {
    OwnSums *sums = learner->own_sums;
    Error ignored;
    accumulator_free(sums->accumulator);
    sums->accumulator = accumulator_decode(wire_get_slice(reader), learner->map,
                                           learner_settings(learner), &ignored);
    reader->failed |=
        !sums->accumulator || accumulator_rows(sums->accumulator) > learner->rows_learned;
    sums->rows_withheld =
        reader->failed ? 0 : learner->rows_learned - accumulator_rows(sums->accumulator);
}
