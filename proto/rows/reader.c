#include "proto/rows/reader_state.h"

#include "proto/base/cell.h"
#include "proto/base/memory.h"
#include "proto/rows/series/resample.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAMES_IN_ERROR = 12 };

RowReader *reader_new(const ModelSpec *spec, const ReadOptions *options) {
    RowReader *reader = mem_alloc(1, sizeof *reader);
    reader->spec = spec;
    if (spec->target_count > 0 && spec->targets[0].event.side) {
        reader->amount = spec->targets[0];
        reader->amount.level_count = 0;
        reader->of_amounts = *spec;
        reader->of_amounts.targets = &reader->amount;
        reader->spec = &reader->of_amounts;
    }
    reader->options = options ? *options : (ReadOptions){0};
    reader->records = records_new();
    series_prepare(reader);
    reader->ahead = spec_max_ahead(spec);
    values_prepare(reader);
    repeats_prepare(reader);
    return reader;
}

void reader_free(RowReader *reader) {
    if (reader) {
        repeats_release(reader);
        values_release(reader);
        series_release(reader);
        records_free(reader->records);
        free(reader);
    }
}

Slice rows_kept(const Rows *rows, size_t question, size_t keep) {
    size_t bounds[2];
    memcpy(bounds, rows->kept_ends.data + (question * rows->keep_count + keep) * sizeof(size_t),
           sizeof bounds);
    return (Slice){buffer_slice(&rows->kept_text).data + bounds[0], bounds[1] - bounds[0]};
}

void rows_free(Rows *rows) {
    block_free(&rows->block);
    partial_rows_free(&rows->partial);
    block_free(&rows->last_readings);
    block_free(&rows->questions);
    row_counts_free(&rows->counts);
    buffer_free(&rows->question_times);
    buffer_free(&rows->fates);
    buffer_free(&rows->question_turns);
    buffer_free(&rows->kept_text);
    buffer_free(&rows->kept_ends);
}

static void reset_block(RowBlock *block, size_t input_count, size_t target_count) {
    if (block->input_count != input_count || block->target_count != target_count) {
        block_free(block);
        *block = block_new(input_count, target_count);
    }
    block->count = 0;
}

static void reset_rows(const RowReader *reader, Rows *rows) {
    const ModelSpec *spec = reader->spec;
    reset_block(&rows->block, spec->input_count, spec->target_count);
    reset_block(&rows->partial.rows, spec->input_count, spec->target_count);
    reset_block(&rows->last_readings, 0, spec->target_count);
    reset_block(&rows->questions, spec->input_count, spec->target_count);
    row_counts_free(&rows->counts);
    rows->keep_count = reader->options.keep_count;
    buffer_truncate(&rows->question_times, 0);
    buffer_truncate(&rows->fates, 0);
    buffer_truncate(&rows->question_turns, 0);
    buffer_truncate(&rows->kept_text, 0);
    buffer_truncate(&rows->kept_ends, 0);
    buffer_append(&rows->kept_ends, &rows->kept_text.size, sizeof(size_t));
}

static Reason reason_of(const RowReader *reader, double value) {
    if (value == VALUE_ABSENT) {
        return reader->spec->join_max_age_s > 0 ? REASON_STALE : REASON_ABSENT;
    }
    return value == VALUE_UNSEEN ? REASON_UNSEEN : REASON_MISSING;
}

static inline double remembered(const RowReader *reader, size_t index, size_t back) {
    return back < reader->memory->depth
               ? stream_memory_value(&reader->layout, reader->memory, index, back)
               : VALUE_MISSING;
}

/* The value of a channel `back` rows ago, or its fill; else NaN. */
static inline double fetch(RowReader *reader, size_t index, size_t back, bool counting) {
    bool reaches = back < reader->memory->depth;
    double value = remembered(reader, index, back);
    if (isfinite(value)) {
        return value;
    }
    const Channel *channel = &reader->channels[index];
    /* With `hold`, the fill is for long gaps only: a stream's first rows wait for their lags. */
    bool takes_fill = value != VALUE_UNSEEN && (reaches || channel->spec->hold == 0);
    double fill = takes_fill ? channel->spec->fill : NAN;
    if (counting) {
        Reason reason = reaches ? reason_of(reader, value) : REASON_HISTORY;
        values_count(reader, channel->column, isnan(fill) ? reason : REASON_FILLED);
    }
    return fill;
}

/* As in RowNote, of a value remembered from `back` rows ago; 0 for a reading. Of the gaps that
 * `hold` has bridged, the memory knows only one that is still open. */
static double staleness_of(const RowReader *reader, size_t index, size_t back) {
    const MemoryPlace *place = &reader->layout.places[index];
    if (place->spec->hold == 0 || place->spec->is_on_change) {
        return 0;
    }
    double hold = (double)place->spec->hold;
    double rows_held = hold - reader->memory->values[place->held + 1] - (double)back;
    return rows_held > 0 ? fmin(rows_held / hold, 1) : 0;
}

/* Sets a row's inputs as they stood `back` rows ago, and its note. False unless all are there. */
static bool gather_inputs(RowReader *reader, size_t back, bool counting, RowBlock *block,
                          size_t row) {
    const ModelSpec *spec = reader->spec;
    double *inputs = block->inputs + row * spec->input_count;
    RowNote note = ROW_NOTE_NONE;
    if (reader->has_own_time) {
        note.time_s = reader->memory->newest_time_s - (double)back * spec->time.step_s;
    }
    bool complete = true;
    for (size_t i = 0; i < spec->input_count; i++) {
        size_t age = back + spec->inputs[i].lag;
        double value = remembered(reader, i, age);
        double staleness = isfinite(value) ? staleness_of(reader, i, age) : 1;
        inputs[i] = isfinite(value) ? value : fetch(reader, i, age, counting);
        complete &= !isnan(inputs[i]);
        if (staleness > 0 && !isnan(inputs[i])) {
            note.stand_ins |= UINT64_C(1) << i % 64;
            note.staleness = fmax(note.staleness, staleness);
        }
    }
    block_set_note(block, row, note);
    return complete;
}

/* Takes back the last row of the block. */
static void keep_as_partial(const RowReader *reader, Rows *rows) {
    RowBlock row = block_view(&rows->block, --rows->block.count, 1);
    if (!reader->is_repeat &&
        (reader->options.mode == READ_BOTH || reader->options.mode == READ_WATCH)) {
        partial_rows_add(&rows->partial, &row, rows->block.count);
    }
}

/* It says only which reading was out of range. */
static void add_outside(const RowReader *reader, Rows *rows) {
    RowBlock *block = &rows->block;
    size_t row = block_extend(block, 1);
    for (size_t i = 0; i < reader->channel_count; i++) {
        *(i < block->input_count
              ? &block->inputs[row * block->input_count + i]
              : &block->targets[row * block->target_count + i - block->input_count]) =
            i == reader->outside_channel ? INFINITY : NAN;
    }
    block_set_series(block, row, reader->series);
    block_set_note(block, row,
                   (RowNote){.time_s = reader->has_own_time ? reader->moment.time_s : NAN});
    keep_as_partial(reader, rows);
}

/* The newest record brings the furthest target of the row whose inputs came `ahead` rows ago. */
static bool add_learnable(RowReader *reader, Rows *rows) {
    const ModelSpec *spec = reader->spec;
    size_t ahead = reader->ahead;
    if (reader->is_spent) {
        return false;
    }
    if (reader->memory->depth <= ahead) {
        values_count(reader, reader->channels[spec->input_count].column, REASON_HISTORY);
        return false;
    }
    size_t row = block_extend(&rows->block, 1);
    double *targets = rows->block.targets + row * spec->target_count;
    double *inputs = rows->block.inputs + row * spec->input_count;
    bool complete = gather_inputs(reader, ahead, true, &rows->block, row);
    for (size_t i = 0; i < spec->target_count; i++) {
        targets[i] = fetch(reader, spec->input_count + i, ahead - spec->targets[i].ahead, true);
        complete &= !isnan(targets[i]);
    }
    block_set_series(&rows->block, row, reader->series);
    if (complete) {
        values_count_far(reader, inputs);
    } else {
        keep_as_partial(reader, rows);
    }
    if (complete && ahead > 0) {
        block_extend(&rows->last_readings, 1);
        for (size_t i = 0; i < spec->target_count; i++) {
            rows->last_readings.targets[row * spec->target_count + i] =
                fetch(reader, spec->input_count + i, ahead, false);
        }
    }
    return complete;
}

static void keep_cell(Rows *rows, Slice cell) {
    buffer_append(&rows->kept_text, cell.data, cell.size);
    buffer_append(&rows->kept_ends, &rows->kept_text.size, sizeof(size_t));
}

/* Under READ_PREDICT every record gets its row. Returns whether it adds one to predict. */
static bool add_question(RowReader *reader, const Record *record, bool usable, Rows *rows) {
    const ModelSpec *spec = reader->spec;
    bool predicting = reader->options.mode == READ_PREDICT;
    size_t row = block_extend(&rows->questions, 1);
    double *inputs = rows->questions.inputs + row * spec->input_count;
    double *targets = rows->questions.targets + row * spec->target_count;
    bool all_known = true;
    for (size_t i = 0; i < spec->target_count; i++) {
        bool present = usable && spec->targets[i].ahead == 0;
        targets[i] = present ? fetch(reader, spec->input_count + i, 0, false) : NAN;
        all_known &= !isnan(targets[i]);
    }
    bool asks_anyway = predicting || reader->options.asks_every;
    usable = usable && (asks_anyway || reader->options.asks_all || !all_known) &&
             gather_inputs(reader, 0, predicting, &rows->questions, row);
    if (usable && predicting) {
        values_count_far(reader, inputs);
    }
    if (!asks_anyway && !usable) {
        rows->questions.count--;
        return false;
    }
    for (size_t i = 0; !usable && i < spec->input_count; i++) {
        inputs[i] = NAN;
    }
    block_set_series(&rows->questions, row, reader->series);
    if (reader->options.wants_times) {
        /* A database keeps one point for each time, so rows that arrive together are set apart. */
        double time_s = reader->memory->newest_time_s;
        if (!reader->has_own_time) {
            time_s = (round(time_s * 1e6) + (double)reader->record_number) / 1e6;
        }
        buffer_append(&rows->question_times, &time_s, sizeof time_s);
    }
    for (size_t i = 0; i < rows->keep_count; i++) {
        const Slice *cell = binding_cell(&reader->binding, reader->keep_columns[i], record);
        keep_cell(rows, cell ? *cell : slice_of(""));
    }
    return usable;
}

/* The column under which the faults of a record's time are counted. */
static size_t time_column(const RowReader *reader) {
    const ModelSpec *spec = reader->spec;
    return spec->time.column_count > 0 ? reader->time_columns[0]
                                       : reader->channels[spec->input_count].column;
}

static void push_values(RowReader *reader, double time_s) {
    const MemoryLayout *layout = &reader->layout;
    const StreamMemory *memory = reader->memory;
    if (memory != reader->spare && memory->depth > 0 &&
        stream_memory_missed(layout, memory, time_s) == SIZE_MAX) {
        values_count(reader, time_column(reader),
                     time_s > memory->newest_time_s ? REASON_GAP : REASON_BACKWARD);
    }
    stream_memory_push(layout, reader->memory, reader->values, time_s);
    for (size_t i = 0; layout->max_hold > 0 && i < reader->spec->input_count; i++) {
        if (!isfinite(reader->values[i]) &&
            isfinite(stream_memory_value(layout, reader->memory, i, 0))) {
            values_count(reader, reader->channels[i].column, REASON_FILLED);
        }
    }
}

/* Answers a record that completes no row, without making it one of the rows that lags count. */
static bool add_passing_question(RowReader *reader, const Record *record, double time_s,
                                 Rows *rows) {
    StreamMemory *own = reader->memory;
    reader->memory = memcpy(reader->spare, own, reader->layout.bytes);
    push_values(reader, time_s);
    bool usable = add_question(reader, record, true, rows);
    reader->memory = own;
    return usable;
}

/* A step becomes a row with the first record after it. A prediction goes by the step so far. */
static uint64_t *take_for_step(RowReader *reader, const Record *record, Rows *rows) {
    const MemoryLayout *layout = &reader->layout;
    ReadMode mode = reader->options.mode;
    bool is_over = resample_is_over(layout, reader->memory, reader->moment);
    memcpy(reader->spare, reader->memory, is_over ? layout->bytes : 0);
    resample_add(layout, reader->memory, reader->values, reader->moment);
    if (is_over) {
        push_values(reader, resample_means(layout, reader->spare, reader->values));
    }
    if (mode == READ_PREDICT) {
        double start_s = resample_means(layout, reader->memory, reader->values);
        bool answered = add_passing_question(reader, record, start_s, rows);
        return answered ? &rows->counts.accepted : &rows->counts.skipped;
    }
    if (!is_over) {
        return &rows->counts.held;
    }
    if (mode == READ_BOTH) {
        add_question(reader, record, true, rows);
    }
    return add_learnable(reader, rows) ? &rows->counts.accepted : &rows->counts.skipped;
}

/* Returns the count that the record belongs to. */
static uint64_t *take_values(RowReader *reader, const Record *record, Rows *rows) {
    ReadMode mode = reader->options.mode;
    RowCounts *counts = &rows->counts;
    double time_s = reader->moment.time_s;
    reader->memory->values[reader->layout.latest] = time_s;
    settings_apply(reader, record);
    if (reader->spec->time.resample) {
        return take_for_step(reader, record, rows);
    }
    if (reader->spec->join_max_age_s > 0) {
        JoinOutcome outcome = join_values(reader, record);
        if (outcome != JOIN_ROW) {
            bool answered =
                mode != READ_LEARN && add_passing_question(reader, record, time_s, rows);
            if (mode == READ_PREDICT) {
                return answered ? &counts->accepted : &counts->skipped;
            }
            return outcome == JOIN_SKIPPED ? &counts->skipped : &counts->held;
        }
    }
    push_values(reader, time_s);
    bool answered = mode != READ_LEARN && add_question(reader, record, true, rows);
    bool accepted = mode == READ_PREDICT ? answered : add_learnable(reader, rows);
    return accepted ? &counts->accepted : &counts->skipped;
}

/* A series has one row for each step, so there the time alone tells. */
static Sighting find_sighting(RowReader *reader, const Record *record) {
    Sighting sighting = repeats_find(reader, record);
    bool has_steps = reader->has_history && reader->series.size > 0 &&
                     reader->options.mode != READ_PREDICT && reader->spec->join_max_age_s == 0;
    bool has_time = has_steps && reader->moment.again_s == 0 &&
                    stream_memory_has_seen(&reader->layout, reader->memory, reader->moment.time_s);
    return has_time ? SIGHTING_USED : sighting;
}

/* When the clocks go back, a stream that steps back with them is in its second pass. */
static uint64_t *take_new(RowReader *reader, const Record *record, Rows *rows) {
    Moment *moment = &reader->moment;
    if (moment->again_s > 0 && reader->has_history) {
        double back_s = reader->memory->values[reader->layout.latest] - moment->time_s;
        bool may_share_time = reader->spec->join_max_age_s > 0 || reader->spec->time.resample;
        if (may_share_time ? back_s > reader->spec->join_max_age_s : back_s >= 0) {
            moment->time_s += moment->again_s;
            moment->offset_s -= moment->again_s;
        }
    }
    series_take_over(reader);
    uint64_t *count = take_values(reader, record, rows);
    bool may_serve_later = reader->spec->join_max_age_s > 0 || reader->spec->time.resample;
    repeats_add(reader, count == &rows->counts.accepted || may_serve_later);
    return count;
}

/* A repeat is not learned again, but it is answered. In a stream that has not had it, it also gives
 * the rows after it their lags and joins. */
static uint64_t *take_repeat(RowReader *reader, const Record *record, Sighting sighting,
                             Rows *rows) {
    const ModelSpec *spec = reader->spec;
    bool is_learned = false;
    reader->is_repeat = true;
    reader->is_spent = sighting == SIGHTING_USED;
    if (reader->has_history && series_is_ahead(reader)) {
        series_take_over(reader);
    }
    if (!reader->has_history || series_is_ahead(reader)) {
        is_learned = take_values(reader, record, rows) == &rows->counts.accepted;
    } else if (reader->options.mode != READ_LEARN) {
        if (reader->moment.time_s == reader->memory->newest_time_s && spec_max_lag(spec) > 0) {
            add_question(reader, record, true, rows);
        } else {
            add_passing_question(reader, record, reader->moment.time_s, rows);
        }
    }
    reader->is_repeat = reader->is_spent = false;
    if (is_learned) {
        repeats_add(reader, true);
        return &rows->counts.accepted;
    }
    values_count(reader, time_column(reader), REASON_REPEATED);
    return &rows->counts.skipped;
}

static Fate take_record(RowReader *reader, const Record *record, double arrival_s, Rows *rows) {
    reader->record_number++;
    if (record->new_names && !record->problem) {
        const Slice *header = NULL;
        size_t count = size_max(record->count, records_header(reader->records, &header));
        binding_match(&reader->binding, record->names, count, record->scope);
        plain_rows_plan(reader);
        reader->repeats.knows_names = false;
    }
    settings_expect(reader);
    Verdict verdict = values_read(reader, record, arrival_s);
    if (reader->outside_channel != SIZE_MAX) {
        add_outside(reader, rows);
    }
    if (verdict == RECORD_USABLE) {
        Sighting sighting = find_sighting(reader, record);
        uint64_t *count = sighting == SIGHTING_FIRST ? take_new(reader, record, rows)
                                                     : take_repeat(reader, record, sighting, rows);
        ++*count;
        if (sighting != SIGHTING_FIRST && count == &rows->counts.skipped) {
            return FATE_REPEAT;
        }
        return count == &rows->counts.held ? FATE_HELD : FATE_DONE;
    }
    if (reader->layout.has_settings && reader->memory != reader->spare &&
        (!reader->has_own_time || series_is_ahead(reader))) {
        settings_apply(reader, record); /* or the rows after it would have the old ones */
    }
    rows->counts.skipped += verdict == RECORD_SKIPPED;
    rows->counts.rejected += verdict == RECORD_REJECTED;
    rows->counts.held += verdict == RECORD_NEW_CLASS;
    rows->counts.new_class += verdict == RECORD_NEW_CLASS;
    stream_memory_push_unknown(&reader->layout, reader->memory);
    return FATE_DONE;
}

static size_t count_turns(const Rows *rows) {
    return rows->block.count + rows->partial.rows.count;
}

static void read_record(RowReader *reader, const Record *record, double arrival_s, Rows *rows) {
    size_t questions = rows->questions.count;
    size_t turns = count_turns(rows);
    Fate fate = take_record(reader, record, arrival_s, rows);
    if (rows->questions.count == questions &&
        (reader->options.mode == READ_PREDICT || reader->options.asks_every)) {
        add_question(reader, record, false, rows);
    }
    size_t turn = count_turns(rows) > turns ? count_turns(rows) - 1 : SIZE_MAX;
    for (; questions < rows->questions.count; questions++) {
        buffer_append(&rows->question_turns, &turn, sizeof turn);
    }
    if (reader->options.wants_fates) {
        buffer_append(&rows->fates, &(uint8_t){(uint8_t)fate}, 1);
    }
}

static void append_name(Buffer *list, size_t position, Slice name) {
    char quoted[CELL_QUOTE_SIZE];
    if (position <= MAX_NAMES_IN_ERROR) {
        buffer_printf(list, "%s%s", position ? ", " : "",
                      position < MAX_NAMES_IN_ERROR ? cell_quote(name, quoted) : "...");
    }
}

static bool check_header(RowReader *reader, Slice topic, Error *error) {
    const Slice *names = NULL;
    size_t count = records_header(reader->records, &names);
    if (count == 0) {
        return true;
    }
    Binding *binding = &reader->binding;
    binding_match(binding, names, count, topic);
    Buffer absent = {0};
    size_t absent_count = 0;
    size_t found_count = 0;
    for (size_t i = 0; i < binding->names.count; i++) {
        const char *name = names_at(&binding->names, i);
        found_count += binding->matches[i].cell != NAME_NONE;
        if (reader->reasons[i].needed && binding->matches[i].twice) {
            buffer_free(&absent);
            return error_set(error, ERROR_MALFORMED, "the header has the column \"%s\" twice",
                             name);
        }
        if (reader->reasons[i].needed && binding->matches[i].cell == NAME_NONE) {
            append_name(&absent, absent_count++, slice_of(name));
        }
    }
    if (absent_count == 0) {
        buffer_free(&absent);
        return true;
    }
    buffer_append_text(&absent, "; it has ");
    for (size_t i = 0; i < count; i++) {
        append_name(&absent, i, names[i]);
    }
    error_format(error, ERROR_MALFORMED, "the header lacks the column%s %s%s",
                 absent_count > 1 ? "s" : "", absent.data,
                 found_count ? "" : "; rows with no header need --columns (?columns= over HTTP)");
    buffer_free(&absent);
    return false;
}

static void move_counts(RowReader *reader, RowCounts *counts) {
    static const uint64_t NONE[REASON_COUNT];
    for (size_t i = 0; i < reader->binding.names.count; i++) {
        uint64_t *reasons = reader->reasons[i].counts;
        if (memcmp(reasons, NONE, sizeof NONE) != 0) {
            memcpy(row_counts_column(counts, names_at(&reader->binding.names, i))->counts, reasons,
                   sizeof NONE);
            memset(reasons, 0, sizeof NONE);
        }
    }
}

/* A long table is read in order of time, but each answer belongs beside its record. */
static void restore_order(const RowReader *reader, Rows *rows) {
    Rows read = {.questions = rows->questions,
                 .keep_count = rows->keep_count,
                 .kept_text = rows->kept_text,
                 .kept_ends = rows->kept_ends};
    size_t *turns = mem_alloc(read.questions.count, sizeof *turns);
    for (size_t turn = 0; turn < read.questions.count; turn++) {
        turns[records_position(reader->records, turn)] = turn;
    }
    rows->questions = block_new(read.questions.input_count, read.questions.target_count);
    rows->kept_text = rows->kept_ends = (Buffer){0};
    buffer_append(&rows->kept_ends, &rows->kept_text.size, sizeof(size_t));
    for (size_t i = 0; i < read.questions.count; i++) {
        RowBlock question = block_view(&read.questions, turns[i], 1);
        block_append(&rows->questions, &question);
        for (size_t k = 0; k < rows->keep_count; k++) {
            keep_cell(rows, rows_kept(&read, turns[i], k));
        }
    }
    free(turns);
    rows_free(&read);
}

static bool is_too_large(const RowReader *reader, const Rows *rows) {
    return size_max(rows->block.count, rows->questions.count) * reader->channel_count >
           ROWS_MAX_VALUES;
}

static void judge_event(EventRule threshold, Rows *rows) {
    RowBlock *blocks[] = {&rows->block, &rows->last_readings, &rows->questions};
    for (size_t k = 0; threshold.side && k < COUNT_OF(blocks); k++) {
        for (size_t i = 0; i < blocks[k]->count; i++) {
            blocks[k]->targets[i] = event_class(threshold, blocks[k]->targets[i]);
        }
    }
}

bool reader_read(RowReader *reader, const Piece *piece, double arrival_s, RowHistory *history,
                 Rows *rows, Error *error) {
    reset_rows(reader, rows);
    reader->counts = &rows->counts;
    reader->has_plan = false;
    reader->delay_s = piece->delay_s;
    if (!records_open(reader->records, piece, reader->spec, error) ||
        !check_header(reader, piece->topic, error)) {
        return false;
    }
    values_spare_spelling(reader);
    series_begin(reader, history, piece->topic, arrival_s);
    for (bool more = true; more;) {
        Record record;
        more = records_next(reader->records, &record);
        if (record.follows_gap && !spec_has_series(reader->spec)) {
            series_select(reader, &record);
            stream_memory_push_unknown(&reader->layout, reader->memory);
        }
        if (more) {
            read_record(reader, &record, arrival_s, rows);
            plain_rows_read(reader, rows);
            more = !is_too_large(reader, rows);
        }
    }
    judge_event(reader->amount.event, rows);
    move_counts(reader, &rows->counts);
    if (is_too_large(reader, rows)) {
        return error_set(error, ERROR_TOO_LARGE,
                         "the rows hold over %d numbers; send fewer at once", ROWS_MAX_VALUES);
    }
    bool whole_body = piece->first_line == 0 && !reader->options.allow_absent &&
                      (reader->options.mode != READ_BOTH || rows->questions.count == 0);
    if (!records_finish(reader->records, error) ||
        (whole_body && !row_counts_check_columns(&rows->counts, error))) {
        return false;
    }
    if (reader->spec->long_table.name && reader->options.mode == READ_PREDICT) {
        restore_order(reader, rows);
    }
    if (history && !reader->options.leaves_history) {
        recent_map_put_all(&history->changed, &reader->touched);
        seen_add_all(&history->taken, &reader->repeats.taken);
    }
    return true;
}
