#include "proto/rows/formats/csv_numbers.h"

#include "proto/base/decimal.h"
#include "proto/base/scan.h"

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
    return cell.size >= 2 && *cell.data == '"' ? scan_trim((Slice){cell.data + 1, cell.size - 2})
                                               : cell;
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
            at = decimal_read(at, end, true, mark, &values[*place]);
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
