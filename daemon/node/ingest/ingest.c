#include "daemon/node/ingest/ingest.h"

#include "daemon/node/store/kept_text.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"

#include <stdlib.h>
#include <sys/queue.h>

enum {
    MAX_PARSES = 2, /* half of the pool, which leaves the rest for learning and syncing */
    BULK_BYTES = 64 << 10,
    MAX_LEAD_BYTES = 4 << 20,
    MAX_UNWRITTEN_BYTES = 8 << 20,
};

typedef struct Entry {
    Ingest *ingest;
    Submission submission;
    bool is_started;
    bool is_repeat; /* of a key that has committed */
    bool keeps_raw;
    bool is_read;
    size_t bytes;         /* that it holds once it is read */
    struct Entry *leader; /* the same sender's previous, while that is being written */
    struct Entry *follower;
    Error leader_failure;
    ParseJob parse;
    Buffer raw;
    Buffer answer;
    LogRecord record;
    Error failure;
    TAILQ_ENTRY(Entry) link;
} Entry;

struct Ingest {
    Loop *loop;
    Generation *generation;
    const IngestOutput *output;  /* or NULL */
    TAILQ_HEAD(, Entry) entries; /* by arrival; no more than there are connections */
    size_t started;
    size_t parses;
    size_t unwritten_bytes;
    bool is_paused;
    bool is_closed;
    Error refusal;
    RowCounts counts;
    Stall stall;
};

Ingest *ingest_new(Loop *loop, Generation *generation) {
    Ingest *ingest = mem_alloc(1, sizeof *ingest);
    ingest->loop = loop;
    ingest->generation = generation;
    TAILQ_INIT(&ingest->entries);
    return ingest;
}

void ingest_free(Ingest *ingest) {
    if (ingest) {
        row_counts_free(&ingest->counts);
        stall_free(&ingest->stall);
        free(ingest);
    }
}

static void commit(Entry *entry);

static void watch_for_stall(Ingest *ingest, const IngestResult *result) {
    const RowCounts *counts = result->counts;
    /* A row without its target is a question, unless the target lies ahead. */
    bool only_asks = result->predictions.size > 0 && spec_max_ahead(ingest_spec(ingest)) == 0;
    if (result->failure && counts->rejected == 0) {
        stall_add_refusal(&ingest->stall, result->failure);
    } else if (counts->accepted > 0 || !only_asks) {
        stall_add(&ingest->stall, counts);
    }
}

static void finish(void *context, const Error *failure) {
    static const RowCounts NOTHING;
    Entry *entry = context;
    Ingest *ingest = entry->ingest;
    IngestResult result = {.failure = failure,
                           .counts = entry->is_repeat ? &NOTHING : &entry->parse.counts,
                           .answer = buffer_slice(&entry->answer),
                           .predictions = buffer_slice(&entry->parse.predictions)};
    if (!failure || failure->kind == ERROR_MALFORMED) {
        row_counts_add(&ingest->counts, result.counts);
        watch_for_stall(ingest, &result);
    }
    if (!failure && entry->parse.published.size > 0) {
        ingest->output->publish(ingest->output->context, buffer_slice(&entry->parse.published));
    }
    TAILQ_REMOVE(&ingest->entries, entry, link);
    ingest->started--;
    ingest->unwritten_bytes -= entry->bytes;
    entry->submission.done(entry->submission.context, &result);
    Entry *follower = entry->follower;
    if (follower) {
        follower->leader = NULL;
        follower->leader_failure = failure ? *failure : (Error){0};
        if (follower->is_read) {
            commit(follower);
        }
    }
    parse_free(&entry->parse);
    record_free(&entry->record);
    buffer_free(&entry->raw);
    buffer_free(&entry->answer);
    free(entry);
    ingest_poll(ingest);
}

static uint64_t hash_body(const Submission *submission) {
    uint64_t hash = submission->whole_hash + submission->ends_stream;
    for (size_t i = 0; submission->key.size && i < submission->piece_count; i++) {
        hash = 31 * hash + wire_hash(submission->pieces[i].text);
    }
    return hash;
}

static bool make_record(Entry *entry, Error *error) {
    const Submission *submission = &entry->submission;
    ParseJob *parse = &entry->parse;
    if (!parse_run(parse, submission->pieces, submission->piece_count, error) ||
        !(submission->is_lenient || submission->is_partial ||
          row_counts_check(&parse->counts, error))) {
        return false;
    }
    cJSON *answer = row_counts_to_json(&parse->counts);
    json_print(answer, false, &entry->answer);
    cJSON_Delete(answer);
    if (entry->keeps_raw) {
        kept_text_encode(submission->pieces, submission->piece_count, NULL, 0, &entry->raw);
    }
    entry->record = (LogRecord){
        .time_s = parse->arrival_s,
        .ends_stream = submission->ends_stream,
        .rows = parse->rows,
        .unlabelled = parse->unlabelled,
        .release = submission->release,
        .key = submission->key,
        .body_hash = hash_body(submission),
        .answer = submission->key.size ? buffer_slice(&entry->answer) : slice_of(""),
        .stream = submission->stream,
        .memories = buffer_slice(&parse->memories),
        .raw = buffer_slice(&entry->raw),
    };
    parse->rows = parse->unlabelled = (RowBlock){0};
    return true;
}

static bool check_repeat(Entry *entry, Error *error) {
    const Submission *submission = &entry->submission;
    if (hash_body(submission) != entry->record.body_hash) {
        return error_set(error, ERROR_INVALID, "this Idempotency-Key was used with another body");
    }
    return !submission->predicts ||
           parse_run(&entry->parse, submission->pieces, submission->piece_count, error);
}

static void read_entry(void *context) {
    Entry *entry = context;
    Error error;
    if (entry->failure.kind == ERROR_NONE &&
        !(entry->is_repeat ? check_repeat(entry, &error) : make_record(entry, &error))) {
        entry->failure = error;
    }
}

static void commit(Entry *entry) {
    const Submission *submission = &entry->submission;
    if (entry->leader_failure.kind != ERROR_NONE) {
        finish(entry, &entry->leader_failure);
    } else if (entry->failure.kind != ERROR_NONE) {
        finish(entry, &entry->failure);
    } else if (entry->is_repeat) {
        finish(entry, NULL);
    } else {
        committer_add(entry->ingest->generation->committer, &entry->record, 1, finish, entry);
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
    const RowBlock *rows = &entry->record.rows;
    entry->bytes = (rows->count + entry->record.unlabelled.count) *
                       (rows->input_count + rows->target_count) * sizeof(double) +
                   entry->raw.size + entry->parse.predictions.size + entry->parse.published.size;
    ingest->unwritten_bytes += entry->bytes;
    if (!entry->leader) {
        commit(entry);
    }
    ingest_poll(ingest);
}

static void prepare_parse(Entry *entry, const Generation *generation) {
    const Submission *submission = &entry->submission;
    const IngestOutput *output = entry->is_repeat ? NULL : entry->ingest->output;
    bool answers = submission->predicts || output;
    entry->keeps_raw = generation->setup->fleet->storage.keep_bytes > 0;
    entry->parse = (ParseJob){
        .map = generation->setup->map,
        .options = {.mode = answers ? READ_BOTH : READ_LEARN,
                    .keep = submission->predict.keep,
                    .keep_count = submission->predict.keep_count,
                    .allow_absent = submission->allow_absent},
        .is_guarded = generation->setup->fleet->recipe->learning.guard,
        .is_lenient = submission->is_lenient,
        .model = answers ? generation_model(generation) : NULL,
        .predicts = submission->predicts,
        .predict = submission->predict,
        .output = output,
        .arrival_s = clock_now().wall_s,
    };
    entry->parse.predict.guard = guard_view_retain(agent_guard(generation->agent));
    entry->parse.predict.is_invalid = range_watch_fault(&entry->ingest->stall.range) != NULL;
    const ModelSpec *spec = features_spec(entry->parse.map);
    if (spec_needs_history(spec)) {
        entry->parse.history =
            row_history_resume(spec, agent_memories(generation->agent), submission->stream);
    }
}

/* A retry that overlaps its first try waits for it, and then finds its key or not. Any submission
 * may hold any series, so with series they go one at a time, and can borrow the agent's memories.
 */
static bool must_follow_another(const Ingest *ingest, const Entry *entry) {
    const Submission *mine = &entry->submission;
    bool has_memory = spec_needs_history(ingest_spec(ingest));
    bool has_series = spec_has_series(ingest_spec(ingest));
    if (!has_memory && mine->key.size == 0) {
        return false;
    }
    for (const Entry *other = TAILQ_FIRST(&ingest->entries); other != entry;
         other = TAILQ_NEXT(other, link)) {
        if ((mine->key.size && slice_equal(mine->key, other->submission.key)) ||
            (has_memory && (has_series || slice_equal(mine->stream, other->submission.stream)))) {
            return true;
        }
    }
    return false;
}

/* A bulk sender that can wait keeps the learner's pace, so its rows need not be read back from
 * disk. Under lockstep the pace is the neighbours', and rows are spooled instead. */
static bool is_ahead_of_learner(const Generation *generation, const Submission *submission) {
    return submission->waits_for_room && submission->piece_count &&
           submission->pieces[0].text.size >= BULK_BYTES &&
           !learning_is_lockstep(&generation->setup->fleet->recipe->learning) &&
           generation_backlog_bytes(generation) > MAX_LEAD_BYTES;
}

/* False if the entry has to wait. One that is refused is let in with its failure set. */
static bool admit(Ingest *ingest, Entry *entry) {
    const Submission *submission = &entry->submission;
    const Generation *generation = ingest->generation;
    bool outlasts_close = submission->follows_part && ingest->is_closed && !ingest->is_paused;
    entry->failure = entry->leader_failure;
    if (entry->failure.kind == ERROR_NONE && !outlasts_close) {
        entry->failure = ingest->refusal;
    }
    if (entry->failure.kind != ERROR_NONE) {
        return true;
    }
    if (ingest->is_paused || ingest->unwritten_bytes > MAX_UNWRITTEN_BYTES ||
        must_follow_another(ingest, entry) || is_ahead_of_learner(generation, submission)) {
        return false;
    }
    Slice answer;
    Error error;
    if (submission->key.size &&
        agent_find_answer(generation->agent, submission->key, &entry->record.body_hash, &answer)) {
        entry->is_repeat = true;
        buffer_append(&entry->answer, answer.data, answer.size);
    } else if (!agent_accepts_rows(generation->agent, &error)) {
        entry->failure = error;
    } else if (submission->piece_count && !submission->follows_part &&
               !generation_has_room(generation, &error)) {
        if (submission->waits_for_room) {
            return false;
        }
        entry->failure = error;
    }
    prepare_parse(entry, generation);
    return true;
}

void ingest_poll(Ingest *ingest) {
    for (Entry *entry = TAILQ_FIRST(&ingest->entries); entry && ingest->parses < MAX_PARSES;
         entry = TAILQ_NEXT(entry, link)) {
        if (!entry->is_started && admit(ingest, entry)) {
            entry->is_started = true;
            ingest->started++;
            ingest->parses++;
            loop_work(ingest->loop, read_entry, on_read, entry);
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

const ModelSpec *ingest_spec(const Ingest *ingest) {
    return &ingest->generation->setup->fleet->recipe->model;
}

const RowCounts *ingest_counts(const Ingest *ingest) {
    return &ingest->counts;
}

const Stall *ingest_stall(const Ingest *ingest) {
    return &ingest->stall;
}

void ingest_pause(Ingest *ingest, bool paused) {
    ingest->is_paused = paused;
    ingest_poll(ingest);
}

bool ingest_is_idle(const Ingest *ingest) {
    return ingest->started == 0;
}

void ingest_switch(Ingest *ingest, Generation *generation) {
    ingest->generation = generation;
}

void ingest_refuse(Ingest *ingest, const Error *reason) {
    if (!ingest->is_closed) {
        ingest->refusal = reason ? *reason : (Error){0};
        ingest_poll(ingest);
    }
}

void ingest_close(Ingest *ingest) {
    ingest_refuse(ingest, &(Error){ERROR_UNAVAILABLE, "the agent is stopping"});
    ingest->is_closed = true;
}

bool ingest_is_closed(const Ingest *ingest) {
    return ingest->is_closed;
}
