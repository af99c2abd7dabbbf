/* One line on stderr for each message, from any thread. Control characters in users' text are
 * escaped, so no input can forge a line. */
#pragma once

#include "proto/base/error.h"

typedef enum { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR } LogLevel;
typedef enum { LOG_FORMAT_TEXT, LOG_FORMAT_JSON } LogFormat;

/* In the order of the enums, and ended by NULL. */
extern const char *const LOG_LEVEL_NAMES[];
extern const char *const LOG_FORMAT_NAMES[];

/* Call before any thread starts. `source` names the process in each line: an agent's id, or
 * "coordinator". Without this call, lines are text from LOG_LEVEL_INFO up. */
void log_setup(LogFormat format, LogLevel least, const char *source);
void log_write(LogLevel level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
