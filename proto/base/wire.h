/* The binary encoding of frames, log records and snapshots: little-endian integers, IEEE numbers,
 * and byte strings behind a 32-bit length. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

void wire_put_u8(Buffer *out, uint8_t value);
void wire_put_u32(Buffer *out, uint32_t value);
void wire_put_u64(Buffer *out, uint64_t value);
void wire_put_f32(Buffer *out, float value);
void wire_put_f64(Buffer *out, double value);
void wire_put_doubles(Buffer *out, const double *values, size_t count);
void wire_put_slice(Buffer *out, Slice bytes);
void wire_put_text(Buffer *out, const char *text);
/* Around whatever is appended between them, these two have the effect of wire_put_slice(). */
size_t wire_begin_slice(Buffer *out);
void wire_end_slice(Buffer *out, size_t start);

/* A read past the end sets `failed` and yields zeros from then on, so check once at the end. */
typedef struct {
    Slice rest;
    bool failed;
} WireReader;

uint8_t wire_get_u8(WireReader *reader);
uint32_t wire_get_u32(WireReader *reader);
uint64_t wire_get_u64(WireReader *reader);
float wire_get_f32(WireReader *reader);
double wire_get_f64(WireReader *reader);
void wire_get_doubles(WireReader *reader, double *values, size_t count);
/* Borrows from the input. */
Slice wire_get_slice(WireReader *reader);
/* Fails if the text holds a NUL or does not fit in `size` bytes with its own. */
void wire_get_text(WireReader *reader, char *text, size_t size);
/* A 32-bit count of elements that follow. Fails unless they can fit in the rest at
 * `element_bytes` each, so the result is safe to allocate. */
size_t wire_get_count(WireReader *reader, size_t element_bytes);
/* Whether every read succeeded and nothing is left. */
bool wire_finished(const WireReader *reader);

/* XXH3, 64 bits: checksums and fingerprints. It guards against accidents, not against attackers. */
uint64_t wire_hash(Slice bytes);

/* Whether `text` is one of the byte strings that `list` is made of. */
bool wire_list_has(Slice list, const char *text);
