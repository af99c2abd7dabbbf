#include "daemon/learner/state.h"

#include <stdlib.h>

enum { MAX_HELD_BYTES = 4 << 20, RETRY_MS = 100 };

struct Waiting {
    ParsedRecord record;
    ReadMemory changes;
    size_t rows;  /* which stay known once the method has taken them */
    size_t bytes; /* in the log */
    STAILQ_ENTRY(Waiting) link;
};

typedef struct {
    Job job;
    LogReader *reader;
    uint64_t last;
    WaitingList read;
    Error failure;
} ReadJob;

static Waiting *waiting_new(Parse *parse, size_t bytes) {
    Waiting *waiting = mem_alloc(1, sizeof *waiting);
    waiting->record = parsed_record_take(&parse->record);
    waiting->changes = parse->changes;
    waiting->rows = waiting->record.rows.count;
    waiting->bytes = bytes;
    parse->changes = (ReadMemory){0};
    return waiting;
}

static void waiting_free(Waiting *waiting) {
    parsed_record_free(&waiting->record);
    read_memory_free(&waiting->changes);
    free(waiting);
}

static Waiting *pop(WaitingList *list) {
    Waiting *first = STAILQ_FIRST(list);
    if (first) {
        STAILQ_REMOVE_HEAD(list, link);
    }
    return first;
}

static void free_all(WaitingList *list) {
    for (Waiting *waiting; (waiting = pop(list));) {
        waiting_free(waiting);
    }
}

static size_t held_bytes(const Waiting *waiting) {
    return sizeof *waiting + waiting->changes.streams.bytes + seen_bytes(&waiting->changes.seen) +
           parsed_record_bytes(&waiting->record);
}

static LogReader reader_at(const Learner *learner, ReadMemory *memory, uint64_t sequence) {
    return (LogReader){.log = learner->log,
                       .map = learner->map,
                       .is_guarded = learner_settings(learner)->guard,
                       .takes_stored_rows = learner->takes_stored_rows,
                       .rulings = &learner->rulings,
                       .memory = memory,
                       .cursor = log_cursor_at(sequence)};
}

void backlog_start(Learner *learner) {
    Backlog *backlog = &learner->backlog;
    learner->last_committed = learner->last_delivered = learner->last_learned;
    learner->rows = backlog->learned_rows;
    learner->has_end = backlog->has_learned_end;
    learner->rows_at_end = backlog->learned_rows_at_end;
    backlog->memory = read_memory_new(&learner->recipe->model);
    read_memory_add(&backlog->memory, &backlog->learned_memory);
    backlog->head = reader_at(learner, &backlog->memory, learner->last_learned + 1);
}

static void end_spill(Backlog *backlog) {
    read_memory_free(&backlog->spill_memory);
    row_counts_free(&backlog->spill.counts);
    backlog->has_spilled = false;
}

void backlog_free(Backlog *backlog) {
    free_all(&backlog->waiting);
    end_spill(backlog);
    read_memory_free(&backlog->learned_memory);
    read_memory_free(&backlog->memory);
    row_counts_free(&backlog->head.counts);
    features_release(backlog->head.old_map);
}

static void hold(Backlog *backlog, Waiting *waiting) {
    STAILQ_INSERT_TAIL(&backlog->waiting, waiting, link);
    backlog->undelivered = backlog->undelivered ? backlog->undelivered : waiting;
    backlog->held_bytes += held_bytes(waiting);
}

/* Before the head's memory moves on. */
static void spill_if_full(Learner *learner) {
    Backlog *backlog = &learner->backlog;
    if (!backlog->has_spilled && backlog->held_bytes >= MAX_HELD_BYTES) {
        backlog->has_spilled = true;
        backlog->spill_memory = read_memory_new(&learner->recipe->model);
        read_memory_add(&backlog->spill_memory, &backlog->memory);
        backlog->spill = reader_at(learner, &backlog->spill_memory, learner->last_committed + 1);
    }
}

static void count_in(Learner *learner, Waiting *waiting) {
    Backlog *backlog = &learner->backlog;
    const ParsedRecord *record = &waiting->record;
    learner->last_committed = record->sequence;
    learner->rows += waiting->rows;
    if (record->sequence == learner->first_record && record->time_s > 0) {
        backlog->first_time_s = (uint64_t)record->time_s;
    }
    backlog->read_bytes += waiting->bytes;
    if (record->release.kind != RELEASE_NONE) {
        learner->quarantine.release_sequence = record->sequence;
    }
    if (record->ends_stream) {
        learner->has_end = true;
        learner->rows_at_end = learner->rows;
    }
    if (backlog->has_spilled) {
        waiting_free(waiting);
    } else {
        hold(backlog, waiting);
    }
}

Parse learner_begin_parse(const Learner *learner, Slice stream) {
    return parse_new(learner->map, learner_settings(learner)->guard, &learner->backlog.memory,
                     stream);
}

void learner_commit(Learner *learner, const LogRecord *record, Parse *parse) {
    Backlog *backlog = &learner->backlog;
    spill_if_full(learner);
    Parse own = parse ? (Parse){0} : log_reader_parse(&backlog->head, record);
    if (parse) {
        parse->record.sequence = record->sequence;
        read_memory_add(&backlog->memory, &parse->changes);
    }
    count_in(learner, waiting_new(parse ? parse : &own, record_bytes(record)));
    parse_free(&own);
    backlog->head.cursor = log_cursor_at(record->sequence + 1);
}

static void keep_parse(void *context, Parse *parse, size_t bytes) {
    Waiting *waiting = waiting_new(parse, bytes);
    STAILQ_INSERT_TAIL(&((ReadJob *)context)->read, waiting, link);
}

static void run(Job *base) {
    ReadJob *job = (ReadJob *)base;
    log_reader_next_batch(job->reader, job->last, keep_parse, job, &job->failure);
}

static void finish(Learner *learner, Job *base) {
    ReadJob *job = (ReadJob *)base;
    Backlog *backlog = &learner->backlog;
    for (Waiting *waiting; (waiting = pop(&job->read));) {
        if (job->reader == &backlog->head) {
            count_in(learner, waiting);
        } else {
            hold(backlog, waiting);
        }
    }
    if (backlog->has_spilled && backlog->spill.cursor.sequence > learner->last_committed) {
        end_spill(backlog);
    }
    learner->rows_read_before = backlog->head.rows_before;
    backlog->is_reading = false;
    backlog->failure = job->failure;
    backlog->retry_at_ms =
        job->failure.kind == ERROR_NONE ? 0 : learner->core->now.monotonic_ms + RETRY_MS;
}

static void release(Job *base) {
    free_all(&((ReadJob *)base)->read);
    free(base);
}

static bool may_read(const Learner *learner) {
    return !learner->backlog.is_reading && !learner->is_replaying &&
           learner->core->now.monotonic_ms >= learner->backlog.retry_at_ms;
}

static void start_reading(Learner *learner, LogReader *reader, uint64_t last) {
    ReadJob *job = mem_alloc(1, sizeof *job);
    *job = (ReadJob){{.run = run, .finish = finish, .release = release}, reader, .last = last};
    STAILQ_INIT(&job->read);
    learner->backlog.is_reading = true;
    learner_start_job(learner, &job->job);
}

/* A method that learns by itself sets the pace, so that no record is read twice. */
void learner_read_log(Learner *learner, uint64_t last) {
    Backlog *backlog = &learner->backlog;
    bool has_room = backlog->held_bytes < MAX_HELD_BYTES / 2 && !backlog->has_spilled;
    if (learner->last_committed < last && may_read(learner) &&
        (has_room || learner_is_held_up(learner))) {
        spill_if_full(learner);
        start_reading(learner, &backlog->head, last);
    }
}

void backlog_trim(Learner *learner) {
    Backlog *backlog = &learner->backlog;
    while (!STAILQ_EMPTY(&backlog->waiting) &&
           STAILQ_FIRST(&backlog->waiting)->record.sequence <= learner->last_learned) {
        Waiting *learned = pop(&backlog->waiting);
        read_memory_add(&backlog->learned_memory, &learned->changes);
        backlog->learned_rows += learned->rows;
        backlog->learned_bytes += learned->bytes;
        backlog->unused_rows += learned->record.unused;
        if (learned->record.sequence > learner->take_over_sequence) {
            backlog->strange_rows += learned->record.strange;
        }
        if (learned->record.ends_stream) {
            backlog->has_learned_end = true;
            backlog->learned_rows_at_end = backlog->learned_rows;
        }
        waiting_free(learned);
    }
}

RowsSeen learner_rows_seen(Learner *learner, uint64_t epoch) {
    Backlog *backlog = &learner->backlog;
    if (backlog->strange_epoch != epoch) {
        backlog->strange_epoch = epoch;
        backlog->strange_rows = 0;
    }
    return (RowsSeen){learner->rows + backlog->unused_rows, backlog->strange_rows};
}

void backlog_advance(Learner *learner) {
    Backlog *backlog = &learner->backlog;
    while (backlog->undelivered && !learner->is_replaying && !learner->is_stopping &&
           learner->method->wants_record(learner)) {
        Waiting *next = backlog->undelivered;
        backlog->undelivered = STAILQ_NEXT(next, link);
        backlog->held_bytes -= held_bytes(next);
        backlog->delivered_bytes += next->bytes;
        learner->last_delivered = next->record.sequence;
        ParsedRecord record = parsed_record_take(&next->record);
        learner->method->take_record(learner, &record);
        record.rows = block_new(record.rows.input_count, record.rows.target_count);
        parsed_record_free(&record);
        learner->method->advance(learner);
    }
    backlog_trim(learner);
    if (backlog->has_spilled && backlog->held_bytes < MAX_HELD_BYTES / 2 && may_read(learner) &&
        !learner->is_stopping) {
        start_reading(learner, &backlog->spill, learner->last_committed);
    }
}
