/* The host's log, as an agent reads it back. */
#pragma once

#include "proto/wire/record.h"

/* The place of a record, or of the next one to come. */
typedef struct {
    uint64_t sequence;
    uint64_t position; /* the log's own; it holds only while that is open */
} LogCursor;

static inline LogCursor log_cursor_at(uint64_t sequence) {
    return (LogCursor){sequence, UINT64_MAX};
}

/* The record lasts only for the call. */
typedef void (*RecordVisitor)(void *context, const LogRecord *record);

typedef struct {
    void *context;
    /* On any thread: visits durable records from `cursor` on, none after `last`, and moves it past
     * each. Stops after about `max_bytes`, and visits at least one if there is one. */
    bool (*read)(void *context, LogCursor *cursor, uint64_t last, size_t max_bytes,
                 RecordVisitor visit, void *visitor, Error *error);
    /* Returns the oldest record that is kept. None goes until each hold is released. */
    uint64_t (*hold)(void *context);
    void (*release)(void *context);
    /* While nothing is being written: lets the records so far be erased apart from later ones. */
    void (*cut)(void *context);
    uint64_t save_bytes; /* of learned records, after which a snapshot is to let them go */
} LogSource;
