#include "daemon/node/store/record_log_private.h"

#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_SEGMENT_BYTES = 16 << 10, MAX_SEGMENT_BYTES = 8 << 20, IDLE_BUFFER_BYTES = 4 << 20 };

RecordLog *record_log_new(const RecordLogOptions *options) {
    RecordLog *log = mem_alloc(1, sizeof *log);
    log->folder = mem_strdup(options->folder);
    log->storage = options->storage;
    log->disk_bytes = disk_space(options->folder).total_bytes;
    log->end = log->uncovered = (LogCursor){.sequence = 1};
    log->last_row_time_s = NAN;
    pthread_mutex_init(&log->mutex, NULL);
    return log;
}

void record_log_close(RecordLog *log) {
    if (!log) {
        return;
    }
    disk_close(&log->tail);
    disk_close(&log->mark);
    buffer_free(&log->frames);
    pthread_mutex_destroy(&log->mutex);
    free(log->segments);
    free(log->folder);
    free(log);
}

char *record_log_path(const RecordLog *log, uint64_t first_sequence) {
    return mem_printf("%s/" SEGMENT_PREFIX "%012" PRIu64, log->folder, first_sequence);
}

void record_log_add_segment(RecordLog *log, Segment segment) {
    pthread_mutex_lock(&log->mutex);
    size_t count = log->segment_count;
    if (count && log->segments[count - 1].header.first_sequence == segment.header.first_sequence) {
        count--; /* that one was empty, and its file has been replaced */
    }
    log->segments = mem_reserve(log->segments, &log->segment_capacity, count + 1, sizeof segment);
    log->segments[count] = segment;
    log->segment_count = count + 1;
    pthread_mutex_unlock(&log->mutex);
}

/* The newest segment that starts at or before `sequence`, or else the oldest. */
static Segment find_segment(RecordLog *log, uint64_t sequence) {
    pthread_mutex_lock(&log->mutex);
    size_t index = log->segment_count - 1;
    while (index > 0 && log->segments[index].header.first_sequence > sequence) {
        index--;
    }
    Segment segment = log->segments[index];
    pthread_mutex_unlock(&log->mutex);
    return segment;
}

static bool open_segment(const RecordLog *log, const Segment *segment, bool writable,
                         DiskFile *file, Error *error) {
    char *path = record_log_path(log, segment->header.first_sequence);
    bool opened = disk_open(file, path, writable, error);
    free(path);
    return opened;
}

/* The header is renamed into place, so no crash leaves a segment without one. A failure may leave
 * the file behind, and then the old segment must not grow past it. */
static bool start_segment(RecordLog *log, double time_s, Error *error) {
    Segment segment = {
        .header = {log->end.sequence, log->rows, time_s, log->storage.keep_bytes > 0},
        .start = log->end.position,
    };
    Buffer header = {0};
    segment_header_encode(&segment.header, &header);
    char *path = record_log_path(log, log->end.sequence);
    disk_drop_cache(&log->tail);
    disk_close(&log->tail);
    log->must_rotate = !file_replace(path, buffer_slice(&header), 0600, error) ||
                       !disk_open(&log->tail, path, true, error);
    if (!log->must_rotate) {
        record_log_add_segment(log, segment);
    }
    free(path);
    buffer_free(&header);
    return !log->must_rotate;
}

RecordLog *record_log_create(const RecordLogOptions *options, Error *error) {
    RecordLog *log = record_log_new(options);
    if (!start_segment(log, 0, error)) {
        record_log_close(log);
        return NULL;
    }
    row_mark_open(&log->mark, log->folder);
    return log;
}

bool record_log_clean_tail(RecordLog *log, Error *error) {
    uint64_t size = SEGMENT_HEADER_BYTES + find_segment(log, UINT64_MAX).size;
    log->tail_is_dirty = !disk_truncate(&log->tail, size, error) || !disk_sync(&log->tail, error);
    return !log->tail_is_dirty;
}

/* Space is freed a segment at a time, so one is a small part of what the log may hold, and of the
 * disk. */
static uint64_t segment_limit(const RecordLog *log) {
    uint64_t held = log->storage.keep_bytes ? log->storage.keep_bytes : log->storage.max_log_bytes;
    uint64_t part = u64_min(held / 8, log->disk_bytes / 64);
    return u64_min(u64_max(part, MIN_SEGMENT_BYTES), MAX_SEGMENT_BYTES);
}

void record_log_reserve(RecordLog *log, uint64_t bytes) {
    pthread_mutex_lock(&log->mutex);
    log->reserve_bytes = bytes;
    pthread_mutex_unlock(&log->mutex);
}

static bool check_space(RecordLog *log, Error *error) {
    pthread_mutex_lock(&log->mutex);
    uint64_t reserve = log->reserve_bytes;
    pthread_mutex_unlock(&log->mutex);
    return disk_space(log->folder).free_bytes >= log->frames.size + reserve ||
           error_set(error, ERROR_UNAVAILABLE,
                     "cannot write to %s: No space left on device beyond the %" PRIu64
                     " bytes kept free for a snapshot; free some, or lower storage.keep_bytes",
                     log->folder, reserve);
}

static bool prepare_tail(RecordLog *log, double time_s, Error *error) {
    if (log->tail_is_dirty && !record_log_clean_tail(log, error)) {
        return false;
    }
    Segment tail = find_segment(log, UINT64_MAX);
    /* An empty segment is started again, for its header to hold its first record's time. */
    bool can_grow = !log->must_rotate && tail.size > 0 && tail.size < segment_limit(log) &&
                    tail.header.keeps_raw == (log->storage.keep_bytes > 0);
    return can_grow || start_segment(log, time_s, error);
}

static void note_appended(RecordLog *log, LogRecord *const *records, size_t count) {
    pthread_mutex_lock(&log->mutex);
    log->segments[log->segment_count - 1].size += log->frames.size;
    log->end = (LogCursor){log->end.sequence + count, log->end.position + log->frames.size};
    for (size_t i = 0; i < count; i++) {
        log->rows += records[i]->rows;
        log->last_row_time_s = records[i]->rows ? records[i]->time_s : log->last_row_time_s;
    }
    pthread_mutex_unlock(&log->mutex);
}

bool record_log_append(RecordLog *log, LogRecord *const *records, size_t count, Error *error) {
    if (!prepare_tail(log, records[0]->time_s, error)) {
        return false;
    }
    buffer_truncate(&log->frames, 0);
    for (size_t i = 0; i < count; i++) {
        records[i]->sequence = log->end.sequence + i;
        segment_frame_encode(records[i], log->end.sequence - 1, &log->frames);
    }
    uint64_t offset = SEGMENT_HEADER_BYTES + find_segment(log, UINT64_MAX).size;
    bool durable = check_space(log, error) &&
                   disk_write(&log->tail, offset, buffer_slice(&log->frames), error) &&
                   disk_sync(&log->tail, error);
    if (durable) {
        note_appended(log, records, count);
        row_mark_set(&log->mark, log->rows);
    } else {
        /* Syncing again would succeed without the lost pages, so the frames have to go. */
        Error ignored;
        record_log_clean_tail(log, &ignored);
    }
    if (log->frames.capacity > IDLE_BUFFER_BYTES) {
        buffer_free(&log->frames);
    }
    return durable;
}

static bool report_damage(const DiskFile *file, LogCursor cursor, Error *error) {
    return error_set(error, ERROR_MALFORMED, "%s is damaged: record %" PRIu64 " fails its checksum",
                     file->path, cursor.sequence);
}

static uint64_t file_offset(const Segment *segment, LogCursor cursor) {
    return SEGMENT_HEADER_BYTES + cursor.position - segment->start;
}

static bool read_frame_header(const DiskFile *file, const Segment *segment, LogCursor cursor,
                              FrameHeader *header, Error *error) {
    Buffer bytes = {0};
    bool intact =
        disk_read(file, file_offset(segment, cursor), FRAME_HEADER_BYTES, &bytes, error) &&
        (segment_frame_header_decode(buffer_slice(&bytes), header) ||
         report_damage(file, cursor, error));
    buffer_free(&bytes);
    return intact;
}

/* `bytes` hold the first frame whole, and may end within a later one. */
static bool visit_frames(const DiskFile *file, Slice bytes, LogCursor *cursor, uint64_t last,
                         RecordVisitor visit, void *context, Error *error) {
    FrameHeader header;
    do {
        Slice encoded;
        LogRecord record;
        if (!segment_frame_decode(bytes, cursor->sequence, &header, &encoded)) {
            return report_damage(file, *cursor, error);
        }
        if (!record_decode(encoded, &record, error)) {
            return error_prefix(error, "%s is damaged", file->path);
        }
        *cursor = (LogCursor){cursor->sequence + 1, cursor->position + header.size};
        visit(context, &record);
        record_free(&record);
        bytes = (Slice){bytes.data + header.size, bytes.size - header.size};
    } while (cursor->sequence <= last && segment_frame_header_decode(bytes, &header) &&
             header.size <= bytes.size);
    return true;
}

/* Walks the frame headers, so that the log needs no index in memory. */
static bool seek(RecordLog *log, LogCursor *cursor, uint64_t sequence, Error *error) {
    Segment segment = find_segment(log, sequence);
    if (cursor->sequence < segment.header.first_sequence || cursor->sequence > sequence) {
        *cursor = (LogCursor){segment.header.first_sequence, segment.start};
    }
    DiskFile file = {0};
    FrameHeader header;
    bool found = open_segment(log, &segment, false, &file, error);
    while (found && cursor->sequence < sequence &&
           (found = read_frame_header(&file, &segment, *cursor, &header, error))) {
        *cursor = (LogCursor){cursor->sequence + 1, cursor->position + header.size};
    }
    disk_close(&file);
    return found;
}

bool record_log_read(RecordLog *log, LogCursor *cursor, uint64_t last, size_t max_bytes,
                     RecordVisitor visit, void *context, Error *error) {
    Segment segment = find_segment(log, cursor->sequence);
    if (cursor->sequence < segment.header.first_sequence) {
        return error_set(error, ERROR_NOT_FOUND, "record %" PRIu64 " has left the log in %s",
                         cursor->sequence, log->folder);
    }
    if (cursor->sequence > last) {
        return true;
    }
    if (cursor->position == log_cursor_at(0).position) {
        LogCursor found = {0};
        if (!seek(log, &found, cursor->sequence, error)) {
            return false;
        }
        *cursor = found;
    }
    uint64_t available = segment.start + segment.size - cursor->position;
    if (available == 0) {
        return true;
    }
    DiskFile file = {0};
    Buffer bytes = {0};
    FrameHeader first;
    bool read = open_segment(log, &segment, false, &file, error) &&
                read_frame_header(&file, &segment, *cursor, &first, error) &&
                disk_read(&file, file_offset(&segment, *cursor),
                          size_min(size_max(first.size, max_bytes), available), &bytes, error) &&
                visit_frames(&file, buffer_slice(&bytes), cursor, last, visit, context, error);
    buffer_free(&bytes);
    disk_close(&file);
    return read;
}

/* Takes the oldest segment off the list, if it may go. */
static bool retire_oldest(RecordLog *log, uint64_t erased, Segment *oldest) {
    pthread_mutex_lock(&log->mutex);
    *oldest = log->segments[0];
    uint64_t next = log->segment_count > 1 ? log->segments[1].header.first_sequence : UINT64_MAX;
    bool is_surplus = !oldest->header.keeps_raw ||
                      log->uncovered.position - oldest->start > log->storage.keep_bytes;
    bool may_go =
        next <= log->uncovered.sequence && (next - 1 <= erased || (is_surplus && !log->holds));
    if (may_go) {
        memmove(log->segments, log->segments + 1, --log->segment_count * sizeof *oldest);
    }
    pthread_mutex_unlock(&log->mutex);
    return may_go;
}

bool record_log_trim(RecordLog *log, uint64_t covered, uint64_t erased, Error *error) {
    RecordLogStats stats = record_log_stats(log);
    LogCursor cursor = covered + 1 == stats.end.sequence ? stats.end : stats.uncovered;
    if (cursor.sequence != covered + 1 && !seek(log, &cursor, covered + 1, error)) {
        return false;
    }
    pthread_mutex_lock(&log->mutex);
    log->uncovered = cursor;
    pthread_mutex_unlock(&log->mutex);

    bool removed = true;
    for (Segment oldest; removed && retire_oldest(log, erased, &oldest);) {
        char *path = record_log_path(log, oldest.header.first_sequence);
        removed = file_remove_tree(path, error);
        free(path);
    }
    return removed;
}

bool record_log_cut(RecordLog *log, Error *error) {
    return (!log->tail_is_dirty || record_log_clean_tail(log, error)) &&
           start_segment(log, 0, error);
}

bool record_log_shrink(RecordLog *log, uint64_t erased, Error *error) {
    uint64_t covered = log->uncovered.sequence - 1;
    bool is_tail_surplus = covered + 1 == log->end.sequence &&
                           find_segment(log, UINT64_MAX).size > log->storage.keep_bytes;
    /* Only a closed segment can go, and closing one needs a little of the space. */
    return record_log_trim(log, covered, erased, error) &&
           (!is_tail_surplus ||
            (start_segment(log, 0, error) && record_log_trim(log, covered, erased, error)));
}

void record_log_hold(RecordLog *log, bool held) {
    pthread_mutex_lock(&log->mutex);
    log->holds = held ? log->holds + 1 : log->holds - 1;
    pthread_mutex_unlock(&log->mutex);
}

RecordLogStats record_log_stats(RecordLog *log) {
    pthread_mutex_lock(&log->mutex);
    RecordLogStats stats = {
        .end = log->end,
        .uncovered = log->uncovered,
        .kept = log->end,
        .bytes =
            log->end.position - log->segments[0].start + log->segment_count * SEGMENT_HEADER_BYTES,
        .rows = log->rows,
        .kept_since_s = NAN,
        .last_row_time_s = log->last_row_time_s,
        .torn_bytes = log->torn_bytes,
        .missing_rows = log->missing_rows,
    };
    for (size_t i = log->segment_count; i-- > 0 && log->segments[i].header.keeps_raw;) {
        const Segment *segment = &log->segments[i];
        stats.kept = (LogCursor){segment->header.first_sequence, segment->start};
        stats.kept_rows = log->rows - segment->header.rows_before;
        stats.kept_since_s = segment->size ? segment->header.time_s : stats.kept_since_s;
    }
    pthread_mutex_unlock(&log->mutex);
    return stats;
}
