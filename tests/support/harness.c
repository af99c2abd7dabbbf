#include "tests/support/harness.h"

#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Cleanup {
    struct Cleanup *next;
    void (*release)(void *);
    void *subject;
} Cleanup;

/* Criterion runs each test in a process of its own, so these belong to one test. */
static Cleanup *cleanups;
static const char *folder;

void test_clean_up(void) {
    while (cleanups) {
        Cleanup *cleanup = cleanups;
        cleanups = cleanup->next;
        cleanup->release(cleanup->subject);
        free(cleanup);
    }
    folder = NULL;
}

void *test_own(void *subject, void (*release)(void *)) {
    if (!cleanups) {
        atexit(test_clean_up);
    }
    Cleanup *cleanup = mem_alloc(1, sizeof *cleanup);
    *cleanup = (Cleanup){cleanups, release, subject};
    cleanups = cleanup;
    return subject;
}

char *test_vformat(const char *format, va_list arguments) {
    return test_own(mem_vprintf(format, arguments), free);
}

const char *test_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = test_vformat(format, arguments);
    va_end(arguments);
    return text;
}

static void delete_json(void *json) {
    cJSON_Delete(json);
}

cJSON *test_own_json(cJSON *json) {
    return test_own(json, delete_json);
}

cJSON *test_parse_json(const char *text) {
    Error error;
    cJSON *json = json_parse(slice_of(text), &error);
    cr_assert_not_null(json, "%s in: %.2000s", error.message, text);
    return test_own_json(json);
}

cJSON *test_json(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = test_vformat(format, arguments);
    va_end(arguments);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    return test_parse_json(text);
}

const char *test_print_json(const cJSON *json) {
    Buffer text = {0};
    json_print(json, false, &text);
    return test_own(text.data, free);
}

static void remove_folder(void *path) {
    Error error;
    if (!getenv("KEEP") && !file_remove_tree(path, &error)) {
        fprintf(stderr, "%s\n", error.message);
    }
    free(path);
}

const char *test_path(const char *name) {
    if (!folder) {
        char *path = mem_strdup(P_tmpdir "/meshfit-test-XXXXXX");
        cr_assert_not_null(mkdtemp(path));
        folder = test_own(path, remove_folder);
    }
    return test_format("%s/%s", folder, name);
}

const char *test_write(const char *name, Slice contents) {
    Error error;
    const char *path = test_path(name);
    cr_assert(file_replace(path, contents, 0666, &error), "%s", error.message);
    return path;
}

const char *test_read(const char *name) {
    Error error;
    Buffer text = {0};
    cr_assert(file_read(test_path(name), SIZE_MAX, &text, &error), "%s", error.message);
    return test_own(text.data, free);
}

const char *test_host(void) {
    unsigned pid = (unsigned)getpid(); /* below 2^22 */
    return test_format("127.%u.%u.%u", 1 + (pid >> 14) % 254, (pid >> 7) & 127, 1 + (pid & 127));
}

void test_keep_waiting(double deadline, const char *condition) {
    enum { POLL_MS = 20 };
    if (clock_seconds() > deadline) {
        process_print_logs();
        cr_assert_fail("gave up waiting until %s", condition);
    }
    clock_sleep_ms(POLL_MS);
}

void test_assert_contains(const char *text, const char *part, const char *file, int line) {
    cr_assert(text && strstr(text, part), "%s:%d: expected \"%s\" in: %.3000s", file, line, part,
              text ? text : "(null)");
}
