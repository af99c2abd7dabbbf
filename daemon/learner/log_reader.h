/* Reads the log's text under one model, a batch at a time, on any one thread. */
#pragma once

#include "daemon/core/log_source.h"
#include "daemon/learner/parse.h"
#include "daemon/learner/rulings.h"

/* All that it points to is borrowed. */
typedef struct {
    const LogSource *log;
    const FeatureMap *map;
    const FeatureMap *old_map; /* of the version before, or NULL */
    bool is_guarded;
    bool takes_stored_rows; /* its model is the one that an earlier release stored rows of */
    const Rulings *rulings;
    ReadMemory *memory; /* as of the cursor, and moved on with it */
    LogCursor cursor;

    RowCounts counts;     /* of all that it has read; the owner frees them */
    uint64_t rows_before; /* that the same text gave when it came */
    Error unreadable;     /* of the first record that only the version before can read */
} LogReader;

/* One record, which comes next. The result is for parse_free(). */
Parse log_reader_parse(LogReader *reader, const LogRecord *record);
/* Gives `take` each parse, of which it may move the contents out, with the record's size. */
bool log_reader_next_batch(LogReader *reader, uint64_t last,
                           void (*take)(void *context, Parse *parse, size_t bytes), void *context,
                           Error *error);
/* The counts with `rows_before`, for the caller to delete. */
cJSON *log_reader_describe(const LogReader *reader);
/* False, with the reason, if the text gave rows when it came, and the model can use none of it or
 * cannot read some. A misspelt column would otherwise trade all that was learned for nothing. */
bool log_reader_check_yield(const LogReader *reader, Error *error);
