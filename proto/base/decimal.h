/* The C face of fast_float and std::to_chars. Neither depends on the locale. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Reads the longest number at `start`, correctly rounded, and returns its end: `start` if there is
 * none. It takes inf and nan too, and gives infinity past the range of a double. */
const char *decimal_parse(const char *start, const char *end, char mark, double *value);
/* Writes the fewest digits that read back as `value`, in the forms of printf's %g but with no NUL,
 * and returns their end. 24 bytes hold any. */
char *decimal_print(double value, char *start, char *end);

#ifdef __cplusplus
}
#endif
