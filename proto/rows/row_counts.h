/* What became of the records that were read. Each is accepted, skipped, rejected or held. */
#pragma once

#include "proto/base/json.h"

typedef enum {
    REASON_MISSING,      /* skipped: an empty cell or a sentinel */
    REASON_ABSENT,       /* skipped: the record has no such key */
    REASON_UNSEEN,       /* a category that is not in `levels` */
    REASON_STALE,        /* skipped: no reading recent enough to join */
    REASON_LATE,         /* skipped: it waited at a broker, and carries no time */
    REASON_HISTORY,      /* skipped: a lag or a forecast reaches past the start or a gap */
    REASON_REPEATED,     /* skipped: it has been taken before */
    REASON_MALFORMED,    /* rejected */
    REASON_OUT_OF_RANGE, /* rejected */
    REASON_FILLED,       /* used, with `fill` or a held reading */
    REASON_GAP,      /* of the time: it is not one step after the last, so the lags start afresh */
    REASON_BACKWARD, /* likewise, and it is no later than the last */
    REASON_FAR,      /* used, but more than ROW_COUNTS_FAR_SCALES from the centre */
    REASON_MIXED,    /* used, but joined from other tags or another topic than the one before */
    REASON_COUNT
} Reason;

enum { ROW_COUNTS_MAX_ERRORS = 10, ROW_COUNTS_MESSAGE_SIZE = 256, ROW_COUNTS_FAR_SCALES = 6 };

extern const char *const REASON_NAMES[REASON_COUNT];

typedef struct {
    uint64_t line;
    char message[ROW_COUNTS_MESSAGE_SIZE];
} RowError;

typedef struct {
    char *name;
    uint64_t counts[REASON_COUNT];
} ColumnCounts;

/* Starts as {0}. */
typedef struct {
    uint64_t accepted;
    uint64_t skipped;
    uint64_t rejected;
    uint64_t held;                          /* they wait for a join, or for the next version */
    uint64_t new_class;                     /* of the held: rows of a class that the model lacks */
    uint64_t left_out;                      /* of the skipped: rows in ReadOptions' spans of time */
    RowError errors[ROW_COUNTS_MAX_ERRORS]; /* the first ones */
    size_t error_count;
    ColumnCounts *columns; /* those with any count */
    size_t column_count;
} RowCounts;

/* The column's counts, added if it has none yet. Valid until another is added. */
ColumnCounts *row_counts_column(RowCounts *counts, const char *name);
void row_counts_add(RowCounts *counts, const RowCounts *more);
/* Leaves it as {0}. */
void row_counts_free(RowCounts *counts);

/* {accepted, skipped, rejected, errors: [{line, message}], columns: {NAME: {REASON: count}}}, with
 * `held`, `new_class` and `left_out` when they are not 0. */
cJSON *row_counts_to_json(const RowCounts *counts);
void row_counts_add_json(RowCounts *counts, const cJSON *json);

/* Appends one line with no line end: "3 skipped, 1 rejected (CO: 3 missing; T: 1 malformed)". */
void row_counts_describe(const RowCounts *counts, Buffer *out);
/* For free(): a sentence with the causes, if over a tenth of the rows could not be used; else NULL.
 * `excused` of the skipped ones were not meant to be. */
char *row_counts_explain_losses(const RowCounts *counts, uint64_t excused);
/* An array of sentences, one for each column that is far outside its scaling, mixed or late in over
 * a tenth of the accepted rows, or filled in all of them. */
cJSON *row_counts_warnings(const RowCounts *counts);
/* False, with ERROR_MALFORMED and the first error, when there were records and all were rejected.
 */
bool row_counts_check(const RowCounts *counts, Error *error);
/* False, with ERROR_MALFORMED, when every row was skipped for a key that none of them has. */
bool row_counts_check_columns(const RowCounts *counts, Error *error);
