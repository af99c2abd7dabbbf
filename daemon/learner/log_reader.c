#include "daemon/learner/log_reader.h"

#include "proto/wire/kept_text.h"

#include <stdlib.h>
#include <string.h>

enum { BATCH_BYTES = 1 << 20 };

/* A record's rows may have been another model's, or counted before this one had inputs. */
static bool was_readable(const LogReader *reader, const LogRecord *record, const KeptText *kept) {
    if (!reader->old_map || record->rows == 0 || kept->piece_count > 1) {
        return false;
    }
    ReadMemory memory = read_memory_new(features_spec(reader->old_map));
    Parse parse = parse_new(reader->old_map, false, &memory, record->stream);
    parse_run(&parse, record, kept->pieces, kept->piece_count);
    bool is_read = parse.failure.kind == ERROR_NONE;
    parse_free(&parse);
    read_memory_free(&memory);
    return is_read;
}

static void read_text(LogReader *reader, const LogRecord *record, Parse *parse) {
    KeptText kept = {0};
    if (record->text.size && !kept_text_decode(record->text, &kept, &parse->failure)) {
        kept.piece_count = 0;
    }
    TimeSpan spans[KEPT_MAX_SPANS + RULINGS_MAX_SPANS];
    memcpy(spans, kept.spans, kept.span_count * sizeof *spans);
    parse->leave_out = spans;
    parse->leave_out_count =
        kept.span_count + rulings_spans(reader->rulings, record->sequence, spans + kept.span_count);
    parse_run(parse, record, kept.pieces, kept.piece_count);
    parse->leave_out = NULL;
    if (parse->failure.kind != ERROR_NONE && reader->unreadable.kind == ERROR_NONE &&
        was_readable(reader, record, &kept)) {
        reader->unreadable = parse->failure;
    }
    free(kept.pieces);
}

Parse log_reader_parse(LogReader *reader, const LogRecord *record) {
    Parse parse = parse_new(reader->map, reader->is_guarded, reader->memory, record->stream);
    if (!reader->takes_stored_rows || !parse_take_stored(&parse, record)) {
        read_text(reader, record, &parse);
    }
    read_memory_add(reader->memory, &parse.changes);
    row_counts_add(&reader->counts, &parse.counts);
    reader->rows_before += record->rows;
    return parse;
}

typedef struct {
    LogReader *reader;
    void (*take)(void *context, Parse *parse, size_t bytes);
    void *context;
} Visit;

static void visit_record(void *context, const LogRecord *record) {
    const Visit *visit = context;
    Parse parse = log_reader_parse(visit->reader, record);
    if (visit->take) {
        visit->take(visit->context, &parse, record_bytes(record));
    }
    parse_free(&parse);
}

bool log_reader_next_batch(LogReader *reader, uint64_t last,
                           void (*take)(void *context, Parse *parse, size_t bytes), void *context,
                           Error *error) {
    return reader->log->read(reader->log->context, &reader->cursor, last, BATCH_BYTES, visit_record,
                             &(Visit){reader, take, context}, error);
}

cJSON *log_reader_describe(const LogReader *reader) {
    cJSON *outcome = row_counts_to_json(&reader->counts);
    json_add_count(outcome, "rows_before", reader->rows_before);
    return outcome;
}

bool log_reader_check_yield(const LogReader *reader, Error *error) {
    const RowCounts *counts = &reader->counts;
    if (reader->unreadable.kind != ERROR_NONE) {
        *error = reader->unreadable;
        return error_prefix(error, "kept rows cannot be read under the new model");
    }
    if (reader->rows_before == 0 || counts->accepted || counts->left_out) {
        return true;
    }
    Buffer described = {0};
    row_counts_describe(counts, &described);
    error_format(error, ERROR_INVALID, "no kept row is usable under the new model: %s",
                 buffer_slice(&described).data);
    buffer_free(&described);
    return false;
}
