#include "daemon/agent/intake.h"

#include "daemon/agent/recent_rows.h"
#include "daemon/agent/state.h"

#include <stdlib.h>

typedef struct {
    Learner *learner; /* with a reference, since the parse may borrow its memories */
    Parse parse;
} Reading;

struct Intake {
    Agent *agent;
    IntakeOptions options;
    Reading *readings; /* one for each seat */
    size_t count;
    Parse *counted; /* those of the named model's current learner, and of the one that serves */
    Parse *answered;
};

bool intake_must_wait(const Agent *agent) {
    bool must_wait = agent->next_incarnation != 0;
    for (size_t i = 0; i < agent->slot_count; i++) {
        must_wait |= agent->slots[i]->chase.is_final;
    }
    return must_wait;
}

/* Any record may hold any series, so with series they go one at a time. */
bool intake_must_follow(const Agent *agent, Slice stream, Slice earlier_stream) {
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        const ModelSpec *spec = &learner_recipe(seat->learner)->model;
        if (spec_needs_history(spec) &&
            (spec_has_series(spec) || slice_equal(stream, earlier_stream))) {
            return true;
        }
    }
    return false;
}

static Parse *add_reading(Intake *intake, const Slot *slot, Learner *learner, bool is_named) {
    const IntakeOptions *options = &intake->options;
    Reading *reading = &intake->readings[intake->count++];
    *reading = (Reading){learner_retain(learner), learner_begin_parse(learner, options->stream)};
    Parse *parse = &reading->parse;
    parse->holds_classes = renewal_is_on(slot->renewal);
    parse->history.seen = options->is_alone ? parse->history.seen : NULL;
    if (learner == slot_serving(slot) && (options->output || (is_named && options->predicts))) {
        parse->model = learner_model(learner);
        parse->output = options->output;
        parse->predicts = is_named && options->predicts;
        parse->predict = parse->predicts ? options->predict : (PredictOptions){0};
        parse->predict.model_name =
            slot == intake->agent->slots[0] ? NULL : learner_recipe(learner)->name;
        parse->predict.guard = guard_view_retain(learner_guard(learner));
    }
    return parse;
}

Intake *intake_begin(Agent *agent, const IntakeOptions *options, Error *error) {
    if (!agent_learner(agent, options->model, error)) {
        return NULL;
    }
    Intake *intake = mem_alloc(1, sizeof *intake);
    *intake =
        (Intake){agent, *options, .readings = mem_alloc(2 * agent->slot_count, sizeof(Reading))};
    const Slot *named = models_find(agent, options->model);
    for (size_t i = 0; i < agent->slot_count; i++) {
        const Slot *slot = agent->slots[i];
        Parse *parse = NULL;
        if (slot->current.learner) {
            parse = add_reading(intake, slot, slot->current.learner, slot == named);
            intake->counted = slot == named ? parse : intake->counted;
        }
        if (slot->outgoing.learner) {
            parse = add_reading(intake, slot, slot->outgoing.learner, slot == named);
        }
        intake->answered = slot == named ? parse : intake->answered;
    }
    agent->intakes++;
    return intake;
}

static bool check_use(const Intake *intake, const LogRecord *record, Error *error) {
    const Parse *parse = intake->counted;
    if (intake->options.is_lenient || record->rows > 0 || parse->record.strange > 0) {
        return true;
    }
    if (parse->failure.kind != ERROR_NONE) {
        *error = parse->failure;
        return false;
    }
    return intake->options.is_partial || row_counts_check(&parse->counts, error);
}

static void write_no_answer(Parse *parse) {
    const ModelSpec *spec = parse->model->spec;
    Buffer *out = &parse->predictions;
    if (!parse->predict.shows_alarm) {
        buffer_append_text(out, "null\n");
        return;
    }
    buffer_append_text(out, "{");
    for (size_t i = 0; i < spec->target_count; i++) {
        json_print_text(slice_of(spec->targets[i].name), out);
        buffer_append_text(out, ":null,");
    }
    buffer_append_text(out, "\"alarm\":false}\n");
}

bool intake_run(Intake *intake, LogRecord *record, const Piece *pieces, size_t count,
                Error *error) {
    Parse *answered = intake->answered;
    if (answered->predicts && !model_check_level(answered->model, answered->predict.level, error)) {
        return false;
    }
    record->asks = intake->options.predicts || intake->options.output;
    for (Reading *reading = intake->readings; reading < intake->readings + intake->count;
         reading++) {
        parse_run(&reading->parse, record, pieces, count);
        record->rows = (uint32_t)u64_max(record->rows, reading->parse.counts.accepted);
    }
    /* The model may be bare, or the outgoing version want a column that the sender has dropped. */
    bool is_unanswered = answered->predicts && answered->predictions.size == 0;
    for (size_t i = 0; is_unanswered && i < intake->counted->questions; i++) {
        write_no_answer(answered);
    }
    return check_use(intake, record, error);
}

static Parse *find_parse(const Intake *intake, const Learner *learner) {
    for (size_t i = 0; learner && i < intake->count; i++) {
        if (intake->readings[i].learner == learner) {
            return &intake->readings[i].parse;
        }
    }
    return NULL;
}

static void show_recent(const Intake *intake, Slot *slot) {
    size_t limit = intake->agent->host.fleet->recent_rows;
    const Parse *parse = find_parse(intake, slot_serving(slot));
    if (limit && parse) {
        Model *model = learner_model(slot_serving(slot));
        recent_rows_add(slot->recent_rows, limit, model, &parse->record);
        model_release(model);
    }
}

static void count_rows(const Intake *intake, Slot *slot, const Parse *parse, const Error *failure) {
    const RowCounts *counts = &parse->counts;
    /* A row without its target is a question, unless the target lies ahead. */
    bool only_asks = intake->options.predicts && parse->questions > 0 &&
                     spec_max_ahead(features_spec(parse->map)) == 0;
    if (failure && parse->failure.kind != ERROR_NONE) {
        stall_add_refusal(&slot->stall, &parse->failure);
        return;
    }
    row_counts_add(&slot->counts, counts);
    if (counts->accepted > 0 || !only_asks) {
        stall_add(&slot->stall, counts);
    }
}

static void count_all(const Intake *intake, const Error *failure) {
    for (size_t i = 0; i < intake->agent->slot_count; i++) {
        Slot *slot = intake->agent->slots[i];
        const Parse *parse = find_parse(intake, slot->current.learner);
        if (parse) {
            count_rows(intake, slot, parse, failure);
        }
    }
}

void intake_commit(Intake *intake, const LogRecord *record, Instant now) {
    Agent *agent = intake->agent;
    agent->core.now = now;
    count_all(intake, NULL);
    agent_note_record(agent, record);
    for (size_t i = 0; i < agent->slot_count; i++) {
        show_recent(intake, agent->slots[i]);
    }
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        learner_commit(seat->learner, record, find_parse(intake, seat->learner));
    }
    agent_settle(agent);
}

void intake_end(Intake *intake, const Error *failure, Instant now) {
    Agent *agent = intake->agent;
    if (failure && failure->kind == ERROR_MALFORMED) {
        count_all(intake, failure);
    }
    for (size_t i = 0; i < intake->count; i++) {
        parse_free(&intake->readings[i].parse);
        learner_release(intake->readings[i].learner);
    }
    free(intake->readings);
    free(intake);
    agent->core.now = now;
    if (--agent->intakes == 0 && intake_must_wait(agent)) {
        agent_settle(agent);
    }
}

bool intake_may_repeat(const Intake *intake, const Intake *earlier) {
    for (const Reading *reading = intake->readings; reading < intake->readings + intake->count;
         reading++) {
        const Parse *other = earlier ? find_parse(earlier, reading->learner) : NULL;
        const ReadMemory *memory = !earlier ? learner_memory(reading->learner)
                                   : other  ? &other->changes
                                            : NULL;
        if (memory && seen_overlaps(&memory->seen, &reading->parse.changes.seen)) {
            return true;
        }
    }
    return false;
}

const RowCounts *intake_counts(const Intake *intake) {
    return &intake->counted->counts;
}

Slice intake_predictions(const Intake *intake) {
    return buffer_slice(&intake->answered->predictions);
}

void intake_publish(const Intake *intake,
                    void (*publish)(void *context, const char *model, Slice lines), void *context) {
    for (const Reading *reading = intake->readings; reading < intake->readings + intake->count;
         reading++) {
        if (reading->parse.published.size) {
            publish(context, learner_recipe(reading->learner)->name,
                    buffer_slice(&reading->parse.published));
        }
    }
}

size_t intake_bytes(const Intake *intake) {
    size_t bytes = 0;
    for (size_t i = 0; i < intake->count; i++) {
        const Parse *parse = &intake->readings[i].parse;
        bytes +=
            parsed_record_bytes(&parse->record) + parse->predictions.size + parse->published.size;
    }
    return bytes;
}
