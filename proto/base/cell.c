#include "proto/base/cell.h"

#include "proto/base/decimal.h"
#include "proto/base/names.h"
#include "proto/base/scan.h"

#include <math.h>
#include <unictype.h>
#include <unistr.h>

enum { MAX_SPELLED_NUMBER = 64 };

static inline bool read_plain(Slice text, char mark, double *value) {
    const char *end = text.data + text.size;
    return text.size && decimal_read(text.data, end, false, mark, value) == end && isfinite(*value);
}

/* Takes a mark between thousands: the other one of point and comma, or a space or an apostrophe. */
static bool take_group_mark(Slice *text, char mark) {
    return scan_take(text, mark == '.' ? "," : ".") || scan_take(text, " ") ||
           scan_take(text, "'") || scan_take(text, "\u2019");
}

static size_t leading_digits(Slice text) {
    size_t count = 0;
    while (count < text.size && scan_is_digit(text.data[count])) {
        count++;
    }
    return count;
}

/* Copies the text with every kind of space, and the full-width forms that East Asian keyboards
 * type, made ASCII. */
static Slice narrow(Slice text, char *room) {
    size_t size = 0;
    while (text.size > 0) {
        ucs4_t character = 0;
        size_t length = (size_t)u8_mbtouc(&character, (const uint8_t *)text.data, text.size);
        if (character >= 0xFF01 && character <= 0xFF5E) {
            room[size++] = (char)(character - 0xFF01 + '!');
        } else if (length > 1 && uc_is_general_category(character, UC_SPACE_SEPARATOR)) {
            room[size++] = ' ';
        } else {
            memcpy(room + size, text.data, length);
            size += length;
        }
        text = scan_after(text, length);
    }
    return (Slice){room, size};
}

/* Takes the sign off a number. Accountants put a negative one in brackets, or its minus last. */
static bool take_minus(Slice *text) {
    if (scan_take(text, "-") || scan_take(text, "\u2212")) {
        return true;
    }
    char last = text->data[text->size - 1];
    if (last == '-' || (last == ')' && scan_take(text, "("))) {
        text->size--;
        return true;
    }
    scan_take(text, "+");
    return false;
}

/* A number as people write it: with any sign, or in groups of three digits. */
static bool read_spelled(Slice text, char mark, double *value) {
    char narrowed[MAX_SPELLED_NUMBER];
    char plain[MAX_SPELLED_NUMBER];
    size_t size = 0;
    if (text.size == 0 || text.size >= sizeof plain || scan_is_letter(*text.data)) {
        return false;
    }
    text = scan_trim(narrow(text, narrowed));
    if (text.size > 0 && take_minus(&text)) {
        plain[size++] = '-';
    }
    size_t digits = leading_digits(text);
    if (digits == 0 && (text.size == 0 || text.data[0] != mark)) {
        return false;
    }
    bool may_group = digits >= 1 && digits <= 3 && text.data[0] != '0';
    for (;;) {
        memcpy(plain + size, text.data, digits);
        size += digits;
        text = scan_after(text, digits);
        if (!may_group || !take_group_mark(&text, mark)) {
            break;
        }
        digits = leading_digits(text);
        if (digits != 3) {
            return false;
        }
    }
    memcpy(plain + size, text.data, text.size);
    return read_plain((Slice){plain, size + text.size}, mark, value);
}

static bool read_number(Slice text, char mark, double *value) {
    return read_plain(text, mark, value) || read_spelled(text, mark, value);
}

static CellKind read_either(Slice cell, double *value) {
    double with_comma = 0;
    bool comma = read_number(cell, ',', &with_comma);
    if (read_number(cell, '.', value)) {
        return comma && with_comma != *value ? CELL_AMBIGUOUS : CELL_NUMBER;
    }
    *value = with_comma;
    return comma ? CELL_NUMBER : CELL_TEXT;
}

/* Apart from cell_read(), which would otherwise make room for all this at each plain number. */
__attribute__((noinline)) static CellKind read_unusual(Slice cell, char decimal, double *value) {
    if (cell.size > strlen("false") && scan_is_letter(*cell.data)) {
        return CELL_TEXT;
    }
    if (cell.size == 0 || scan_is_word(cell, "NA N/A #N/A NaN -NaN null")) {
        return CELL_MISSING;
    }
    if (scan_is_word(cell, "true false")) {
        *value = cell.size == strlen("true");
        return CELL_NUMBER;
    }
    if (decimal == '.' || decimal == ',') {
        return read_spelled(cell, decimal, value) ? CELL_NUMBER : CELL_TEXT;
    }
    return read_either(cell, value);
}

CellKind cell_read(Slice cell, char decimal, double *value) {
    bool is_plain = decimal != DECIMAL_MIXED && read_plain(cell, decimal == ',' ? ',' : '.', value);
    return is_plain ? CELL_NUMBER : read_unusual(cell, decimal, value);
}

CellKind cell_read_spelled(Slice cell, char decimal, const char *unit, double *value) {
    size_t size = unit ? strlen(unit) : 0;
    if (unit && cell.size > size && memcmp(cell.data + cell.size - size, unit, size) == 0) {
        return cell_read(scan_trim((Slice){cell.data, cell.size - size}), decimal, value);
    }
    if (scan_is_word(cell, "on off")) {
        *value = cell.size == strlen("on");
        return CELL_NUMBER;
    }
    return scan_is_word(cell, "unavailable unknown") ? CELL_MISSING : CELL_TEXT;
}

/* Takes a unit off the end of a cell: a word that starts with a letter, % or any other symbol. */
static Slice take_unit(Slice *cell) {
    Slice unit = *cell;
    scan_take(&unit, "\u2212");
    bool has_digit = false;
    while (unit.size > 0) {
        bool is_exponent = has_digit && unit.size > 1 && (*unit.data | 0x20) == 'e' &&
                           (scan_is_digit(unit.data[1]) || strchr("+-", unit.data[1]));
        has_digit |= scan_is_digit(*unit.data);
        if (is_exponent || scan_is_digit(*unit.data) || strchr("+-.,' ", *unit.data)) {
            unit = scan_after(unit, 1);
        } else if (!scan_take(&unit, "\u00A0") && !scan_take(&unit, "\u202F")) {
            break;
        }
    }
    if (!has_digit || unit.size == 0 || memchr(unit.data, ' ', unit.size) ||
        memchr(unit.data, ':', unit.size) ||
        !(scan_is_letter(*unit.data) || *unit.data == '%' || (unsigned char)*unit.data >= 0x80)) {
        return (Slice){"", 0};
    }
    *cell = scan_trim(scan_between(cell->data, unit.data));
    return unit;
}

Slice cell_unit(Slice cell, char decimal, double *value) {
    Slice unit = take_unit(&cell);
    return unit.size > 0 && cell_read(cell, decimal, value) == CELL_NUMBER ? unit : (Slice){"", 0};
}

char cell_decimal_mark(Slice cell) {
    double value = 0;
    take_unit(&cell);
    bool point = read_number(cell, '.', &value);
    bool comma = read_number(cell, ',', &value);
    if (point == comma) {
        return 0;
    }
    return point ? '.' : ',';
}

bool cell_is_sentinel(Slice cell, char decimal, char *const *sentinels, size_t count) {
    double value = 0;
    bool numeric = count > 0 && cell_read(cell, decimal, &value) == CELL_NUMBER;
    for (size_t i = 0; i < count; i++) {
        Slice sentinel = scan_trim(slice_of(sentinels[i]));
        double number = 0;
        if (numeric ? cell_read(sentinel, 0, &number) == CELL_NUMBER && number == value
                    : cell_same_name(cell, sentinel)) {
            return true;
        }
    }
    return false;
}

/* What no folding changes further: a digit, an ASCII letter in lower case, or 0 at the end. */
static int plain_at(Slice name, size_t at) {
    if (at == name.size) {
        return 0;
    }
    char c = name.data[at];
    return scan_is_digit(c) || scan_is_letter(c) ? c | 0x20 : -1;
}

bool cell_same_name(Slice a, Slice b) {
    size_t at = 0;
    while (at < a.size && at < b.size && a.data[at] == b.data[at]) {
        at++;
    }
    int in_a = plain_at(a, at);
    int in_b = plain_at(b, at);
    if (in_a >= 0 && in_b >= 0 && (in_a != in_b || in_a == 0)) {
        return in_a == in_b;
    }
    Buffer both = {0};
    name_key(a, &both);
    size_t size = both.size;
    name_key(b, &both);
    bool same = slice_equal((Slice){both.data, size}, scan_after(buffer_slice(&both), size));
    buffer_free(&both);
    return same;
}

Slice cell_trim(Slice text) {
    return scan_trim(text);
}

const char *cell_quote(Slice cell, char quoted[CELL_QUOTE_SIZE]) {
    size_t size = 0;
    quoted[size++] = '"';
    while (cell.size > 0 && size + sizeof "\U0010FFFF...\"" <= CELL_QUOTE_SIZE) {
        ucs4_t character = 0;
        int length = u8_mbtoucr(&character, (const uint8_t *)cell.data, cell.size);
        if (length < 0 || character < ' ' || (character >= 0x7F && character < 0xA0)) {
            quoted[size++] = '?';
        } else {
            memcpy(quoted + size, cell.data, (size_t)length);
            size += (size_t)length;
        }
        cell = scan_after(cell, length < 0 ? 1 : (size_t)length);
    }
    const char *end = cell.size ? "...\"" : "\"";
    memcpy(quoted + size, end, strlen(end) + 1);
    return quoted;
}
