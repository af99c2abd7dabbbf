#include "proto/base/decimal.h"

#include <charconv>
#include <cmath>
#include <fast_float/fast_float.h>

const char *decimal_parse(const char *start, const char *end, char mark, double *value) {
    const fast_float::parse_options options(fast_float::chars_format::general, mark);
    const auto result = fast_float::from_chars_advanced(start, end, *value, options);
    return result.ec == std::errc::invalid_argument ? start : result.ptr;
}

char *decimal_print(double value, char *start, char *end) {
    /* Where %g changes its form at 15 digits, or at 16 if the number has that many. */
    const double size = std::fabs(value);
    const bool is_plain =
        size < 1e15 ? size >= 1e-4 || size == 0 : size < 1e16 && std::fmod(size, 10) != 0;
    const auto form = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
    return std::to_chars(start, end, value, form).ptr;
}
