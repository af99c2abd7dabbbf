#include "proto/rows/formats/layout.h"

#include "proto/base/cell.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/rows/formats/csv.h"
#include "proto/rows/formats/json_rows.h"
#include "proto/rows/formats/line_protocol.h"
#include "proto/rows/records.h"
#include "proto/rows/time/date_order.h"
#include "proto/rows/time/timestamp.h"

enum {
    HEADER_WINDOW = 100, /* records among which the header is */
    FORMAT_WINDOW = 8,   /* lines that vote on the format */
    DECIMAL_WINDOW = 1000,
    LINES_BELOW_HEADER = 4, /* within which data starts */
};

/* The comma comes late because it may be a decimal mark between the others. */
static const char SEPARATORS[] = "\t;|, ";

static bool starts_json(Slice line) {
    if (!scan_take(&line, "[")) {
        return scan_starts(line, "{") || json_rows_topic(line).size > 0;
    }
    line = scan_trim(line);
    return line.size == 0 || !scan_is_letter(*line.data) || scan_starts(line, "null");
}

RowFormat layout_format(Slice text, bool final) {
    size_t lines = 0;
    size_t json = 0;
    size_t protocol = 0;
    Fields fields = {0};
    while (text.size > 0 && lines < FORMAT_WINDOW && !(lines == 1 && json == 1)) {
        size_t size = line_protocol_record_size(text, final);
        Slice whole = {text.data, size ? size : text.size};
        text = scan_after(text, whole.size);
        Slice line = scan_trim(whole);
        if (line.size == 0 || scan_is_comment(line)) {
            continue;
        }
        if (size == 0 && !(starts_json(line) && line.size > 1)) {
            break;
        }
        Slice measurement;
        Slice timestamp;
        lines++;
        json += starts_json(line);
        protocol += !line_protocol_split(line, &fields, &measurement, &timestamp);
    }
    fields_free(&fields);
    if (lines == 0) {
        return final ? FORMAT_CSV : FORMAT_AUTO;
    }
    if (2 * json >= lines) {
        return FORMAT_JSON;
    }
    return 2 * protocol >= lines ? FORMAT_LINE : FORMAT_CSV;
}

/* What the cells of one record look like. */
typedef struct {
    size_t width;    /* cells up to the last that is not empty */
    size_t cells;    /* all of them */
    size_t values;   /* numbers and times */
    size_t measures; /* numbers with a unit, which may as well be names, such as 10m */
    size_t names;    /* other text that differs from the cell before */
    size_t expected; /* names that were looked for */
} Look;

static bool is_value(Slice cell) {
    double number = 0;
    CellKind kind = cell_read(cell, 0, &number);
    return kind == CELL_NUMBER || kind == CELL_AMBIGUOUS || timestamp_kind(cell) != STAMP_NONE;
}

static Look look_of(Slice record, char separator, NameIndex *expected, Fields *fields) {
    Look look = {0};
    if (csv_split(record, separator, fields)) {
        return look;
    }
    look.cells = fields->count;
    for (size_t i = 0; i < fields->count; i++) {
        Slice cell = fields->cells[i];
        if (cell.size > 0) {
            bool is_expected = expected && names_find(expected, cell, NULL) != NAME_NONE;
            bool value = !(is_expected && scan_is_letter(*cell.data)) && is_value(cell);
            double number = 0;
            look.width = i + 1;
            look.measures += !value && !is_expected && cell_unit(cell, 0, &number).size > 0;
            look.values += value;
            look.names += !value && (i == 0 || !slice_equal(cell, fields->cells[i - 1]));
            look.expected += is_expected;
        }
    }
    return look;
}

static Slice take_record(Slice *text, char separator, bool final) {
    Slice record = {text->data, csv_record_size(*text, separator, final)};
    *text = scan_after(*text, record.size);
    return record;
}

static bool data_follows(Slice rest, bool final, char separator, Look header, Fields *fields) {
    for (size_t i = 0; i < LINES_BELOW_HEADER; i++) {
        Look look = look_of(take_record(&rest, separator, final), separator, NULL, fields);
        if (look.values + look.measures > 0 && look.cells >= header.width &&
            look.width <= header.cells) {
            return true;
        }
    }
    return false;
}

typedef struct {
    Slice record;
    char separator;
    Look look;
    bool fits_data;
} Candidate;

static bool is_better(const Candidate *a, const Candidate *b) {
    if (a->look.expected != b->look.expected) {
        return a->look.expected > b->look.expected;
    }
    if (a->fits_data != b->fits_data) {
        return a->fits_data;
    }
    return a->look.names > b->look.names;
}

typedef struct {
    NameIndex *expected;
    bool final;
    bool guessing; /* the separator was not given */
    Fields fields;
    Candidate best;
    bool saw_enough; /* data, or the end of the window */
} Search;

static bool may_separate(Search *search, Slice record, char separator) {
    if (!search->guessing || (separator != ' ' && memchr(record.data, separator, record.size))) {
        return true;
    }
    for (const char *other = SEPARATORS; *other != ' '; other++) {
        if (memchr(record.data, *other, record.size)) {
            return false;
        }
    }
    if (separator == ',') { /* one column, unless it is numbers between blanks */
        Look look = look_of(record, ' ', NULL, &search->fields);
        return look.values < 2 || look.values <= look.names;
    }
    return separator == ' ' && memchr(record.data, ' ', record.size);
}

/* In a table of times, names and values, a row holds the name that is looked for. Its value may be
 * a word, such as `unavailable`. */
static bool is_row_of_long_table(const Search *search, const Candidate *next) {
    static const double LEAST_TIME = 1.95e7; /* as a compact date; Unix times are larger */
    const Candidate *best = &search->best;
    if (next->look.expected == 0 || next->look.values == 0) {
        return false;
    }
    bool has_moment = false;
    bool may_have_time = false;
    for (size_t i = 0; i < search->fields.count; i++) {
        double number = 0;
        StampKind kind = timestamp_kind(search->fields.cells[i]);
        has_moment |= kind == STAMP_DATE_TIME;
        may_have_time |=
            kind != STAMP_NONE ||
            (cell_read(search->fields.cells[i], 0, &number) == CELL_NUMBER && number >= LEAST_TIME);
    }
    bool fits_header = best->fits_data && best->separator == next->separator &&
                       best->look.values == 0 && best->look.names >= next->look.width;
    return next->look.values > next->look.expected ? has_moment || fits_header
                                                   : may_have_time && fits_header;
}

static void search_with(Search *search, Slice text, char separator) {
    size_t data_lines = 0;
    for (size_t i = 0; i < HEADER_WINDOW; i++) {
        Candidate next = {take_record(&text, separator, search->final), separator, {0}, false};
        if (next.record.size == 0) {
            return;
        }
        if (csv_is_annotation(next.record)) {
            continue;
        }
        if (!scan_take(&next.record, "# ")) {
            scan_take(&next.record, "#");
        }
        if (!may_separate(search, next.record, separator)) {
            continue;
        }
        next.look = look_of(next.record, separator, search->expected, &search->fields);
        if ((i > 0 || scan_ends_line(next.record)) && is_row_of_long_table(search, &next)) {
            next.look.expected = 0;
        }
        if (next.look.expected > 0 || (!data_lines && !next.look.values && next.look.names)) {
            next.fits_data =
                data_follows(text, search->final, separator, next.look, &search->fields);
            search->best = is_better(&next, &search->best) ? next : search->best;
        }
        if (next.look.expected == 0 && next.look.values > next.look.names) {
            search->saw_enough = true;
            data_lines++;
        }
        size_t found = search->best.look.expected;
        if (found > 0 && search->best.fits_data &&
            (found == search->expected->count || data_lines > LINES_BELOW_HEADER)) {
            return;
        }
    }
    search->saw_enough = true;
}

SplitResult layout_header(Slice text, bool final, NameIndex *expected, char *separator,
                          Slice *header, Error *error) {
    Search search = {.expected = expected, .final = final, .guessing = !*separator};
    for (const char *next = SEPARATORS; *next; next++) {
        if (*separator ? *next == *separator
                       : *next == ',' || memchr(text.data, *next, text.size) != NULL) {
            search_with(&search, text, *next);
        }
    }
    fields_free(&search.fields);
    const Candidate *best = &search.best;
    if (!final && !search.saw_enough && !best->fits_data) {
        return SPLIT_NONE;
    }
    if (best->record.size == 0) {
        error_format(error, ERROR_MALFORMED,
                     "no header names the columns; add one, or give the names with --columns "
                     "(?columns= over HTTP)");
        return SPLIT_ERROR;
    }
    if (best->look.values > 0 && best->record.size == text.size && !scan_ends_line(text)) {
        error_format(error, ERROR_MALFORMED,
                     "the header and the rows are all on one line; curl -d drops line ends, and "
                     "--data-binary keeps them");
        return SPLIT_ERROR;
    }
    *separator = best->separator;
    *header = best->record;
    return SPLIT_PIECE;
}

bool layout_continues(Slice text, bool final, Slice header, char separator) {
    Fields fields = {0};
    Look above = look_of(header, separator, NULL, &fields);
    Look first = look_of(take_record(&text, separator, final), separator, NULL, &fields);
    bool continues = first.values > above.values && first.cells >= above.width;
    /* The rest of a line that the rotation cut in two may come first. */
    continues |= first.values > 0 && first.names == 0 && above.values == 0;
    fields_free(&fields);
    return continues;
}

/* Every row is asked, and nearly all answer within their first bytes. */
static bool has_cell_starting_with_digit(Slice record, char separator) {
    bool at_start = true;
    for (size_t i = 0; i < record.size; i++) {
        char c = record.data[i];
        if (at_start && scan_is_digit(c)) {
            return true;
        }
        at_start = c == separator || (at_start && (c == '"' || c == '-' || c == ' '));
    }
    return false;
}

bool layout_is_new_header(Slice record, Slice header, char separator) {
    enum { MAX_SHRINKING = 8 }; /* keeps the work in proportion to the record */
    if (has_cell_starting_with_digit(record, separator) ||
        MAX_SHRINKING * scan_trim(record).size < header.size) {
        return false;
    }
    Fields fields = {0};
    NameIndex names = {0};
    csv_split(header, separator, &fields);
    for (size_t i = 0; i < fields.count; i++) {
        names_add(&names, fields.cells[i]);
    }
    Look look = look_of(record, separator, &names, &fields);
    bool is_header = look.values == 0 && look.expected >= 2 &&
                     2 * look.expected >= size_min(look.width, names.count);
    names_free(&names);
    fields_free(&fields);
    return is_header;
}

/* The separator that gives most lines `count` cells. */
static char separator_for(Slice text, size_t count) {
    Fields fields = {0};
    char best = ',';
    size_t best_score = 0;
    for (const char *separator = SEPARATORS; *separator; separator++) {
        Slice rest = text;
        size_t score = 0;
        for (size_t i = 0; i < HEADER_WINDOW && rest.size > 0; i++) {
            Look look = look_of(take_record(&rest, *separator, true), *separator, NULL, &fields);
            bool fits = look.width <= count && count <= look.cells;
            score += look.values * (fits ? ROWS_MAX_COLUMNS : 1);
        }
        if (score > best_score) {
            best = *separator;
            best_score = score;
        }
    }
    fields_free(&fields);
    return best;
}

void layout_given_header(Slice text, Slice columns, char *separator, Buffer *header) {
    size_t count = 1;
    for (size_t i = 0; i < columns.size; i++) {
        count += columns.data[i] == ',' && (i == 0 || columns.data[i - 1] != '\\');
    }
    if (!*separator) {
        *separator = separator_for(text, count);
    }
    buffer_append_text(header, "\"");
    while (columns.size > 0) {
        if (scan_take(&columns, ",")) {
            buffer_printf(header, "\"%c\"", *separator);
            continue;
        }
        columns = scan_after(columns, scan_starts(columns, "\\,"));
        buffer_append(header, "\"", *columns.data == '"');
        buffer_append(header, *columns.data == '\n' ? " " : columns.data, 1);
        columns = scan_after(columns, 1);
    }
    buffer_append_text(header, "\"\n");
}

typedef struct {
    size_t points; /* cells that prove each mark */
    size_t commas;
    size_t likely_points; /* such as 1.234, which could also be a thousand and more */
    DateEvidence dates;
} Evidence;

static void weigh(const Record *record, bool decimal, bool dates, Evidence *evidence) {
    for (size_t i = 0; i < record->count; i++) {
        Slice cell = record->cells[i];
        bool point = memchr(cell.data, '.', cell.size) != NULL;
        if (decimal && (point || memchr(cell.data, ',', cell.size))) {
            double number = 0;
            char mark = cell_decimal_mark(cell);
            evidence->points += mark == '.';
            evidence->commas += mark == ',';
            evidence->likely_points +=
                !mark && point && cell_read(cell, '.', &number) == CELL_NUMBER;
        }
        if (dates) {
            date_evidence_add(&evidence->dates, i, cell);
        }
    }
}

/* A few cells with the other mark are stray, and will be rejected. */
static char decimal_mark(const Evidence *evidence, char separator) {
    enum { STRAY_RATIO = 50 };
    size_t any_points = evidence->points + evidence->likely_points;
    if (any_points == 0) {
        return evidence->commas > 0 ? ',' : 0;
    }
    if (separator == ',' || evidence->commas * STRAY_RATIO <= evidence->points) {
        return '.';
    }
    bool commas_rule = evidence->points * STRAY_RATIO <= evidence->commas &&
                       evidence->likely_points <= evidence->commas;
    return commas_rule ? ',' : DECIMAL_MIXED;
}

void layout_spelling(Piece *piece) {
    Dialect *dialect = &piece->dialect;
    bool decimal = dialect->format == FORMAT_CSV && !dialect->decimal &&
                   (dialect->separator != ',' || memchr(piece->text.data, '"', piece->text.size));
    if (!decimal && dialect->dates != DATES_AUTO) {
        return;
    }
    Evidence evidence = {0};
    Records *records = records_new();
    Error ignored; /* whoever reads the piece meets it again */
    Record record;
    bool more = records_open(records, piece, NULL, &ignored);
    for (size_t count = 0; more && records_next(records, &record); count++) {
        bool wants_decimal = decimal && count < DECIMAL_WINDOW;
        bool wants_dates = !dialect->dates && !date_evidence_is_enough(&evidence.dates);
        weigh(&record, wants_decimal, wants_dates, &evidence);
        more = wants_decimal ||
               (wants_dates && (evidence.dates.has_dates || count < LINES_BELOW_HEADER));
    }
    records_free(records);
    dialect->dates = dialect->dates ? dialect->dates : date_evidence_order(&evidence.dates);
    if (decimal) {
        dialect->decimal = decimal_mark(&evidence, dialect->separator);
    }
}
