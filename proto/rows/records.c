#include "proto/rows/records.h"

#include "proto/base/cell.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/base/wire.h"
#include "proto/rows/formats/csv.h"
#include "proto/rows/formats/data_table.h"
#include "proto/rows/formats/json_rows.h"
#include "proto/rows/formats/layout.h"
#include "proto/rows/formats/line_protocol.h"
#include "proto/rows/long_table.h"
#include "proto/rows/time/timestamp.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct Records {
    Splitter *splitter;    /* for pieces that come uncut */
    const ModelSpec *spec; /* that it and `long_table` were made for */
    bool is_splitting;
    LongTable *long_table; /* under a model that has one */
    bool is_collected;
    Dialect dialect;
    Slice topic;
    Slice rest;
    const char *whole_lines_end; /* of CSV */
    uint64_t line;
    bool in_array;
    size_t items;
    Slice header_text;
    Fields header;
    size_t named_width; /* header cells up to the last that has a name */
    bool new_names;
    bool first_cell_was_value;
    size_t peeked_size;
    Fields fields;
    DataRow data;
    uint64_t table_end; /* the line after the piece of a table; 0 for text */
    char problem[160];
    Error failure;
};

Records *records_new(void) {
    return mem_alloc(1, sizeof(Records));
}

void records_free(Records *records) {
    if (records) {
        splitter_free(records->splitter);
        long_table_free(records->long_table);
        fields_free(&records->header);
        fields_free(&records->fields);
        data_row_free(&records->data);
        free(records);
    }
}

static void name_first_columns(Fields *header, size_t named_width) {
    enum { NAME_SIZE = sizeof RECORDS_UNNAMED + 20 };
    for (size_t i = 0; i < named_width && header->cells[i].size == 0; i++) {
        char *name = fields_scratch(header, NAME_SIZE);
        snprintf(name, NAME_SIZE, RECORDS_UNNAMED "%zu", i + 1);
        header->cells[i] = slice_of(name);
    }
}

static bool start_piece(Records *records, const Piece *piece) {
    records->dialect = piece->dialect;
    records->rest = piece->text.data ? piece->text : slice_of("");
    records->line = piece->first_line;
    records->in_array = scan_starts(scan_trim(records->rest), "[");
    records->items = 0;
    records->new_names = true;
    records->first_cell_was_value = false;
    records->header_text = (Slice){0};
    if (piece->dialect.format != FORMAT_CSV) {
        records->dialect.decimal = 0;
        return true;
    }
    const char *newline = memrchr(records->rest.data, '\n', records->rest.size);
    records->whole_lines_end = newline ? newline + 1 : records->rest.data;
    Slice header = {records->rest.data,
                    csv_record_size(records->rest, piece->dialect.separator, true)};
    records->header_text = header;
    records->rest = scan_after(records->rest, header.size);
    const char *problem = csv_split(header, piece->dialect.separator, &records->header);
    records->named_width = fields_filled_width(&records->header);
    name_first_columns(&records->header, records->named_width);
    return !problem || error_set(&records->failure, ERROR_MALFORMED, "the header %s", problem);
}

static bool next_piece(Records *records) {
    Piece piece;
    return records->is_splitting &&
           splitter_next(records->splitter, SIZE_MAX, &piece, &records->failure) == SPLIT_PIECE &&
           start_piece(records, &piece);
}

/* A message that is one bare reading, such as 21.5 or ON. */
static bool is_bare_value(const Piece *piece) {
    Slice text = scan_trim(piece->text);
    return piece->topic.size > 0 && !piece->dialect.format && !piece->dialect.columns.size &&
           text.size > 0 && !memchr(text.data, '\n', text.size) &&
           layout_format(text, true) == FORMAT_CSV;
}

static void set_spec(Records *records, const ModelSpec *spec) {
    splitter_free(records->splitter);
    long_table_free(records->long_table);
    records->splitter = NULL;
    records->long_table = spec && spec->long_table.name ? long_table_new(spec) : NULL;
    records->spec = spec;
}

bool records_open(Records *records, const Piece *piece, const ModelSpec *spec, Error *error) {
    if (records->spec != spec) {
        set_spec(records, spec);
    }
    records->is_collected = false;
    records->is_splitting = !piece_is_cut(piece);
    records->failure.kind = ERROR_NONE;
    records->topic = piece->topic;
    records->dialect = (Dialect){0};
    records->rest = slice_of("");
    fields_clear(&records->header);
    records->table_end = piece->table ? piece->first_line + piece->row_count : 0;
    if (piece->table) {
        records->dialect = piece->dialect;
        records->line = piece->first_line;
        records->whole_lines_end = records->rest.data;
        records->new_names = true;
        data_row_start(&records->data, piece->table, &records->header, &records->fields);
    } else if (!records->is_splitting) {
        start_piece(records, piece);
    } else {
        Dialect dialect = piece->dialect;
        dialect.format = is_bare_value(piece) ? FORMAT_VALUE : dialect.format;
        if (spec && spec->time.column_count == 0) {
            dialect.dates =
                DATES_DMY; /* no date will be read, so spare the search for their order */
        }
        if (!records->splitter) {
            records->splitter = splitter_new(NULL, spec);
            splitter_cut_long_tables(records->splitter);
        }
        splitter_reset(records->splitter, &dialect);
        splitter_push(records->splitter, piece->text);
        splitter_end(records->splitter);
        next_piece(records);
    }
    return records_finish(records, error);
}

bool records_finish(const Records *records, Error *error) {
    if (records->failure.kind != ERROR_NONE) {
        *error = records->failure;
    }
    return records->failure.kind == ERROR_NONE;
}

const Dialect *records_dialect(const Records *records) {
    return &records->dialect;
}

Piece records_heading(const Records *records) {
    return (Piece){.text = records->header_text, .dialect = records->dialect};
}

size_t records_header(const Records *records, const Slice **names) {
    *names = records->header.cells;
    return records->header.count;
}

bool *records_unspelled(Records *records) {
    return records->table_end && !records->long_table ? records->data.unspelled : NULL;
}

/* False, for good, if the record is past the limit. */
static bool take(Records *records, size_t size, size_t line_ends) {
    if (size > ROWS_MAX_RECORD_BYTES) {
        records->rest.size = 0;
        return error_set(&records->failure, ERROR_TOO_LARGE,
                         "line %" PRIu64 ": a row is past the limit of %d bytes", records->line,
                         ROWS_MAX_RECORD_BYTES);
    }
    records->rest = scan_after(records->rest, size);
    records->line += line_ends;
    return true;
}

static bool starts_with_value(Slice text) {
    while (text.size > 0 && (*text.data == '"' || *text.data == ' ')) {
        text = scan_after(text, 1);
    }
    return text.size > 0 && (scan_is_digit(*text.data) || *text.data == '-');
}

/* A spreadsheet's last row, labelled in a column that otherwise holds numbers or times. */
static bool is_totals(Records *records, Slice first) {
    bool after_value = records->first_cell_was_value;
    records->first_cell_was_value = starts_with_value(first);
    return after_value && !records->first_cell_was_value &&
           scan_is_word(first, "total totals total: sum average mean");
}

static const char *check_width(Records *records, size_t filled) {
    const Fields *fields = &records->fields;
    if (fields->count >= records->named_width && filled <= records->header.count) {
        return is_totals(records, fields->cells[0]) ? "is a row of totals" : NULL;
    }
    bool many = fields->count >= records->named_width;
    snprintf(records->problem, sizeof records->problem, "has too %s fields: %zu, for %zu columns%s",
             many ? "many" : "few", many ? filled : fields->count, records->named_width,
             many && records->dialect.separator == ',' ? "; a comma inside a value needs quotes"
                                                       : "");
    return records->problem;
}

static bool next_csv(Records *records, Record *record) {
    char separator = records->dialect.separator;
    Slice text = {records->rest.data, csv_record_size(records->rest, separator, true)};
    if (!take(records, text.size, scan_count(text, '\n')) || csv_is_annotation(text)) {
        return false;
    }
    record->problem = csv_split(text, separator, &records->fields);
    size_t filled = fields_filled_width(&records->fields);
    if (!record->problem && filled == 0) {
        record->follows_gap |= records->fields.count > 1;
        return false;
    }
    record->problem = record->problem ? record->problem : check_width(records, filled);
    record->names = records->header.cells;
    bool has_points = !records->dialect.decimal || records->dialect.decimal == '.';
    record->numbers = has_points ? records->fields.numbers : NULL;
    record->count = size_min(records->fields.count, records->header.count);
    /* #N/A may start a row, so a line that fits the header is no comment. */
    return !(record->problem && scan_is_comment(scan_trim(text)));
}

static void add_topic(Fields *fields, Slice topic) {
    for (size_t i = 0; i < fields->count; i++) {
        if (scan_is_word(fields->names[i], "topic")) {
            return;
        }
    }
    fields_add(fields, slice_of("topic"), topic);
}

static bool next_json(Records *records, Record *record) {
    Slice text;
    Slice taken = {records->rest.data, json_rows_next(records->rest, true, &text)};
    record->line += scan_count(scan_between(taken.data, text.data), '\n');
    if (!take(records, taken.size, scan_count(taken, '\n')) || text.size == 0) {
        return false;
    }
    record->item = records->in_array ? ++records->items : 0;
    Slice topic = json_rows_topic(text);
    record->problem = json_rows_split(scan_after(text, topic.size), &records->fields);
    if (topic.size > 0) {
        record->scope = topic;
        add_topic(&records->fields, topic);
    }
    return true;
}

static double seconds_of(double count, Precision precision) {
    static const TimeUnit UNITS[] = {TIME_AUTO, TIME_S, TIME_MS, TIME_US, TIME_NS};
    if (precision >= PRECISION_MINUTES) {
        return count * (precision == PRECISION_MINUTES ? 60 : 3600);
    }
    return timestamp_from_number(count, UNITS[precision]);
}

static uint64_t origin_of(const Records *records, Slice sender) {
    return records->spec && records->spec->join_max_age_s > 0 ? wire_hash(sender) : 0;
}

static void split_line(Records *records, Slice text, Record *record) {
    Slice timestamp = {0};
    double count = 0;
    record->problem = line_protocol_split(text, &records->fields, &record->scope, &timestamp);
    if (!record->problem && cell_read(timestamp, '.', &count) == CELL_NUMBER) {
        record->time_s = seconds_of(count, records->dialect.precision);
    }
    record->origin = origin_of(records, line_protocol_series_key(text));
}

static bool next_line(Records *records, Record *record) {
    Slice rest = records->rest;
    Slice line = records->dialect.format == FORMAT_LINE
                     ? (Slice){rest.data, line_protocol_record_size(rest, true)}
                     : scan_line(&rest);
    Slice text = scan_trim(line);
    if (!take(records, line.size, scan_count(line, '\n')) || text.size == 0 ||
        scan_is_comment(text)) {
        return false;
    }
    if (records->dialect.format == FORMAT_LINE) {
        split_line(records, text, record);
    } else {
        record->problem = csv_split(text, '\n', &records->fields); /* one cell, maybe quoted */
    }
    return true;
}

static bool next_record(Records *records, Record *record) {
    if (records->dialect.format == FORMAT_CSV) {
        return next_csv(records, record);
    }
    bool found = records->dialect.format == FORMAT_JSON ? next_json(records, record)
                                                        : next_line(records, record);
    record->names = records->fields.names;
    record->count = records->fields.count;
    records->new_names = true;
    return found;
}

static bool next_of_table(Records *records, Record *record) {
    if (records->line == records->table_end) {
        return false;
    }
    data_row_read(&records->data, (size_t)records->line - 1, &records->fields);
    record->line = records->line++;
    record->count = records->fields.count;
    record->names = records->header.cells;
    record->cells = records->fields.cells;
    record->is_table = true;
    record->numbers = records->data.numbers;
    record->new_names = records->new_names;
    records->new_names = false;
    return true;
}

bool records_next_as_written(Records *records, Record *record) {
    *record = (Record){
        .scope = records->topic, .time_s = NAN, .origin = origin_of(records, records->topic)};
    if (records->table_end) {
        return next_of_table(records, record);
    }
    const char *start = NULL;
    while (records->failure.kind == ERROR_NONE && (records->rest.size > 0 || next_piece(records))) {
        record->line = records->line;
        start = start ? start : records->rest.data;
        bool found = records->rest.size > 0 && next_record(records, record);
        record->text = scan_between(start, records->rest.data);
        start = records->rest.size > 0 ? start : NULL;
        if (found) {
            record->cells = records->fields.cells;
            record->count = record->problem ? 0 : record->count;
            record->new_names = records->new_names;
            records->new_names &= record->problem != NULL;
            return true;
        }
    }
    return false;
}

bool records_next(Records *records, Record *record) {
    if (!records->long_table) {
        return records_next_as_written(records, record);
    }
    if (!records->is_collected) {
        long_table_clear(records->long_table);
        while (records_next_as_written(records, record)) {
            long_table_add(records->long_table, record, &records->dialect);
        }
        fields_clear(&records->header); /* each record now has names of its own */
        records->is_collected = true;
    }
    return long_table_next(records->long_table, record);
}

size_t records_position(const Records *records, size_t turn) {
    return records->long_table ? long_table_position(records->long_table, turn) : turn;
}

bool records_peek_numbers(Records *records, const uint32_t *places, double *values,
                          Record *record) {
    CsvPlan plan = {records->dialect.separator, records->dialect.decimal, records->header.count,
                    places, NULL};
    if (!plan.decimal) {
        plan.decimal = '.';
    }
    if (records->new_names || records->whole_lines_end <= records->rest.data ||
        plan.separator == ' ' || plan.separator == plan.decimal || plan.decimal == DECIMAL_MIXED ||
        starts_with_value(records->rest) != records->first_cell_was_value) {
        return false;
    }
    Slice lines = scan_between(records->rest.data, records->whole_lines_end);
    if (record) {
        while (records->fields.capacity < plan.cell_count && fields_grow(&records->fields)) {
        }
        plan.cells = records->fields.cells;
        *record = (Record){.line = records->line,
                           .count = plan.cell_count,
                           .names = records->header.cells,
                           .cells = plan.cells,
                           .scope = records->topic,
                           .time_s = NAN};
    }
    records->peeked_size = csv_read_numbers(lines, &plan, values);
    return records->peeked_size > 0 && records->peeked_size <= ROWS_MAX_RECORD_BYTES;
}

void records_take_peeked(Records *records) {
    take(records, records->peeked_size, 1);
}
