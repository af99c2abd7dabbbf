/* The one error type. A function that can fail returns false or NULL and fills an Error. */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_index, first_index) \
    __attribute__((format(printf, format_index, first_index)))

/* The kind decides the HTTP status and the exit code; the message is for people. */
typedef enum {
    ERROR_NONE,
    ERROR_USAGE,        /* a wrong command line */
    ERROR_MALFORMED,    /* input that cannot be read */
    ERROR_INVALID,      /* input that can be read, but breaks a rule */
    ERROR_TOO_LARGE,    /* past a documented limit */
    ERROR_UNAUTHORIZED, /* no valid credentials */
    ERROR_FORBIDDEN,    /* credentials that do not allow this */
    ERROR_NOT_FOUND,
    ERROR_CONFLICT,    /* not possible in the present state */
    ERROR_STALE,       /* a precondition on a version failed */
    ERROR_UNAVAILABLE, /* worth trying again later */
    ERROR_SYSTEM,      /* the operating system or a library failed */
} ErrorKind;

enum { ERROR_MESSAGE_SIZE = 768 };

typedef struct {
    ErrorKind kind;
    char message[ERROR_MESSAGE_SIZE]; /* place first, then cause; no final full stop */
} Error;

void error_format(Error *error, ErrorKind kind, const char *format, ...) PRINTF_LIKE(3, 4);
void error_format_errno(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_format_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool error_false(void) {
    return false;
}

/* Each is false, for `return error_set(...)`. As macros they let static analysis see that. */
#define error_set(error, kind, ...) (error_format(error, kind, __VA_ARGS__), error_false())
/* ERROR_SYSTEM, with ": " and the text of errno appended. */
#define error_errno(error, ...) (error_format_errno(error, __VA_ARGS__), error_false())
/* Puts a place and ": " before the message already there. */
#define error_prefix(error, ...) (error_format_prefix(error, __VA_ARGS__), error_false())

/* The `code` of an HTTP error body. */
const char *error_code(ErrorKind kind);
unsigned error_http_status(ErrorKind kind);
ErrorKind error_kind_of_status(unsigned status);
