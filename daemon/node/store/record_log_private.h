/* What the running log and its recovery share. */
#pragma once

#include "daemon/node/store/record_log.h"
#include "daemon/node/store/row_mark.h"
#include "daemon/node/store/segment.h"

#include <pthread.h>

#define SEGMENT_PREFIX "log-"

typedef struct {
    SegmentHeader header;
    uint64_t start; /* the position of its first frame */
    uint64_t size;  /* of its durable frames */
} Segment;

struct RecordLog {
    char *folder;
    StorageConfig storage;
    uint64_t disk_bytes;
    uint64_t torn_bytes;
    uint64_t missing_rows;

    /* The appender's own. */
    DiskFile tail;
    DiskFile mark;
    bool tail_is_dirty; /* bytes that are not durable may follow its last frame */
    bool must_rotate;
    Buffer frames;

    pthread_mutex_t mutex; /* guards the rest, and is never held across I/O */
    Segment *segments;     /* oldest first; there is always one */
    size_t segment_count;
    size_t segment_capacity;
    LogCursor end;
    LogCursor uncovered;
    uint64_t rows;
    double last_row_time_s;
    uint64_t reserve_bytes;
    size_t holds;
};

RecordLog *record_log_new(const RecordLogOptions *options);
char *record_log_path(const RecordLog *log, uint64_t first_sequence);
void record_log_add_segment(RecordLog *log, Segment segment);
/* Cuts the newest segment back to its durable frames, and syncs it. */
bool record_log_clean_tail(RecordLog *log, Error *error);
