#include "daemon/agent/sitting.h"

#include "daemon/agent/state.h"
#include "proto/shape/shaping.h"
#include "proto/wire/kept_text.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { BATCH_BYTES = 1 << 20 };

struct Sitting {
    Agent *agent;
    const LogSource *log;
    uint64_t first;
    uint64_t last;
    const GuardView *guard; /* that `spans` borrow from */
    TimeSpan *spans;
    Input input;
    Party *party;
    bool is_busy; /* a job has the party */
    atomic_bool has_ended;
};

/* One pass over the pieces of those records. */
typedef struct {
    const Sitting *sitting;
    LogCursor cursor;
    Buffer batch; /* the time and the text of each record */
    WireReader unread;
    double time_s;
    KeptText kept;
    size_t next_piece;
} Stream;

static void *open_stream(const Input *input, const Dialect *dialect, const ModelSpec *spec,
                         const NameList *expected, Error *error) {
    (void)dialect, (void)spec, (void)expected, (void)error;
    const Sitting *sitting = input->state;
    return mem_copy(&(Stream){sitting, .cursor = log_cursor_at(sitting->first)}, 1, sizeof(Stream));
}

static void copy_record(void *context, const LogRecord *record) {
    wire_put_f64(context, record->time_s);
    wire_put_slice(context, record->text);
}

static bool next_record(Stream *stream, Error *error) {
    const Sitting *sitting = stream->sitting;
    if (sitting->has_ended) {
        return error_set(error, ERROR_UNAVAILABLE, "the renewal has ended");
    }
    if (stream->unread.rest.size == 0) {
        buffer_truncate(&stream->batch, 0);
        if (stream->cursor.sequence > sitting->last ||
            !sitting->log->read(sitting->log->context, &stream->cursor, sitting->last, BATCH_BYTES,
                                copy_record, &stream->batch, error)) {
            return false;
        }
        stream->unread = (WireReader){.rest = buffer_slice(&stream->batch)};
    }
    free(stream->kept.pieces);
    stream->kept = (KeptText){0};
    stream->next_piece = 0;
    stream->time_s = wire_get_f64(&stream->unread);
    Slice text = wire_get_slice(&stream->unread);
    return !stream->unread.failed && (!text.size || kept_text_decode(text, &stream->kept, error));
}

static bool next_piece(void *state, Piece *piece, double *arrival_s, Error *error) {
    Stream *stream = state;
    while (stream->next_piece == stream->kept.piece_count) {
        if (!next_record(stream, error)) {
            return false;
        }
    }
    *piece = stream->kept.pieces[stream->next_piece++];
    *arrival_s = stream->time_s;
    return true;
}

static void close_stream(void *state) {
    Stream *stream = state;
    free(stream->kept.pieces);
    buffer_free(&stream->batch);
    free(stream);
}

static const InputKind KEPT_ROWS = {open_stream, next_piece, close_stream, NULL};

/* A faulty sensor would otherwise set the whole fleet's scales, features and penalty. */
static size_t find_faulty_spans(const FaultList *faults, uint64_t first_record, TimeSpan *spans) {
    size_t count = 0;
    for (size_t i = 0; i < faults->count; i++) {
        const Fault *fault = &faults->items[i];
        if (fault->to > (double)first_record) {
            spans[count++] = (TimeSpan){fault->finding.start_s, fault->end_s,
                                        *fault->series.text ? fault->series.text : NULL};
        }
    }
    return count;
}

Sitting *sitting_new(Agent *agent, const Learner *learner) {
    Sitting *sitting = mem_alloc(1, sizeof *sitting);
    sitting->agent = agent;
    sitting->log = agent->host.log;
    sitting->first = u64_max(sitting->log->hold(sitting->log->context), agent->first_record);
    sitting->last = agent->last_committed;
    sitting->guard = learner ? guard_view_retain(learner_guard(learner)) : NULL;
    const GuardView *guard = sitting->guard ? sitting->guard : &(GuardView){0};
    sitting->spans =
        mem_alloc(RULINGS_MAX_SPANS + guard->faults.count + guard->heard.count, sizeof(TimeSpan));
    size_t span_count = rulings_spans(&agent->rulings, sitting->first, sitting->spans);
    span_count += find_faulty_spans(&guard->faults, sitting->first, sitting->spans + span_count);
    span_count += find_faulty_spans(&guard->heard, sitting->first, sitting->spans + span_count);
    sitting->input = (Input){&KEPT_ROWS,
                             "its kept rows",
                             sitting,
                             .is_lenient = true,
                             .leave_out = sitting->spans,
                             .leave_out_count = span_count};
    sitting->party = party_new(&sitting->input);
    return sitting;
}

void sitting_end(Sitting *sitting) {
    if (sitting) {
        sitting->has_ended = true;
    }
    if (sitting && !sitting->is_busy) {
        party_free(sitting->party);
        guard_view_release(sitting->guard);
        sitting->log->release(sitting->log->context);
        free(sitting->spans);
        free(sitting);
    }
}

static void send_answer(Agent *agent, uint64_t inquiry, Slice answer, uint64_t stake) {
    Buffer bytes = {0};
    wire_put_text(&bytes, agent->host.id);
    wire_put_slice(&bytes, answer);
    wire_put_u64(&bytes, stake);
    inquiry_answer(agent->mesh, inquiry, buffer_slice(&bytes));
    buffer_free(&bytes);
}

void sitting_pass(Agent *agent, uint64_t inquiry) {
    send_answer(agent, inquiry, slice_of(""), 0);
}

typedef struct {
    Job job;
    Sitting *sitting;
    uint64_t inquiry;
    uint64_t stake;
    Buffer question;
    Buffer answer;
    Error failure;
} AnswerJob;

static void run(Job *base) {
    AnswerJob *job = (AnswerJob *)base;
    Party *party = job->sitting->party;
    if (party_answer(party, buffer_slice(&job->question), &job->answer, &job->failure)) {
        job->failure.kind = ERROR_NONE;
    }
    if (job->failure.kind == ERROR_NONE && party_problem(party)) {
        error_format(&job->failure, ERROR_INVALID, "%s", party_problem(party));
    }
}

static void finish(Learner *none, Job *base) {
    (void)none;
    AnswerJob *job = (AnswerJob *)base;
    Sitting *sitting = job->sitting;
    Agent *agent = sitting->agent;
    sitting->is_busy = false;
    if (sitting->has_ended) {
        sitting_pass(agent, job->inquiry);
        sitting_end(sitting);
    } else {
        send_answer(agent, job->inquiry, buffer_slice(&job->answer), job->stake);
        if (job->failure.kind != ERROR_NONE) {
            core_notice(&agent->core, false, "its rows add nothing to this step of a renewal: %s",
                        job->failure.message);
        }
    }
    buffer_free(&job->question);
    buffer_free(&job->answer);
}

static void release(Job *job) {
    free(job);
}

/* One that is still at the last question has missed that round, and so the rest. */
void sitting_answer(Sitting *sitting, uint64_t inquiry, Slice question, uint64_t stake) {
    if (sitting->is_busy) {
        sitting_pass(sitting->agent, inquiry);
        return;
    }
    AnswerJob *job = mem_alloc(1, sizeof *job);
    *job = (AnswerJob){{.run = run, .finish = finish, .release = release},
                       sitting,
                       .inquiry = inquiry,
                       .stake = stake};
    buffer_append(&job->question, question.data, question.size);
    sitting->is_busy = true;
    core_emit(&sitting->agent->core, &(Effect){.kind = EFFECT_JOB, .job = &job->job});
}
