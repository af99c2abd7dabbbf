#include "daemon/learner/parse.h"

#include "proto/base/memory.h"
#include "proto/shape/shaping.h"

#include <stdio.h>

/* A model with many lags or filled inputs makes many numbers of little text. */
enum { MAX_RECORD_VALUES = 128 << 20 };

ReadMemory read_memory_new(const ModelSpec *spec) {
    return (ReadMemory){.streams = spec_series_table(spec)};
}

void read_memory_add(ReadMemory *memory, const ReadMemory *changes) {
    recent_map_put_all(&memory->streams, &changes->streams);
    seen_add_all(&memory->seen, &changes->seen);
}

void read_memory_encode(const ReadMemory *memory, Buffer *out) {
    recent_map_encode(&memory->streams, out);
    seen_encode(&memory->seen, out);
}

void read_memory_decode(ReadMemory *memory, WireReader *reader) {
    recent_map_decode(&memory->streams, reader);
    seen_decode(&memory->seen, reader);
}

void read_memory_free(ReadMemory *memory) {
    recent_map_free(&memory->streams);
    seen_free(&memory->seen);
}

ParsedRecord parsed_record_take(ParsedRecord *record) {
    ParsedRecord taken = *record;
    record->rows = block_new(taken.rows.input_count, taken.rows.target_count);
    record->partial = (PartialRows){.rows = record->rows};
    return taken;
}

size_t parsed_record_bytes(const ParsedRecord *record) {
    const RowBlock *rows = &record->rows;
    return (rows->count + record->partial.rows.count) * (rows->input_count + rows->target_count) *
           sizeof(double);
}

void parsed_record_free(ParsedRecord *record) {
    block_free(&record->rows);
    partial_rows_free(&record->partial);
}

Parse parse_new(const FeatureMap *map, bool is_guarded, const ReadMemory *memory, Slice stream) {
    const ModelSpec *spec = features_spec(map);
    Parse parse = {.map = features_retain(map),
                   .is_guarded = is_guarded,
                   .record = {.rows = block_new(spec->input_count, spec->target_count),
                              .partial.rows = block_new(spec->input_count, spec->target_count)}};
    if (spec_needs_history(spec)) {
        parse.history = row_history_resume(spec, &memory->streams, stream);
    }
    parse.history.seen = &memory->seen;
    return parse;
}

static void count_unusable(Parse *parse, const Piece *piece, const Error *cause) {
    RowCounts counts = {.rejected = 1, .error_count = 1};
    counts.errors[0].line = piece->first_line ? piece->first_line : 1;
    snprintf(counts.errors[0].message, ROW_COUNTS_MESSAGE_SIZE, "%s", cause->message);
    row_counts_add(&parse->counts, &counts);
    if (parse->failure.kind == ERROR_NONE) {
        parse->failure = *cause;
    }
}

static void take_rows(Parse *parse, Rows *rows) {
    RowBlock *taken = &parse->record.rows;
    if (parse->is_guarded) {
        partial_rows_append(&parse->record.partial, &rows->partial, taken->count);
    }
    if (taken->count || rows->block.count == 0) {
        block_append(taken, &rows->block);
        return;
    }
    RowBlock empty = *taken;
    *taken = rows->block;
    rows->block = empty;
}

/* The output asks about other rows and columns than a sender does, so it reads for itself. */
static RowReader *output_reader_new(const Parse *parse) {
    const Output *output = parse->output;
    return reader_new(parse->model->spec, &(ReadOptions){.mode = READ_BOTH,
                                                         .keep = output->predict.keep,
                                                         .keep_count = output->predict.keep_count,
                                                         .allow_absent = true,
                                                         .leaves_history = true,
                                                         .asks_all = output->answers_all,
                                                         .wants_times = true});
}

/* It never costs the rows: the read that learns them reports what is wrong with the piece, and a
 * model that has no intervals answers without. */
static void write_output(Parse *parse, RowReader *reader, const Piece *piece, Rows *rows) {
    PredictOptions options = parse->output->predict;
    options.guard = parse->predict.guard;
    options.model_name = parse->predict.model_name;
    options.shows_alarm = options.shows_alarm && options.guard;
    options.foretold = &parse->foretold[1];
    options.now_s = parse->record.time_s;
    options.follows = true;
    Error ignored;
    if (!model_check_level(parse->model, options.level, &ignored)) {
        options.level = 0;
    }
    if (reader_read(reader, piece, parse->record.time_s, &parse->history, rows, &ignored)) {
        predictions_write(parse->model, rows, &options, &parse->published, &ignored);
    }
}

static bool check_size(const Parse *parse, const Rows *rows, Error *error) {
    const RowBlock *taken = &parse->record.rows;
    return (taken->count + rows->block.count) * (taken->input_count + taken->target_count) <=
               MAX_RECORD_VALUES ||
           error_set(error, ERROR_TOO_LARGE, "the rows hold over %d numbers: send fewer at once",
                     MAX_RECORD_VALUES);
}

static void read_piece(Parse *parse, RowReader *reader, const Piece *piece, Rows *rows) {
    Error error;
    if (!reader_read(reader, piece, parse->record.time_s, &parse->history, rows, &error) ||
        !check_size(parse, rows, &error)) {
        count_unusable(parse, piece, &error);
        return;
    }
    row_counts_add(&parse->counts, &rows->counts);
    parse->questions += rows->questions.count;
    uint64_t strange = shaping_strange_rows(features_spec(parse->map), rows);
    parse->record.strange += strange;
    parse->record.unused +=
        u64_min(strange, rows->counts.skipped + rows->counts.rejected + rows->counts.new_class);
    if (parse->predicts) {
        parse->predict.now_s = parse->record.time_s;
        parse->predict.follows = true;
        parse->predict.foretold = parse->predict.shows_alarm ? &parse->foretold[0] : NULL;
        predictions_write(parse->model, rows, &parse->predict, &parse->predictions, &error);
    }
    take_rows(parse, rows);
}

static void take_head(Parse *parse, const LogRecord *record) {
    parse->record.sequence = record->sequence;
    parse->record.time_s = record->time_s;
    parse->record.ends_stream = record->ends_stream;
    parse->record.release = record->release;
}

static void read_pieces(Parse *parse, const LogRecord *record, const Piece *pieces, size_t count) {
    ReadOptions options = {.mode = record->asks        ? READ_BOTH
                                   : parse->is_guarded ? READ_WATCH
                                                       : READ_LEARN,
                           .keep = parse->predict.keep,
                           .keep_count = parse->predict.keep_count,
                           .leave_out = parse->leave_out,
                           .leave_out_count = parse->leave_out_count,
                           .allow_absent = record->allow_absent,
                           .holds_classes = parse->holds_classes,
                           .asks_every = parse->predicts && parse->predict.shows_alarm};
    RowReader *reader = reader_new(features_spec(parse->map), &options);
    RowReader *output_reader = parse->output ? output_reader_new(parse) : NULL;
    Rows rows = {0};
    for (size_t i = 0; i < count; i++) {
        if (output_reader) {
            write_output(parse, output_reader, &pieces[i], &rows);
        }
        read_piece(parse, reader, &pieces[i], &rows);
    }
    rows_free(&rows);
    reader_free(output_reader);
    reader_free(reader);
    parse->changes.streams = parse->history.changed;
    parse->history.changed = (RecentMap){0};
    parse->changes.seen = parse->history.taken;
    parse->history.taken = (SeenRows){0};
}

void parse_run(Parse *parse, const LogRecord *record, const Piece *pieces, size_t count) {
    take_head(parse, record);
    if (features_spec(parse->map)->input_count) {
        read_pieces(parse, record, pieces, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        Error error;
        if (!parse_count_records(parse, &pieces[i], &error)) {
            count_unusable(parse, &pieces[i], &error);
        }
    }
}

bool parse_take_stored(Parse *parse, const LogRecord *record) {
    const StoredRows *stored = record->stored;
    RowBlock *rows = &parse->record.rows;
    if (!stored || stored->rows.input_count != rows->input_count ||
        stored->rows.target_count != rows->target_count) {
        return false;
    }
    take_head(parse, record);
    block_append(rows, &stored->rows);
    for (size_t i = 0; i < stored->unlabelled.count; i++) {
        RowBlock row = block_view(&stored->unlabelled, i, 1);
        partial_rows_add(&parse->record.partial, &row, rows->count);
    }
    if (stored->history.size) {
        recent_map_put(&parse->changes.streams, record->stream, 0, stored->history);
    }
    recent_map_decode(&parse->changes.streams, &(WireReader){.rest = stored->memories});
    return true;
}

void parse_free(Parse *parse) {
    features_release(parse->map);
    model_release(parse->model);
    guard_view_release(parse->predict.guard);
    recent_map_free(&parse->foretold[0]);
    recent_map_free(&parse->foretold[1]);
    row_history_free(&parse->history);
    parsed_record_free(&parse->record);
    read_memory_free(&parse->changes);
    row_counts_free(&parse->counts);
    buffer_free(&parse->predictions);
    buffer_free(&parse->published);
    *parse = (Parse){0};
}
