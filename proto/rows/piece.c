#include "proto/rows/piece.h"

#include "proto/base/cell.h"
#include "proto/base/scan.h"
#include "proto/base/text.h"
#include "proto/base/wire.h"
#include "proto/rows/formats/encoding.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { PIECE_VERSION = 2, MAX_LINE_DIGITS = 15 };
enum { FORMAT, SEPARATOR, DECIMAL, DATES, PRECISION, COLUMNS, ENCODING, LINE };

const char *const PIECE_PARAMETERS[] = {"format",  "separator", "decimal", "dates", "precision",
                                        "columns", "encoding",  "line",    NULL};

static const char *const FORMAT_NAMES[] = {"auto", "csv", "json", "line", "value", NULL};
static const char *const PRECISION_NAMES[] = {"auto", "s", "ms", "us", "ns", "m", "h", NULL};
static const char *const SEPARATOR_NAMES[] = {"auto", "comma", "semicolon", "tab",
                                              "pipe", "space", NULL};
static const char SEPARATORS[] = {0, ',', ';', '\t', '|', ' '};
static const char *const DECIMAL_NAMES[] = {"auto", "point", "comma", "mixed", NULL};
static const char DECIMALS[] = {0, '.', ',', DECIMAL_MIXED};

bool piece_is_cut(const Piece *piece) {
    const Dialect *dialect = &piece->dialect;
    return piece->first_line > 0 && dialect->format != FORMAT_AUTO && dialect->columns.size == 0 &&
           !dialect->encoding[0] && (dialect->format != FORMAT_CSV || dialect->separator);
}

/* `marks`, if given, holds a character that may stand for each name. */
static bool choose(const char *value, const char *const *names, const char *marks, unsigned *choice,
                   Error *error) {
    for (*choice = 0; names[*choice]; ++*choice) {
        if (strcmp(value, names[*choice]) == 0 ||
            (marks && value[0] && value[0] == marks[*choice] && !value[1])) {
            return true;
        }
    }
    Buffer choices = {0};
    text_append_choices(&choices, names);
    char quoted[CELL_QUOTE_SIZE];
    error_format(error, ERROR_MALFORMED, "expected %s, found %s", choices.data,
                 cell_quote(slice_of(value), quoted));
    buffer_free(&choices);
    *choice = 0;
    return false;
}

static const char *usual_spelling(const char *value) {
    static const char *const SYNONYMS[][2] = {
        {"n", "ns"},           {"u", "us"},           {"µ", "us"},          {"second", "s"},
        {"millisecond", "ms"}, {"microsecond", "us"}, {"nanosecond", "ns"}, {"\\t", "tab"},
        {"jsonl", "json"},     {"tsv", "csv"},        {"influx", "line"}};
    for (size_t i = 0; i < sizeof SYNONYMS / sizeof *SYNONYMS; i++) {
        if (strcmp(value, SYNONYMS[i][0]) == 0) {
            return SYNONYMS[i][1];
        }
    }
    return value;
}

static bool set_line(Piece *piece, const char *value, Error *error) {
    size_t digits = strspn(value, "0123456789");
    if (digits == 0 || digits > MAX_LINE_DIGITS || value[digits]) {
        return error_set(error, ERROR_MALFORMED, "expected a line number");
    }
    piece->first_line = strtoull(value, NULL, 10);
    return true;
}

static bool set_encoding(Dialect *dialect, Slice name, Error *error) {
    Decoder *decoder = NULL;
    if (name.size <= ROWS_MAX_ENCODING) {
        snprintf(dialect->encoding, sizeof dialect->encoding, "%.*s", (int)name.size, name.data);
        decoder = decoder_new(dialect->encoding);
    }
    bool is_known = decoder != NULL;
    decoder_free(decoder);
    char quoted[CELL_QUOTE_SIZE];
    return is_known ||
           error_set(
               error, ERROR_MALFORMED,
               "%s is not known; expected a name such as latin1, cp1252 or utf-16 (see iconv -l)",
               cell_quote(name, quoted));
}

bool piece_set_parameter(Piece *piece, const char *name, const char *value, Error *error) {
    Dialect *dialect = &piece->dialect;
    const char *word = usual_spelling(value);
    unsigned choice = 0;
    bool ok = true;
    switch (text_find(PIECE_PARAMETERS, name)) {
    case FORMAT:
        ok = choose(word, FORMAT_NAMES, NULL, &choice, error);
        dialect->format = choice;
        break;
    case SEPARATOR:
        ok = choose(word, SEPARATOR_NAMES, SEPARATORS, &choice, error);
        dialect->separator = SEPARATORS[choice];
        break;
    case DECIMAL:
        ok = choose(word, DECIMAL_NAMES, DECIMALS, &choice, error);
        dialect->decimal = DECIMALS[choice];
        break;
    case DATES:
        ok = choose(word, DATE_ORDER_NAMES, NULL, &choice, error);
        dialect->dates = choice;
        break;
    case PRECISION:
        ok = choose(word, PRECISION_NAMES, NULL, &choice, error);
        dialect->precision = choice;
        break;
    case COLUMNS:
        dialect->columns = slice_of(value);
        break;
    case ENCODING:
        ok = set_encoding(dialect, slice_of(value), error);
        break;
    case LINE:
        ok = set_line(piece, value, error);
        break;
    default:
        ok = error_set(error, ERROR_MALFORMED, "unknown parameter");
    }
    return ok || error_prefix(error, "%s", name);
}

static size_t mark_index(const char *marks, size_t count, char mark) {
    const char *found = memchr(marks, mark, count);
    return found ? (size_t)(found - marks) : 0;
}

static bool append_choice(Buffer *value, const char *const *names, size_t choice) {
    buffer_append_text(value, choice ? names[choice] : "");
    return choice != 0;
}

bool piece_get_parameter(const Piece *piece, const char *name, Buffer *value) {
    const Dialect *dialect = &piece->dialect;
    switch (text_find(PIECE_PARAMETERS, name)) {
    case FORMAT:
        return append_choice(value, FORMAT_NAMES, dialect->format);
    case SEPARATOR:
        return append_choice(value, SEPARATOR_NAMES,
                             mark_index(SEPARATORS, sizeof SEPARATORS, dialect->separator));
    case DECIMAL:
        return append_choice(value, DECIMAL_NAMES,
                             mark_index(DECIMALS, sizeof DECIMALS, dialect->decimal));
    case DATES:
        return append_choice(value, DATE_ORDER_NAMES, dialect->dates);
    case PRECISION:
        return append_choice(value, PRECISION_NAMES, dialect->precision);
    case COLUMNS:
        buffer_append(value, dialect->columns.data, dialect->columns.size);
        return dialect->columns.size > 0;
    case ENCODING:
        buffer_append_text(value, dialect->encoding);
        return dialect->encoding[0];
    case LINE:
        if (piece->first_line > 0) {
            buffer_printf(value, "%" PRIu64, piece->first_line);
        }
        return piece->first_line > 0;
    default:
        return false;
    }
}

void piece_encode(const Piece *piece, Buffer *out) {
    wire_put_u8(out, PIECE_VERSION);
    wire_put_u8(out, (uint8_t)piece->dialect.format);
    wire_put_u8(out, (uint8_t)piece->dialect.separator);
    wire_put_u8(out, (uint8_t)piece->dialect.decimal);
    wire_put_u8(out, (uint8_t)piece->dialect.dates);
    wire_put_u8(out, (uint8_t)piece->dialect.precision);
    wire_put_slice(out, piece->dialect.columns);
    wire_put_u64(out, piece->first_line);
    wire_put_slice(out, piece->topic);
    wire_put_slice(out, piece->text);
    wire_put_text(out, piece->dialect.encoding);
    wire_put_f64(out, piece->delay_s);
}

bool piece_decode(Slice bytes, Piece *piece, Error *error) {
    WireReader reader = {.rest = bytes};
    unsigned version = wire_get_u8(&reader);
    if (version < 1 || version > PIECE_VERSION) {
        return error_set(error, ERROR_MALFORMED, "stored rows have format %u, not 1 to %d", version,
                         PIECE_VERSION);
    }
    Dialect *dialect = &piece->dialect;
    dialect->format = wire_get_u8(&reader);
    dialect->separator = (char)wire_get_u8(&reader);
    dialect->decimal = (char)wire_get_u8(&reader);
    dialect->dates = wire_get_u8(&reader);
    dialect->precision = wire_get_u8(&reader);
    dialect->columns = wire_get_slice(&reader);
    piece->first_line = wire_get_u64(&reader);
    piece->topic = wire_get_slice(&reader);
    piece->text = wire_get_slice(&reader);
    Slice encoding = version > 1 ? wire_get_slice(&reader) : (Slice){0};
    piece->delay_s = version > 1 ? wire_get_f64(&reader) : 0;
    dialect->encoding[0] = '\0';
    if (!wire_finished(&reader) || (encoding.size > 0 && !set_encoding(dialect, encoding, error)) ||
        dialect->format > FORMAT_VALUE || dialect->dates > DATES_YMD ||
        dialect->precision > PRECISION_HOURS || !(piece->delay_s >= 0) ||
        !memchr(SEPARATORS, dialect->separator, sizeof SEPARATORS) ||
        !memchr(DECIMALS, dialect->decimal, sizeof DECIMALS)) {
        return error_set(error, ERROR_MALFORMED, "stored rows are damaged");
    }
    return true;
}
