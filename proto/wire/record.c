#include "proto/wire/record.h"

#include "proto/base/memory.h"
#include "proto/base/wire.h"
#include "proto/features/spec.h"

#include <math.h>
#include <stdlib.h>

/* The format stands in the upper half of the byte after the time. Formats 1 and 2 have zeros there,
 * and differ in what follows their rows. */
enum { RECORD_VERSION = 3, VERSION_SHIFT = 4, FIXED_BYTES = 88 };
enum { ENDS_STREAM = 1, ALLOWS_ABSENT = 2, ASKS = 4, HAS_RELEASE = 8 };

void record_encode(const LogRecord *record, Buffer *out) {
    const Release *release = &record->release;
    wire_put_u64(out, record->sequence);
    wire_put_f64(out, record->time_s);
    wire_put_u8(
        out, (uint8_t)(RECORD_VERSION << VERSION_SHIFT | (record->ends_stream ? ENDS_STREAM : 0) |
                       (record->allow_absent ? ALLOWS_ABSENT : 0) | (record->asks ? ASKS : 0) |
                       (release->kind != RELEASE_NONE ? HAS_RELEASE : 0)));
    wire_put_slice(out, record->key);
    wire_put_u64(out, record->body_hash);
    wire_put_slice(out, record->answer);
    wire_put_slice(out, record->stream);
    wire_put_u32(out, record->rows);
    wire_put_slice(out, record->text);
    if (release->kind != RELEASE_NONE) {
        release_encode(release, out);
    }
}

void release_encode(const Release *release, Buffer *out) {
    wire_put_u8(out, (uint8_t)release->kind);
    wire_put_u8(out, release->names_series);
    wire_put_text(out, release->series.text);
}

Release release_decode(WireReader *reader) {
    Release release = {.kind = (ReleaseKind)wire_get_u8(reader)};
    release.names_series = wire_get_u8(reader) != 0;
    wire_get_text(reader, release.series.text, sizeof release.series.text);
    reader->failed |= release.kind > RELEASE_ALL;
    return release;
}

static void get_finite(WireReader *reader, double *values, size_t count) {
    wire_get_doubles(reader, values, count);
    for (size_t i = 0; i < count; i++) {
        reader->failed |= !isfinite(values[i]);
    }
}

static void get_format_2(WireReader *reader, LogRecord *record) {
    StoredRows *stored = record->stored;
    reader->failed |= wire_get_u8(reader) != 2;
    stored->memories = wire_get_slice(reader);
    bool has_series = wire_get_u8(reader) != 0;
    for (size_t i = 0; has_series && i < stored->rows.count; i++) {
        block_set_series(&stored->rows, i, wire_get_slice(reader));
    }
    block_decode(&stored->unlabelled, reader);
    record->release = release_decode(reader);
}

static void get_format_1(WireReader *reader, LogRecord *record) {
    StoredRows *stored = record->stored = mem_alloc(1, sizeof *stored);
    record->allow_absent = record->asks = true;
    stored->history = wire_get_slice(reader);
    stored->memories = slice_of("");
    record->text = wire_get_slice(reader);
    size_t inputs = wire_get_u32(reader);
    size_t targets = wire_get_u32(reader);
    if (inputs == 0 || inputs > SPEC_MAX_INPUTS || targets > SPEC_MAX_TARGETS) {
        reader->failed = true;
        return;
    }
    stored->rows = block_new(inputs, targets);
    stored->unlabelled = block_new(inputs, 0);
    record->rows = (uint32_t)wire_get_count(reader, (inputs + targets) * sizeof(double));
    block_extend(&stored->rows, record->rows);
    get_finite(reader, stored->rows.inputs, record->rows * inputs);
    get_finite(reader, stored->rows.targets, record->rows * targets);
    if (reader->rest.size) {
        get_format_2(reader, record);
    }
}

bool record_decode(Slice bytes, LogRecord *record, Error *error) {
    WireReader reader = {.rest = bytes};
    *record = (LogRecord){.sequence = wire_get_u64(&reader)};
    record->time_s = wire_get_f64(&reader);
    unsigned flags = wire_get_u8(&reader);
    unsigned version = flags >> VERSION_SHIFT;
    if (version != 0 && version != RECORD_VERSION) {
        return error_set(error, ERROR_MALFORMED,
                         "a record has format %u, and this release reads up to %d", version,
                         RECORD_VERSION);
    }
    record->ends_stream = flags & ENDS_STREAM;
    record->key = wire_get_slice(&reader);
    record->body_hash = wire_get_u64(&reader);
    record->answer = wire_get_slice(&reader);
    record->stream = wire_get_slice(&reader);
    if (version == 0) {
        get_format_1(&reader, record);
    } else {
        record->allow_absent = flags & ALLOWS_ABSENT;
        record->asks = flags & ASKS;
        record->rows = wire_get_u32(&reader);
        record->text = wire_get_slice(&reader);
        record->release = flags & HAS_RELEASE ? release_decode(&reader) : (Release){0};
    }
    if (!wire_finished(&reader) || !isfinite(record->time_s)) {
        record_free(record);
        return error_set(error, ERROR_MALFORMED, "a record is malformed");
    }
    return true;
}

void record_free(LogRecord *record) {
    if (record->stored) {
        block_free(&record->stored->rows);
        block_free(&record->stored->unlabelled);
        free(record->stored);
        record->stored = NULL;
    }
}

size_t record_bytes(const LogRecord *record) {
    return FIXED_BYTES + record->key.size + record->answer.size + record->stream.size +
           record->text.size;
}
