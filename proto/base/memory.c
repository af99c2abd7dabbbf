#include "proto/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory) {
    if (!memory) {
        fputs("meshfit: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *mem_alloc(size_t count, size_t size) {
    return checked(calloc(size_max(count, 1), size));
}

void *mem_resize(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, size_max(count, 1), size));
}

void *mem_reserve(void *memory, size_t *capacity, size_t needed, size_t size) {
    if (memory && needed <= *capacity) {
        return memory;
    }
    *capacity = size_max(needed, 2 * *capacity);
    return mem_resize(memory, *capacity, size);
}

void *mem_copy(const void *memory, size_t count, size_t size) {
    void *copy = mem_resize(NULL, count, size);
    return count ? memcpy(copy, memory, count * size) : copy;
}

char *mem_strdup(const char *text) {
    return checked(strdup(text));
}

char *mem_vprintf(const char *format, va_list arguments) {
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    return checked(length < 0 ? NULL : text);
}

char *mem_printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = mem_vprintf(format, arguments);
    va_end(arguments);
    return text;
}

void mem_free_strings(char **strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(strings[i]);
    }
    free(strings);
}
