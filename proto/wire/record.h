/* One record of an agent's log: the text of a request, with all that must commit together with it.
 * It holds no model's rows, since each model reads the text for itself. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/health/health.h"

#include <stdint.h>

/* What formats 1 and 2 hold beside the text, which they may lack: it as their one model read it. */
typedef struct {
    RowBlock rows;
    RowBlock unlabelled;
    Slice history;  /* format 1: the stream's memory of lags and joins after these rows */
    Slice memories; /* format 2: an encoded RecentMap of the memories that they changed */
} StoredRows;

/* The slices borrow from whoever made or decoded the record. */
typedef struct {
    uint64_t sequence; /* grows by one with each record */
    double time_s;     /* of arrival, since 1970 */
    Release release;
    Slice key; /* Idempotency-Key, or empty */
    uint64_t body_hash;
    Slice answer;       /* the body that a repeat of the key gets */
    Slice stream;       /* the name of the stream that the rows continue */
    Slice text;         /* as it came, with how to read it: see kept_text.h */
    bool ends_stream;   /* `feed --end` */
    bool allow_absent;  /* as in ReadOptions */
    bool asks;          /* its rows need no target's column, since they may be questions */
    uint32_t rows;      /* that it gave when it came, to the model that got the most */
    StoredRows *stored; /* owned; NULL in the present format */
} LogRecord;

void record_encode(const LogRecord *record, Buffer *out);
/* The slices borrow from `bytes`; free the rest with record_free(). */
bool record_decode(Slice bytes, LogRecord *record, Error *error);
void record_free(LogRecord *record);
/* About what it takes in the log. */
size_t record_bytes(const LogRecord *record);

void release_encode(const Release *release, Buffer *out);
Release release_decode(WireReader *reader);
