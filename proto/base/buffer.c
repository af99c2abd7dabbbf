#include "proto/base/buffer.h"

#include "proto/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Slice slice_of(const char *text) {
    return (Slice){text, strlen(text)};
}

bool slice_equal(Slice a, Slice b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

char *slice_strdup(Slice slice) {
    Buffer copy = {0};
    buffer_append(&copy, slice.data, slice.size);
    return copy.data;
}

char *buffer_extend(Buffer *buffer, size_t size) {
    buffer->data = mem_reserve(buffer->data, &buffer->capacity, buffer->size + size + 1, 1);
    char *start = buffer->data + buffer->size;
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return start;
}

void buffer_append(Buffer *buffer, const void *data, size_t size) {
    char *start = buffer_extend(buffer, size);
    if (size) {
        memcpy(start, data, size);
    }
}

void buffer_append_text(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(buffer_extend(buffer, size), size + 1, format, arguments);
    va_end(arguments);
}

void buffer_truncate(Buffer *buffer, size_t size) {
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

void buffer_consume(Buffer *buffer, size_t size) {
    if (size) {
        memmove(buffer->data, buffer->data + size, buffer->size - size);
        buffer_truncate(buffer, buffer->size - size);
    }
}

Slice buffer_slice(const Buffer *buffer) {
    return (Slice){buffer->data ? buffer->data : "", buffer->size};
}

Buffer buffer_take(Buffer *buffer) {
    Buffer taken = *buffer;
    *buffer = (Buffer){0};
    return taken;
}

void buffer_free(Buffer *buffer) {
    free(buffer_take(buffer).data);
}
