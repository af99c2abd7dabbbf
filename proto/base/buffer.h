/* Bytes that are borrowed (Slice) and bytes that are owned (Buffer). */
#pragma once

#include "proto/base/error.h"

#include <stddef.h>

typedef struct {
    const char *data;
    size_t size;
} Slice;

/* Starts as {0}. Once anything was added, a NUL follows the `size` bytes of `data`. */
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
} Buffer;

Slice slice_of(const char *text);
bool slice_equal(Slice a, Slice b);
/* A NUL-terminated copy, for free(). */
char *slice_strdup(Slice slice);

/* Grows the buffer by `size` bytes for the caller to fill, and returns their start. */
char *buffer_extend(Buffer *buffer, size_t size);
void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_append_text(Buffer *buffer, const char *text);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Keeps the first `size` bytes, and the memory. */
void buffer_truncate(Buffer *buffer, size_t size);
/* Drops the first `size` bytes. */
void buffer_consume(Buffer *buffer, size_t size);
/* Valid until the buffer changes. Its data is never NULL. */
Slice buffer_slice(const Buffer *buffer);
/* Moves the contents out, leaving the buffer empty. */
Buffer buffer_take(Buffer *buffer);
void buffer_free(Buffer *buffer);
