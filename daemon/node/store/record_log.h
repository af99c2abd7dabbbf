/* An agent's log of records, as numbered segment files in one folder.
 *
 * Every call but record_log_stats() and record_log_hold() blocks. One thread at a time may
 * append, and one may trim, while any number read. */
#pragma once

#include "daemon/core/log_source.h"
#include "proto/fleet/fleet.h"

typedef struct RecordLog RecordLog;

typedef struct {
    const char *folder;
    StorageConfig storage;
    uint64_t covered;    /* a snapshot holds what the records through this one taught */
    uint64_t committed;  /* the records through this one are known to have been durable */
    RecordVisitor visit; /* gets each record after `covered` */
    void *context;
} RecordLogOptions;

RecordLog *record_log_create(const RecordLogOptions *options, Error *error);
/* Checks every record that is not covered, and cuts a torn tail. Damage is an error that names the
 * file, and then nothing has been changed. */
RecordLog *record_log_open(const RecordLogOptions *options, Error *error);
void record_log_close(RecordLog *log);

/* Numbers the records, and makes all of them durable with one sync, or none. */
bool record_log_append(RecordLog *log, LogRecord *const *records, size_t count, Error *error);
/* As LogSource's. */
bool record_log_read(RecordLog *log, LogCursor *cursor, uint64_t last, size_t max_bytes,
                     RecordVisitor visit, void *context, Error *error);
/* In place of an append: starts a segment, so that the records before it can go. */
bool record_log_cut(RecordLog *log, Error *error);
/* Notes that a durable snapshot covers the records through `covered`, and removes the covered
 * segments beyond storage.keep_bytes, and those of the records through `erased`. */
bool record_log_trim(RecordLog *log, uint64_t covered, uint64_t erased, Error *error);
/* Applies a lowered storage.keep_bytes. Call it before any other thread uses the log. */
bool record_log_shrink(RecordLog *log, uint64_t erased, Error *error);
/* From now on, an append fails rather than leave less than this free on the disk. */
void record_log_reserve(RecordLog *log, uint64_t bytes);
/* Until each hold is released, trimming removes nothing that a reader may want. */
void record_log_hold(RecordLog *log, bool held);

typedef struct {
    LogCursor end;
    LogCursor uncovered; /* the first record that no snapshot covers */
    LogCursor kept;      /* from here on, records are kept for a new learner */
    uint64_t bytes;      /* of all segments */
    uint64_t rows;       /* ever appended */
    uint64_t kept_rows;
    double kept_since_s;    /* NaN when nothing is kept */
    double last_row_time_s; /* NaN when there is none */
    uint64_t torn_bytes;    /* cut off when the log was opened */
    uint64_t missing_rows;  /* that it had acknowledged, and lacked when it was opened */
} RecordLogStats;

RecordLogStats record_log_stats(RecordLog *log);
