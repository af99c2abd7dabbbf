#include "proto/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *code;
    unsigned status;
} KINDS[] = {
    [ERROR_NONE] = {"ok", 200},
    [ERROR_USAGE] = {"usage", 400},
    [ERROR_MALFORMED] = {"malformed", 400},
    [ERROR_INVALID] = {"invalid", 422},
    [ERROR_TOO_LARGE] = {"too_large", 413},
    [ERROR_UNAUTHORIZED] = {"unauthorized", 401},
    [ERROR_FORBIDDEN] = {"forbidden", 403},
    [ERROR_NOT_FOUND] = {"not_found", 404},
    [ERROR_CONFLICT] = {"conflict", 409},
    [ERROR_STALE] = {"stale", 412},
    [ERROR_UNAVAILABLE] = {"unavailable", 503},
    [ERROR_SYSTEM] = {"system", 500},
};

static void append_cause(Error *error, const char *cause) {
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, ": %s", cause);
}

void error_format(Error *error, ErrorKind kind, const char *format, ...) {
    Error fresh = {.kind = kind}; /* the arguments may point into `error` */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *error = fresh;
}

void error_format_errno(Error *error, const char *format, ...) {
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->kind = ERROR_SYSTEM;
    append_cause(error, strerror(cause));
}

void error_format_prefix(Error *error, const char *format, ...) {
    Error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    append_cause(error, inner.message);
}

const char *error_code(ErrorKind kind) {
    return KINDS[kind].code;
}

unsigned error_http_status(ErrorKind kind) {
    return KINDS[kind].status;
}

ErrorKind error_kind_of_status(unsigned status) {
    for (ErrorKind kind = ERROR_MALFORMED; kind < ERROR_SYSTEM; kind++) {
        if (KINDS[kind].status == status) {
            return kind;
        }
    }
    return ERROR_SYSTEM;
}
