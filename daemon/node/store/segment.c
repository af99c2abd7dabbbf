#include "daemon/node/store/segment.h"

#include "proto/base/memory.h"
#include "proto/base/wire.h"

#include <string.h>

enum { CHECKSUM_BYTES = 8, SECTOR_BYTES = 512 };

static const char MAGIC[4] = {'\xF7', 'r', 'e', 'c'};

void segment_header_encode(const SegmentHeader *header, Buffer *out) {
    wire_put_u64(out, header->first_sequence);
    wire_put_u64(out, header->rows_before);
    wire_put_f64(out, header->time_s);
    wire_put_u8(out, header->keeps_raw);
    seal_append(SEAL_SEGMENT, out);
}

bool segment_header_decode(Slice bytes, SegmentHeader *header, Error *error) {
    WireReader reader = {0};
    bytes.size = size_min(bytes.size, SEGMENT_HEADER_BYTES);
    if (!seal_check(SEAL_SEGMENT, bytes, &reader.rest, error)) {
        return false;
    }
    header->first_sequence = wire_get_u64(&reader);
    header->rows_before = wire_get_u64(&reader);
    header->time_s = wire_get_f64(&reader);
    header->keeps_raw = wire_get_u8(&reader) != 0;
    return wire_finished(&reader) || error_set(error, ERROR_MALFORMED, "is damaged: it ends early");
}

void segment_frame_encode(const LogRecord *record, uint64_t durable_through, Buffer *out) {
    size_t start = out->size;
    buffer_append(out, MAGIC, sizeof MAGIC);
    wire_put_u32(out, 0);
    wire_put_u64(out, record->sequence);
    wire_put_u64(out, durable_through);
    wire_put_u64(out, 0);
    record_encode(record, out);

    char *frame = out->data + start;
    uint32_t size = (uint32_t)(out->size - start - FRAME_HEADER_BYTES);
    memcpy(frame + sizeof MAGIC, &size, sizeof size);
    uint64_t checksum = wire_hash((Slice){frame, FRAME_HEADER_BYTES - CHECKSUM_BYTES});
    memcpy(frame + FRAME_HEADER_BYTES - CHECKSUM_BYTES, &checksum, sizeof checksum);
    wire_put_u64(out, wire_hash((Slice){frame + FRAME_HEADER_BYTES, size}));
}

static bool has_magic(Slice bytes) {
    return bytes.size >= sizeof MAGIC && memcmp(bytes.data, MAGIC, sizeof MAGIC) == 0;
}

/* Fills `header` even when its checksum fails. */
bool segment_frame_header_decode(Slice bytes, FrameHeader *header) {
    WireReader reader = {.rest = bytes};
    wire_get_u32(&reader);
    header->size = (size_t)wire_get_u32(&reader) + FRAME_HEADER_BYTES + CHECKSUM_BYTES;
    header->sequence = wire_get_u64(&reader);
    header->durable_through = wire_get_u64(&reader);
    uint64_t checksum = wire_get_u64(&reader);
    return !reader.failed && has_magic(bytes) &&
           checksum == wire_hash((Slice){bytes.data, FRAME_HEADER_BYTES - CHECKSUM_BYTES});
}

bool segment_frame_decode(Slice bytes, uint64_t sequence, FrameHeader *header, Slice *record) {
    if (!segment_frame_header_decode(bytes, header) || header->sequence != sequence ||
        header->size > bytes.size) {
        return false;
    }
    *record = (Slice){bytes.data + FRAME_HEADER_BYTES,
                      header->size - FRAME_HEADER_BYTES - CHECKSUM_BYTES};
    WireReader trailer = {.rest = {record->data + record->size, CHECKSUM_BYTES}};
    return wire_get_u64(&trailer) == wire_hash(*record);
}

/* A sector that never reached the disk reads as zeros. */
static bool has_blank_sector(Slice segment, size_t from, size_t to) {
    static const char BLANK[SECTOR_BYTES];
    while (from < to) {
        size_t size = size_min(to - from, SECTOR_BYTES - from % SECTOR_BYTES);
        if (memcmp(segment.data + from, BLANK, size) == 0) {
            return true;
        }
        from += size;
    }
    return false;
}

/* Frames of one write may reach the disk in any order, so a later intact frame proves nothing
 * unless it was written after `sequence` had been synced. */
static bool is_vouched_for(Slice rest, uint64_t sequence) {
    const char *end = rest.data + rest.size;
    for (const char *at = rest.data; (at = memmem(at, (size_t)(end - at), MAGIC, sizeof MAGIC));
         at++) {
        FrameHeader header;
        if (segment_frame_header_decode((Slice){at, (size_t)(end - at)}, &header) &&
            header.durable_through >= sequence) {
            return true;
        }
    }
    return false;
}

bool segment_tail_is_torn(Slice segment, size_t offset, uint64_t sequence) {
    Slice rest = {segment.data + offset, segment.size - offset};
    if (rest.size < FRAME_HEADER_BYTES) {
        return true;
    }
    if (is_vouched_for(rest, sequence)) {
        return false;
    }
    FrameHeader header;
    if (segment_frame_header_decode(rest, &header)) {
        return header.size > rest.size || has_blank_sector(segment, offset, offset + header.size);
    }
    bool was_a_header = has_magic(rest) || header.sequence == sequence;
    return !was_a_header || has_blank_sector(segment, offset, offset + FRAME_HEADER_BYTES);
}
