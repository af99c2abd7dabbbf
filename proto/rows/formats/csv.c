#include "proto/rows/formats/csv.h"

#include "proto/base/scan.h"
#include "proto/rows/formats/short_number.h"

#include <math.h>

enum { MAX_LINES_IN_QUOTES = 32 };

static bool is_separator(char c, char separator) {
    return c == separator || (separator == ' ' && c == '\t');
}

static inline const char *skip_padding(const char *at, const char *end, char separator) {
    while (at < end && *at != '\n' && scan_is_blank(*at) && !is_separator(*at, separator)) {
        at++;
    }
    return at;
}

/* Walks the quotes of a record whose first line, of `line_size` bytes, has an odd number. */
static size_t spanning_record_size(Slice text, size_t line_size, char separator, bool final) {
    const char *end = text.data + text.size;
    bool at_cell_start = true;
    bool quoted = false;
    size_t lines = 0;
    for (const char *at = text.data; at < end; at++) {
        if (*at == '\n' && !quoted) {
            return (size_t)(at + 1 - text.data);
        }
        if (*at == '\n' && ++lines > MAX_LINES_IN_QUOTES) {
            return line_size;
        }
        if (!quoted) {
            quoted = at_cell_start && *at == '"';
            at_cell_start = is_separator(*at, separator) || (at_cell_start && scan_is_blank(*at));
        } else if (*at == '"' && at + 1 < end && at[1] == '"') {
            at++;
        } else if (*at == '"') {
            const char *next = skip_padding(at + 1, end, separator);
            if (next < end && *next != '\n' && !is_separator(*next, separator)) {
                return line_size;
            }
            quoted = false;
        }
    }
    if (!final) {
        return 0;
    }
    return quoted ? line_size : text.size;
}

size_t csv_record_size(Slice text, char separator, bool final) {
    Slice rest = text;
    Slice line = scan_line(&rest);
    if (!scan_ends_line(line)) {
        return final ? line.size : 0;
    }
    if (!memchr(line.data, '"', line.size) || scan_count(line, '"') % 2 == 0) {
        return line.size;
    }
    return spanning_record_size(text, line.size, separator, final);
}

static Slice undouble_quotes(Slice text, Fields *fields) {
    char *plain = fields_scratch(fields, text.size);
    size_t size = 0;
    for (size_t i = 0; i < text.size; i += text.data[i] == '"' ? 2 : 1) {
        plain[size++] = text.data[i];
    }
    return (Slice){plain, size};
}

/* `at` follows the opening quote. Returns what follows the closing one, or NULL. */
static const char *read_quoted(const char *at, const char *end, Fields *fields, Slice *cell) {
    bool doubled = false;
    const char *quote = memchr(at, '"', (size_t)(end - at));
    while (quote && quote + 1 < end && quote[1] == '"') {
        doubled = true;
        quote = memchr(quote + 2, '"', (size_t)(end - quote - 2));
    }
    if (!quote) {
        return NULL;
    }
    *cell = doubled ? undouble_quotes(scan_between(at, quote), fields) : scan_between(at, quote);
    return quote + 1;
}

static const char *find_separator(const char *at, const char *end, char separator) {
    if (separator != ' ') {
        const char *found = memchr(at, separator, (size_t)(end - at));
        return found ? found : end;
    }
    while (at < end && !is_separator(*at, ' ')) {
        at++;
    }
    return at;
}

/* Adds the short numbers from `at` on, and returns where the next cell starts. */
static const char *add_numbers(const char *at, const char *end, char separator, Fields *fields) {
    size_t count = fields->count;
    for (size_t size; end - at >= SHORT_NUMBER_BYTES && count < fields->capacity &&
                      (size = short_number_read(at, separator, &fields->numbers[count]));
         at += size + 1) {
        fields->names[count] = (Slice){"", 0};
        fields->cells[count++] = (Slice){at, size};
    }
    fields->count = count;
    return at;
}

const char *csv_split(Slice record, char separator, Fields *fields) {
    fields_clear(fields);
    record.size -= scan_ends_line(record);
    record = separator == ' ' ? scan_trim(record) : record;
    const char *end = record.data + record.size;
    for (const char *at = record.data;; at++) {
        at = add_numbers(at, end, separator, fields);
        while (separator == ' ' && at < end && is_separator(*at, ' ')) {
            at++;
        }
        at = skip_padding(at, end, separator);
        Slice cell = {0};
        if (at < end && *at == '"') {
            at = read_quoted(at + 1, end, fields, &cell);
            if (!at) {
                return "has a quote that is never closed";
            }
            at = skip_padding(at, end, separator);
            if (at < end && !is_separator(*at, separator)) {
                return "has text after a closing quote";
            }
        } else {
            cell = scan_between(at, find_separator(at, end, separator));
            at += cell.size;
        }
        if (!fields_add(fields, (Slice){"", 0}, scan_trim(cell))) {
            return FIELDS_TOO_MANY;
        }
        fields->numbers[fields->count - 1] = NAN;
        if (at == end) {
            return NULL;
        }
    }
}

bool csv_is_annotation(Slice record) {
    return scan_take(&record, "#") &&
           (scan_starts(record, "group,") || scan_starts(record, "datatype,") ||
            scan_starts(record, "default,"));
}
