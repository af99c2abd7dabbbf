#include "daemon/node/ingest/ingest.h"

#include "daemon/io/log.h"
#include "proto/base/memory.h"
#include "proto/fit/exact/row_clock.h"
#include "proto/wire/kept_text.h"

#include <stdlib.h>
#include <sys/queue.h>

enum {
    MAX_PARSES = 2, /* half of the pool, which leaves the rest for learning and syncing */
    BULK_BYTES = 64 << 10,
    MAX_LEAD_BYTES = 2 << 20,
    MAX_UNWRITTEN_BYTES = 8 << 20,
    FADED_HALF_LIVES = 10,
};

typedef struct Entry {
    Ingest *ingest;
    Submission submission;
    bool is_started;
    bool is_repeat; /* of a key that has committed */
    bool is_read;
    bool is_alone; /* it is read while no other is under way, and so sees all earlier rows */
    bool is_writing;
    size_t bytes;         /* that it holds once it is read */
    struct Entry *leader; /* the same sender's previous, while that is being written */
    struct Entry *follower;
    Error leader_failure;
    Intake *intake; /* NULL if it was refused before it was read, or needs no reading */
    Buffer text;
    Buffer answer;
    LogRecord record;
    Error failure;
    TAILQ_ENTRY(Entry) link;
} Entry;

struct Ingest {
    Node *node;
    const IngestOutput *output;  /* or NULL */
    TAILQ_HEAD(, Entry) entries; /* by arrival; no more than there are connections */
    size_t parses;
    size_t unwritten_bytes;
    bool is_closed;

    Error clock_step;  /* the last that mattered to a half-life, while it is recent */
    double stepped_s;  /* the time of the first row after that step */
    double last_row_s; /* NaN before the first */
};

Ingest *ingest_new(Node *node) {
    Ingest *ingest = mem_alloc(1, sizeof *ingest);
    ingest->node = node;
    ingest->last_row_s = record_log_stats(node->store.log).last_row_time_s;
    TAILQ_INIT(&ingest->entries);
    return ingest;
}

void ingest_free(Ingest *ingest) {
    free(ingest);
}

/* The shortest of any model, or 0. */
static double half_life_s(const Agent *agent) {
    double shortest_s = 0;
    for (size_t i = 0; agent_model_name(agent, i); i++) {
        Error unready;
        const Learner *learner = agent_learner(agent, agent_model_name(agent, i), &unready);
        double own_s = learner ? learner_recipe(learner)->learning.half_life.seconds : 0;
        shortest_s = own_s > 0 && (shortest_s == 0 || own_s < shortest_s) ? own_s : shortest_s;
    }
    return shortest_s;
}

static void watch_clock(Ingest *ingest, double time_s) {
    double life_s = half_life_s(ingest->node->agent);
    double slack_s = row_clock_slack(life_s);
    double step_s = time_s - ingest->last_row_s;
    ingest->last_row_s = time_s;
    if (life_s > 0 && (step_s < -slack_s || step_s > FADED_HALF_LIVES * slack_s)) {
        ingest->stepped_s = time_s;
        error_format(&ingest->clock_step, ERROR_INVALID,
                     "the clock went %s by %.0f s between two rows; if it is wrong now, the "
                     "half-life weighs rows wrongly until it is set right and a row arrives",
                     step_s < 0 ? "back" : "forward", fabs(step_s));
        log_warning("%s", ingest->clock_step.message);
    } else if (time_s - ingest->stepped_s > life_s) {
        ingest->clock_step = (Error){0};
    }
}

const char *ingest_clock_warning(const Ingest *ingest) {
    return ingest->clock_step.message;
}

static void commit(Entry *entry);

static void finish(void *context, const Error *failure) {
    static const RowCounts NOTHING;
    Entry *entry = context;
    Ingest *ingest = entry->ingest;
    Intake *intake = entry->intake;
    IngestResult result = {.failure = failure,
                           .counts = intake && !entry->is_repeat ? intake_counts(intake) : &NOTHING,
                           .answer = buffer_slice(&entry->answer),
                           .predictions = intake ? intake_predictions(intake) : slice_of("")};
    if (!failure && intake && ingest->output) {
        intake_publish(intake, ingest->output->publish, ingest->output->context);
    }
    TAILQ_REMOVE(&ingest->entries, entry, link);
    ingest->unwritten_bytes -= entry->bytes;
    entry->submission.done(entry->submission.context, &result);
    if (intake) {
        intake_end(intake, failure, clock_now());
    }
    Entry *follower = entry->follower;
    if (follower) {
        follower->leader = NULL;
        follower->leader_failure = failure ? *failure : (Error){0};
        if (follower->is_read) {
            commit(follower);
        }
    }
    buffer_free(&entry->text);
    buffer_free(&entry->answer);
    free(entry);
}

static void on_durable(void *context) {
    Entry *entry = context;
    if (entry->record.rows) {
        watch_clock(entry->ingest, entry->record.time_s);
    }
    intake_commit(entry->intake, &entry->record, clock_now());
}

static uint64_t hash_body(const Submission *submission) {
    uint64_t hash = submission->whole_hash + submission->ends_stream;
    for (size_t i = 0; submission->key.size && i < submission->piece_count; i++) {
        hash = 31 * hash + wire_hash(submission->pieces[i].text);
    }
    return hash;
}

static bool read_pieces(Entry *entry, Error *error) {
    const Submission *submission = &entry->submission;
    return intake_run(entry->intake, &entry->record, submission->pieces, submission->piece_count,
                      error);
}

static bool make_record(Entry *entry, Error *error) {
    const Submission *submission = &entry->submission;
    if (!read_pieces(entry, error)) {
        return false;
    }
    cJSON *answer = row_counts_to_json(intake_counts(entry->intake));
    json_print(answer, false, &entry->answer);
    cJSON_Delete(answer);
    kept_text_encode(submission->pieces, submission->piece_count, &entry->text);
    entry->record.body_hash = hash_body(submission);
    entry->record.answer = submission->key.size ? buffer_slice(&entry->answer) : slice_of("");
    entry->record.text = buffer_slice(&entry->text);
    return true;
}

static bool check_repeat(Entry *entry, Error *error) {
    if (hash_body(&entry->submission) != entry->record.body_hash) {
        return error_set(error, ERROR_INVALID, "this Idempotency-Key was used with another body");
    }
    return !entry->intake || read_pieces(entry, error);
}

static void read_entry(void *context) {
    Entry *entry = context;
    Error error;
    if (entry->failure.kind == ERROR_NONE &&
        !(entry->is_repeat ? check_repeat(entry, &error) : make_record(entry, &error))) {
        entry->failure = error;
    }
}

/* Rows seldom come twice, so records that are read side by side assume that none did, and are
 * checked here. */
static bool may_repeat(const Entry *entry) {
    const Entry *other;
    TAILQ_FOREACH(other, &entry->ingest->entries, link) {
        if (other->is_writing && intake_may_repeat(entry->intake, other->intake)) {
            return true;
        }
    }
    return intake_may_repeat(entry->intake, NULL);
}

static void start_again_alone(Entry *entry) {
    Intake *intake = entry->intake;
    entry->ingest->unwritten_bytes -= entry->bytes;
    entry->bytes = 0;
    entry->intake = NULL;
    entry->is_started = entry->is_read = false;
    entry->is_alone = true;
    buffer_truncate(&entry->text, 0);
    buffer_truncate(&entry->answer, 0);
    intake_end(intake, NULL, clock_now());
}

static void commit(Entry *entry) {
    const Submission *submission = &entry->submission;
    if (entry->leader_failure.kind != ERROR_NONE) {
        finish(entry, &entry->leader_failure);
    } else if (entry->failure.kind != ERROR_NONE) {
        finish(entry, &entry->failure);
    } else if (entry->is_repeat) {
        finish(entry, NULL);
    } else if (!entry->is_alone && may_repeat(entry)) {
        start_again_alone(entry);
    } else {
        entry->is_writing = true;
        committer_add(entry->ingest->node->store.committer, &entry->record,
                      (CommitWaiter){on_durable, finish, entry});
        if (submission->on_writing) {
            submission->on_writing(submission->context);
        }
    }
}

static void on_read(void *context) {
    Entry *entry = context;
    Ingest *ingest = entry->ingest;
    ingest->parses--;
    entry->is_read = true;
    entry->bytes = entry->text.size + (entry->intake ? intake_bytes(entry->intake) : 0);
    ingest->unwritten_bytes += entry->bytes;
    if (!entry->leader) {
        commit(entry);
    }
    node_pump(ingest->node);
}

static void begin_intake(Entry *entry) {
    const Submission *submission = &entry->submission;
    const IngestOutput *output = entry->is_repeat ? NULL : entry->ingest->output;
    IntakeOptions options = {submission->model,
                             submission->stream,
                             submission->predicts,
                             submission->predict,
                             output ? &output->format : NULL,
                             submission->is_lenient,
                             submission->is_partial || entry->is_repeat,
                             entry->is_alone};
    Error error;
    entry->intake = intake_begin(entry->ingest->node->agent, &options, &error);
    if (!entry->intake) {
        entry->failure = error;
    }
    entry->record = (LogRecord){.time_s = clock_now().wall_s,
                                .ends_stream = submission->ends_stream,
                                .release = submission->release,
                                .key = submission->key,
                                .body_hash = entry->record.body_hash,
                                .stream = submission->stream,
                                .allow_absent = submission->allow_absent};
}

/* A retry that overlaps its first try waits for it, and then finds its key or not. */
static bool must_follow_another(const Ingest *ingest, const Entry *entry) {
    const Submission *mine = &entry->submission;
    for (const Entry *other = TAILQ_FIRST(&ingest->entries); other != entry;
         other = TAILQ_NEXT(other, link)) {
        if ((mine->key.size && slice_equal(mine->key, other->submission.key)) ||
            intake_must_follow(ingest->node->agent, mine->stream, other->submission.stream)) {
            return true;
        }
    }
    return false;
}

/* One that is to be read alone lets those under way end, and holds back the rest. */
static bool must_make_way(const Ingest *ingest, const Entry *entry) {
    const Entry *other;
    TAILQ_FOREACH(other, &ingest->entries, link) {
        if (entry->is_alone ? other->is_started : other->is_alone && !other->is_writing) {
            return true;
        }
    }
    return false;
}

/* A bulk sender that can wait keeps the learners' pace, so its rows need not be read twice. */
static bool is_ahead_of_learners(const Agent *agent, const Submission *submission) {
    return submission->waits_for_room && submission->piece_count &&
           submission->pieces[0].text.size >= BULK_BYTES &&
           agent_backlog_bytes(agent) > MAX_LEAD_BYTES;
}

/* An alarm follows from all rows before it, so the guard must have seen those. */
static bool is_ahead_of_guard(const Ingest *ingest, const Entry *entry) {
    const Submission *submission = &entry->submission;
    if (!submission->predicts || !submission->predict.shows_alarm) {
        return false;
    }
    Error unready;
    const Learner *learner = agent_serving(ingest->node->agent, submission->model, &unready);
    return learner && learner_guard(learner) &&
           (entry != TAILQ_FIRST(&ingest->entries) ||
            learner_progression(learner).last_learned < agent_last_committed(ingest->node->agent));
}

/* False if the entry has to wait. One that is refused is let in with its failure set. */
static bool admit(Ingest *ingest, Entry *entry) {
    const Submission *submission = &entry->submission;
    const Agent *agent = ingest->node->agent;
    entry->failure = entry->leader_failure;
    if (entry->failure.kind == ERROR_NONE && ingest->is_closed && !submission->follows_part) {
        entry->failure = (Error){ERROR_UNAVAILABLE, "the agent is stopping"};
    }
    if (entry->failure.kind != ERROR_NONE) {
        return true;
    }
    if (intake_must_wait(agent) || must_make_way(ingest, entry)) {
        return false;
    }
    if (entry->is_alone) { /* it has been let in once */
        begin_intake(entry);
        return true;
    }
    if (ingest->unwritten_bytes > MAX_UNWRITTEN_BYTES || must_follow_another(ingest, entry) ||
        is_ahead_of_learners(agent, submission) || is_ahead_of_guard(ingest, entry)) {
        return false;
    }
    Slice answer;
    Error error;
    if (submission->key.size &&
        agent_find_answer(agent, submission->key, &entry->record.body_hash, &answer)) {
        entry->is_repeat = true;
        buffer_append(&entry->answer, answer.data, answer.size);
    } else if (!agent_accepts_rows(agent, &error)) {
        entry->failure = error;
    } else if (submission->piece_count && !submission->follows_part &&
               !node_has_room(ingest->node, &error)) {
        if (submission->waits_for_room) {
            return false;
        }
        entry->failure = error;
    }
    if (entry->failure.kind == ERROR_NONE && (!entry->is_repeat || submission->predicts)) {
        entry->is_alone = entry == TAILQ_FIRST(&ingest->entries) && !TAILQ_NEXT(entry, link);
        begin_intake(entry);
    }
    return true;
}

void ingest_poll(Ingest *ingest) {
    for (Entry *entry = TAILQ_FIRST(&ingest->entries); entry && ingest->parses < MAX_PARSES;
         entry = TAILQ_NEXT(entry, link)) {
        if (!entry->is_started && admit(ingest, entry)) {
            entry->is_started = true;
            ingest->parses++;
            loop_work(ingest->node->loop, read_entry, on_read, entry);
        }
    }
}

void ingest_submit(Ingest *ingest, const Submission *submission) {
    Entry *entry = mem_alloc(1, sizeof *entry);
    entry->ingest = ingest;
    entry->submission = *submission;
    for (Entry *other = TAILQ_FIRST(&ingest->entries); submission->on_writing && other;
         other = TAILQ_NEXT(other, link)) {
        if (other->submission.context == submission->context) {
            entry->leader = other;
            other->follower = entry;
        }
    }
    TAILQ_INSERT_TAIL(&ingest->entries, entry, link);
    ingest_poll(ingest);
}

void ingest_set_output(Ingest *ingest, const IngestOutput *output) {
    ingest->output = output;
}

const Agent *ingest_agent(const Ingest *ingest) {
    return ingest->node->agent;
}

const FeatureMap *ingest_widest_map(const Ingest *ingest) {
    const Agent *agent = ingest->node->agent;
    const FeatureMap *widest = NULL;
    size_t most = 0;
    for (size_t i = 0; agent_model_name(agent, i); i++) {
        Error unready;
        const Learner *learner = agent_learner(agent, agent_model_name(agent, i), &unready);
        const ModelSpec *spec = learner ? &learner_recipe(learner)->model : NULL;
        if (spec && spec->input_count + spec->target_count > most) {
            most = spec->input_count + spec->target_count;
            widest = learner_map(learner);
        }
    }
    return widest;
}

const ModelSpec *ingest_spec(const Ingest *ingest) {
    return features_spec(ingest_widest_map(ingest));
}

void ingest_close(Ingest *ingest) {
    ingest->is_closed = true;
    ingest_poll(ingest);
}

bool ingest_is_closed(const Ingest *ingest) {
    return ingest->is_closed;
}
