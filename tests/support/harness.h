/* Real processes for end-to-end tests. Any failure here fails the test. Everything that a helper
 * returns belongs to the harness, and goes when the test's process ends: so do the folder and the
 * processes. KEEP=1 in the environment keeps the folder. Tests run from the top of the source tree.
 */
#pragma once

#include "proto/base/clock.h"
#include "proto/base/json.h"

#include <criterion/criterion.h>
#include <stdarg.h>
#include <sys/types.h>

/* Calls `release` on `subject` when the test ends, newest first. Returns `subject`. */
void *test_own(void *subject, void (*release)(void *));
void test_clean_up(void);

char *test_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);
const char *test_format(const char *format, ...) PRINTF_LIKE(1, 2);
/* Hands a tree to the harness. */
cJSON *test_own_json(cJSON *json);
cJSON *test_parse_json(const char *text);
const char *test_print_json(const cJSON *json);
/* Parses JSON written with ' for ". */
cJSON *test_json(const char *format, ...) PRINTF_LIKE(1, 2);

/* A path in the test's own folder, where its commands run. */
const char *test_path(const char *name);
/* Returns the path. */
const char *test_write(const char *name, Slice contents);
const char *test_read(const char *name);
/* A loopback address that no other test uses, so fixed ports never clash. */
const char *test_host(void);

typedef struct {
    int status; /* the exit code, or 128 + the signal */
    const char *out;
    const char *err;
} Outcome;

typedef struct Process Process;

/* Starts one program through `sh -c 'exec ...'`, with the built programs on PATH. */
Process *process_start(const char *format, ...) PRINTF_LIKE(1, 2);
pid_t process_id(const Process *process);
bool process_is_running(Process *process);
/* What it has written to stderr so far. */
const char *process_log(const Process *process);
Outcome process_wait(Process *process);
/* Signals it, and waits for its end. */
Outcome process_stop(Process *process, int signal_number);
void process_print_logs(void);

/* Runs a shell command to its end. */
Outcome shell(const char *format, ...) PRINTF_LIKE(1, 2);
/* Likewise, but it must succeed. Returns its stdout, as text or parsed. */
const char *shell_ok(const char *format, ...) PRINTF_LIKE(1, 2);
cJSON *shell_json(const char *format, ...) PRINTF_LIKE(1, 2);

typedef struct {
    unsigned status; /* 0 when nothing answered */
    const char *body;
    cJSON *json; /* NULL when the body is not JSON */
} Answer;

/* `headers` is NULL, or lines separated by \n. `body` may be NULL. */
Answer http(const char *method, const char *url, const char *headers, const char *body);
Answer http_get(const char *url);

enum { WAIT_LIMIT_S = 60 };

/* Prints the logs of the test's processes, and fails the test, once `deadline` has passed. */
void test_keep_waiting(double deadline, const char *condition);

#define WAIT_UNTIL(condition)                                                \
    for (double deadline_ = clock_seconds() + WAIT_LIMIT_S; !(condition);) { \
        test_keep_waiting(deadline_, #condition);                            \
    }

#define ASSERT_CONTAINS(text, part) test_assert_contains(text, part, __FILE__, __LINE__)
void test_assert_contains(const char *text, const char *part, const char *file, int line);
