/* The accumulator gets one call for each record, however they are grouped into jobs, so the sums
 * of amounts are the same after a replay. */
#include "daemon/learner/screening.h"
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
    Screening screening;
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

Guard *own_sums_new_guard(const Learner *learner) {
    return guard_new(features_spec(learner->map), learner_settings(learner)->false_alarms);
}

OwnSums *own_sums_new(const Learner *learner) {
    OwnSums *sums = mem_alloc(1, sizeof *sums);
    sums->accumulator = accumulator_new(learner->map, learner_settings(learner));
    if (learner_settings(learner)->personal) {
        sums->kept =
            kept_rows_new(features_spec(learner->map), learner_settings(learner)->half_life);
    }
    sums->guard = learner_settings(learner)->guard ? own_sums_new_guard(learner) : NULL;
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

static bool needs_screening(const LearnJob *job) {
    return job->screening.guard && job->queue.count > 0 && !job->screening.view;
}

/* What is to be learned with that record. */
static const RowBlock *rows_of(const LearnJob *job, size_t index) {
    return job->screening.guard ? &job->screening.admitted[index] : &job->queue.records[index].rows;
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
        note_learned(job, rows_of(job, index), record->time_s,
                     job->squared_errors + index * job->spec->target_count,
                     job->scored_rows[index]);
    } else {
        learn(job, rows_of(job, index), record->time_s);
    }
    job->rows += record->rows.count;
}

static void run(Job *base) {
    LearnJob *job = (LearnJob *)base;
    accumulator_set_give_way(job->accumulator, base->give_way);
    if (needs_screening(job)) {
        screening_run(&job->screening, job->queue.records, job->queue.count);
    }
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
    job->is_revised =
        job->screening.is_revised ||
        (job->plan.checks && accumulator_is_stale(job->accumulator, job->plan.checks));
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
    if (job->screening.view) {
        quarantine_set_view(learner, guard_view_retain(job->screening.view));
    }
    if (job->screening.has_new_release) {
        quarantine_recall(learner);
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
    screening_free(&job->screening);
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
    job->scored_rows[part->index] =
        accumulator_part_run(job->parts[part->index], rows_of(job, part->index), job->scorer,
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
    if (job->queue.count != MAX_PARTS || needs_screening(job)) {
        return false;
    }
    uint64_t rows_ahead = 0;
    for (size_t i = 0; i < MAX_PARTS; i++) {
        const ParsedRecord *record = &job->queue.records[i];
        size_t rows = rows_of(job, i)->count;
        if (rows >= MIN_PART_ROWS) {
            job->parts[i] = accumulator_plan(job->accumulator, rows_ahead, rows, record->time_s);
        }
        if (!job->parts[i]) {
            drop_parts(job);
            return false;
        }
        rows_ahead += rows;
    }
    job->references += MAX_PARTS;
    job->unfinished_parts = MAX_PARTS;
    for (size_t i = 0; i < MAX_PARTS; i++) {
        PartJob part = {{.run = run_part, .finish = finish_part, .release = release_part}, job, i};
        learner_start_job(learner, mem_copy(&part, 1, sizeof part));
    }
    return true;
}

static void run_screening(Job *base) {
    LearnJob *job = ((PartJob *)base)->whole;
    screening_run(&job->screening, job->queue.records, job->queue.count);
}

static void finish_screening(Learner *learner, Job *base) {
    LearnJob *job = ((PartJob *)base)->whole;
    if (!start_parts(learner, job)) {
        start(learner, job);
    }
}

/* A guard judges each row by those before it, so it goes through records that are then learned side
 * by side in a job of its own. */
static bool start_screening(Learner *learner, LearnJob *job) {
    if (!needs_screening(job) || job->queue.count != MAX_PARTS ||
        job->queue.rows < (size_t)MAX_PARTS * MIN_PART_ROWS) {
        return false;
    }
    PartJob part = {{.run = run_screening, .finish = finish_screening, .release = release_part},
                    .whole = job};
    job->references++;
    learner_start_job(learner, mem_copy(&part, 1, sizeof part));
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
        .screening = {sums->guard, .rulings = &learner->rulings},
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
    if (needs_screening(job)) {
        quarantine_brief(learner);
    }
    if (!start_screening(learner, job) && !start_parts(learner, job)) {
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
