#include "proto/base/wire.h"

#include <string.h>
#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "values are copied as they lie in memory");

void wire_put_u8(Buffer *out, uint8_t value) {
    buffer_append(out, &value, sizeof value);
}

void wire_put_u32(Buffer *out, uint32_t value) {
    buffer_append(out, &value, sizeof value);
}

void wire_put_u64(Buffer *out, uint64_t value) {
    buffer_append(out, &value, sizeof value);
}

void wire_put_f32(Buffer *out, float value) {
    buffer_append(out, &value, sizeof value);
}

void wire_put_f64(Buffer *out, double value) {
    buffer_append(out, &value, sizeof value);
}

void wire_put_doubles(Buffer *out, const double *values, size_t count) {
    buffer_append(out, values, count * sizeof *values);
}

void wire_put_slice(Buffer *out, Slice bytes) {
    wire_put_u32(out, (uint32_t)bytes.size);
    buffer_append(out, bytes.data, bytes.size);
}

size_t wire_begin_slice(Buffer *out) {
    wire_put_u32(out, 0);
    return out->size;
}

void wire_end_slice(Buffer *out, size_t start) {
    uint32_t size = (uint32_t)(out->size - start);
    memcpy(out->data + start - sizeof size, &size, sizeof size);
}

void wire_put_text(Buffer *out, const char *text) {
    wire_put_slice(out, slice_of(text));
}

static Slice take(WireReader *reader, size_t size) {
    reader->failed = reader->failed || size > reader->rest.size;
    if (reader->failed || size == 0) {
        return (Slice){"", 0};
    }
    Slice taken = {reader->rest.data, size};
    reader->rest = (Slice){taken.data + size, reader->rest.size - size};
    return taken;
}

static void get(WireReader *reader, void *value, size_t size) {
    Slice bytes = take(reader, size);
    if (bytes.size) {
        memcpy(value, bytes.data, size);
    } else if (size) {
        memset(value, 0, size);
    }
}

uint8_t wire_get_u8(WireReader *reader) {
    uint8_t value;
    get(reader, &value, sizeof value);
    return value;
}

uint32_t wire_get_u32(WireReader *reader) {
    uint32_t value;
    get(reader, &value, sizeof value);
    return value;
}

uint64_t wire_get_u64(WireReader *reader) {
    uint64_t value;
    get(reader, &value, sizeof value);
    return value;
}

float wire_get_f32(WireReader *reader) {
    float value;
    get(reader, &value, sizeof value);
    return value;
}

double wire_get_f64(WireReader *reader) {
    double value;
    get(reader, &value, sizeof value);
    return value;
}

void wire_get_doubles(WireReader *reader, double *values, size_t count) {
    get(reader, values, count * sizeof *values);
}

Slice wire_get_slice(WireReader *reader) {
    return take(reader, wire_get_u32(reader));
}

void wire_get_text(WireReader *reader, char *text, size_t size) {
    Slice bytes = wire_get_slice(reader);
    if (bytes.size >= size || memchr(bytes.data, '\0', bytes.size)) {
        reader->failed = true;
        bytes.size = 0;
    }
    memcpy(text, bytes.data, bytes.size);
    text[bytes.size] = '\0';
}

size_t wire_get_count(WireReader *reader, size_t element_bytes) {
    size_t count = wire_get_u32(reader);
    reader->failed = reader->failed || count > reader->rest.size / element_bytes;
    return reader->failed ? 0 : count;
}

bool wire_finished(const WireReader *reader) {
    return !reader->failed && reader->rest.size == 0;
}

uint64_t wire_hash(Slice bytes) {
    return XXH3_64bits(bytes.data, bytes.size);
}

bool wire_list_has(Slice list, const char *text) {
    for (WireReader reader = {.rest = list}; reader.rest.size && !reader.failed;) {
        if (slice_equal(wire_get_slice(&reader), slice_of(text))) {
            return true;
        }
    }
    return false;
}
