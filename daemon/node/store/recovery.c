/* Opening a log after a stop of any kind. */
#include "daemon/node/store/record_log_private.h"

#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdlib.h>

static bool replay_record(RecordLog *log, const RecordLogOptions *options, Slice encoded,
                          Error *error) {
    LogRecord record;
    if (!record_decode(encoded, &record, error)) {
        return false;
    }
    bool is_in_place = record.sequence == log->end.sequence;
    log->rows += record.rows;
    log->last_row_time_s = record.rows ? record.time_s : log->last_row_time_s;
    if (is_in_place && record.sequence > options->covered) {
        options->visit(options->context, &record);
    }
    record_free(&record);
    return is_in_place || error_set(error, ERROR_MALFORMED, "a record is out of place");
}

/* Moves log->end over the segment's intact frames. */
static bool replay_frames(RecordLog *log, const RecordLogOptions *options, Slice bytes,
                          bool is_newest, Error *error) {
    for (size_t offset = SEGMENT_HEADER_BYTES;;) {
        uint64_t sequence = log->end.sequence;
        if (sequence == options->covered + 1) {
            log->uncovered = log->end;
        }
        if (offset == bytes.size) {
            return true;
        }
        FrameHeader header;
        Slice encoded;
        Slice rest = {bytes.data + offset, bytes.size - offset};
        if (!segment_frame_decode(rest, sequence, &header, &encoded)) {
            log->torn_bytes = rest.size;
            return (is_newest && sequence > options->committed &&
                    segment_tail_is_torn(bytes, offset, sequence)) ||
                   error_set(error, ERROR_MALFORMED,
                             "record %" PRIu64 " at byte %zu fails its checksum", sequence, offset);
        }
        if (!replay_record(log, options, encoded, error)) {
            return false;
        }
        offset += header.size;
        log->end = (LogCursor){sequence + 1, log->end.position + header.size};
    }
}

/* Reads log->tail. `next` is the following segment's first sequence, or 0 for the newest. A covered
 * segment serves only a rebuild, which checks its records, so a start reads only its header. */
static bool load_segment(RecordLog *log, const RecordLogOptions *options, uint64_t first,
                         uint64_t next, Buffer *bytes, Error *error) {
    const DiskFile *file = &log->tail;
    bool is_covered = next && next <= options->covered + 1;
    uint64_t size = 0;
    if (!disk_size(file, &size, error) ||
        !disk_read(file, 0, is_covered ? SEGMENT_HEADER_BYTES : size_min(size, SIZE_MAX), bytes,
                   error)) {
        return false;
    }
    Segment segment = {.start = log->end.position};
    if (!segment_header_decode(buffer_slice(bytes), &segment.header, error)) {
        return error_set(error, error->kind, "%s %s", file->path, error->message);
    }
    if (segment.header.first_sequence != first) {
        return error_set(error, ERROR_MALFORMED, "%s is damaged: it was renamed", file->path);
    }
    log->end.sequence = first;
    log->rows = segment.header.rows_before;
    if (is_covered) {
        log->end = (LogCursor){next, segment.start + size - SEGMENT_HEADER_BYTES};
    } else if (!replay_frames(log, options, buffer_slice(bytes), next == 0, error)) {
        return error_prefix(error, "%s is damaged", file->path);
    }
    if (next ? log->end.sequence != next : log->end.sequence <= options->committed) {
        return error_set(error, ERROR_MALFORMED,
                         "%s is damaged, or the file after it is missing: record %" PRIu64
                         " is not in the log",
                         file->path, log->end.sequence);
    }
    segment.size = log->end.position - segment.start;
    record_log_add_segment(log, segment);
    return true;
}

static bool load_segments(RecordLog *log, const RecordLogOptions *options, const uint64_t *firsts,
                          size_t count, Error *error) {
    if (count == 0 || firsts[0] > options->covered + 1 || options->covered > options->committed) {
        return error_set(error, ERROR_MALFORMED,
                         "%s is damaged: the log file with record %" PRIu64 " is missing",
                         log->folder, options->covered + 1);
    }
    Buffer bytes = {0};
    bool loaded = true;
    for (size_t i = 0; loaded && i < count; i++) {
        uint64_t next = i + 1 < count ? firsts[i + 1] : 0;
        char *path = record_log_path(log, firsts[i]);
        disk_close(&log->tail);
        buffer_truncate(&bytes, 0);
        loaded = disk_open(&log->tail, path, next == 0, error) &&
                 load_segment(log, options, firsts[i], next, &bytes, error);
        free(path);
    }
    buffer_free(&bytes);
    return loaded;
}

RecordLog *record_log_open(const RecordLogOptions *options, Error *error) {
    RecordLog *log = record_log_new(options);
    uint64_t *firsts = NULL;
    size_t count = 0;
    /* A killed process may have written records that it never synced. They count from now on, so
     * they are synced before anything is built on them. */
    bool opened =
        disk_list_numbered(log->folder, SEGMENT_PREFIX, &firsts, &count, error) &&
        load_segments(log, options, firsts, count, error) &&
        (log->torn_bytes ? record_log_clean_tail(log, error) : disk_sync(&log->tail, error));
    free(firsts);
    if (!opened) {
        record_log_close(log);
        return NULL;
    }
    log->missing_rows = u64_max(row_mark_open(&log->mark, log->folder), log->rows) - log->rows;
    return log;
}
