#include "proto/rows/formats/csv_numbers.h"

#include "proto/base/decimal.h"
#include "proto/base/scan.h"

enum { EXACT_DIGITS = 15 };

static const double POWERS_OF_TEN[EXACT_DIGITS + 1] = {
    1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

static inline const char *add_digits(const char *at, uint64_t *number) {
    for (unsigned digit; (digit = (unsigned)(unsigned char)*at - '0') < 10; at++) {
        *number = *number * 10 + digit;
    }
    return at;
}

/* Up to 15 digits and their power of ten are exact doubles, so their quotient is correctly rounded
 * (Clinger, 1990). Inlined, that takes half the time of the call that all other numbers go to. */
static inline const char *read_number(const char *start, const char *end, char mark,
                                      double *value) {
    bool negative = *start == '-';
    uint64_t number = 0;
    const char *at = add_digits(start + negative, &number);
    size_t digits = (size_t)(at - start) - negative;
    size_t decimals = 0;
    if (*at == mark) {
        const char *fraction = at + 1;
        at = add_digits(fraction, &number);
        decimals = (size_t)(at - fraction);
    }
    if (digits == 0 || digits + decimals > EXACT_DIGITS || (*at | 0x20) == 'e') {
        return decimal_parse(start, end, mark, value);
    }
    static const double SIGNS[] = {1, -1};
    *value = SIGNS[negative] * (double)(int64_t)number / POWERS_OF_TEN[decimals];
    return at;
}

static const char *skip_spaces(const char *at) {
    while (*at == ' ') {
        at++;
    }
    return at;
}

/* Returns what follows a cell that starts with a blank or a quote, or NULL. */
static const char *read_dressed(const char *at, const char *end, char mark, double *value) {
    at = skip_spaces(at);
    bool quoted = *at == '"';
    if (value) {
        const char *start = skip_spaces(at + quoted);
        at = decimal_parse(start, end, mark, value);
        return at == start || (quoted && *at != '"') ? NULL : at + quoted;
    }
    if (!quoted) {
        return NULL;
    }
    for (at++; *at != '"' && *at != '\n'; at++) {
    }
    return *at == '"' ? at + 1 : NULL;
}

static Slice undressed(Slice cell) {
    cell = scan_trim(cell);
    return cell.size >= 2 && *cell.data == '"' ? scan_trim((Slice){cell.data + 1, cell.size - 2}) : cell;
}

size_t csv_read_numbers(Slice text, const CsvPlan *plan, double *values) {
    const char *end = text.data + text.size;
    const char *at = text.data;
    const char separator = plan->separator;
    const char mark = plan->decimal;
    const uint32_t *last = plan->places + plan->cell_count - 1;
    for (const uint32_t *place = plan->places;; place++, at++) {
        const char *start = at;
        if ((unsigned char)*at <= '"' && *at != separator && *at != '\r' && *at != '\n') {
            at = read_dressed(at, end, mark, *place == CSV_UNWANTED ? NULL : &values[*place]);
            if (!at) {
                return 0;
            }
        } else if (*place == CSV_UNWANTED) {
            for (; *at != separator && *at != '\n' && *at != '"'; at++) {
            }
        } else {
            at = read_number(at, end, mark, &values[*place]);
            if (at == start) {
                return 0;
            }
        }
        if (plan->cells) {
 plan->cells[place - plan->places] = undressed(scan_between(start, at));
}
        if (place == last) {
            at += *at == '\r';
            return *at == '\n' ? (size_t)(at + 1 - text.data) : 0;
        }
        if (*at != separator) {
            return 0;
        }
    }
}
