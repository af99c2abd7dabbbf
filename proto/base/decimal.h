/* The C face of fast_float and std::to_chars. Neither depends on the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads the longest number at `start`, correctly rounded, and returns its end: `start` if there is
 * none. It takes inf and nan too, and gives infinity past the range of a double. */
const char *decimal_parse(const char *start, const char *end, char mark, double *value);
/* Writes the fewest digits that read back as `value`, in the forms of printf's %g but with no NUL,
 * and returns their end. 24 bytes hold any. */
char *decimal_print(double value, char *start, char *end);

/* Up to 15 digits and their power of ten are exact doubles, so their quotient is correctly rounded
 * (Clinger, 1990). */
enum { DECIMAL_EXACT_DIGITS = 15 };

static inline double decimal_of(bool negative, uint64_t number, size_t decimals) {
    static const double POWERS_OF_TEN[DECIMAL_EXACT_DIGITS + 1] = {
        1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    static const double SIGNS[] = {1, -1};
    return SIGNS[negative] * (double)(int64_t)number / POWERS_OF_TEN[decimals];
}

static inline const char *decimal_add_digits(const char *at, const char *end, bool stops_before,
                                             uint64_t *number) {
    for (unsigned digit;
         (stops_before || at < end) && (digit = (unsigned)(unsigned char)*at - '0') < 10; at++) {
        *number = *number * 10 + digit;
    }
    return at;
}

/* decimal_parse() for text that is not empty. `stops_before` promises a line end before `end`.
 * Inlined, short numbers take half the time of the call that all others go to. */
static inline const char *decimal_read(const char *start, const char *end, bool stops_before,
                                       char mark, double *value) {
    bool negative = *start == '-';
    uint64_t number = 0;
    const char *at = decimal_add_digits(start + negative, end, stops_before, &number);
    size_t digits = (size_t)(at - start) - negative;
    size_t decimals = 0;
    if ((stops_before || at < end) && *at == mark) {
        const char *fraction = at + 1;
        at = decimal_add_digits(fraction, end, stops_before, &number);
        decimals = (size_t)(at - fraction);
    }
    if (digits == 0 || digits + decimals > DECIMAL_EXACT_DIGITS ||
        ((stops_before || at < end) && (*at | 0x20) == 'e')) {
        return decimal_parse(start, end, mark, value);
    }
    *value = decimal_of(negative, number, decimals);
    return at;
}

#ifdef __cplusplus
}
#endif
