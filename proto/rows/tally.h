/* What became of the records that were read. Each is accepted, skipped, rejected or held. */
#pragma once

#include "proto/base/json.h"

typedef enum {
    REASON_MISSING,      /* skipped: an empty cell or a sentinel */
    REASON_ABSENT,       /* skipped: the record has no such key */
    REASON_UNSEEN,       /* a category that is not in `levels` */
    REASON_STALE,        /* skipped: no reading recent enough to join */
    REASON_HISTORY,      /* skipped: a lag or a forecast reaches past the start or a gap */
    REASON_MALFORMED,    /* rejected */
    REASON_OUT_OF_RANGE, /* rejected */
    REASON_FILLED,       /* used, with `fill` */
    REASON_FAR,          /* used, but more than TALLY_FAR_SCALES from the centre */
    REASON_COUNT
} Reason;

enum { TALLY_MAX_ERRORS = 10, TALLY_MESSAGE_SIZE = 256, TALLY_FAR_SCALES = 6 };

extern const char *const REASON_NAMES[REASON_COUNT];

typedef struct {
    uint64_t line;
    char message[TALLY_MESSAGE_SIZE];
} RowError;

typedef struct {
    char *name;
    uint64_t counts[REASON_COUNT];
} ColumnTally;

/* Starts as {0}. */
typedef struct {
    uint64_t accepted;
    uint64_t skipped;
    uint64_t rejected;
    uint64_t held;                     /* readings that wait to be joined into a row */
    uint64_t left_out;                 /* of the skipped: rows in ReadOptions' spans of time */
    RowError errors[TALLY_MAX_ERRORS]; /* the first ones */
    size_t error_count;
    ColumnTally *columns; /* those with any count */
    size_t column_count;
} Tally;

/* The column's counts, added if it has none yet. Valid until another is added. */
ColumnTally *tally_column(Tally *tally, const char *name);
void tally_add(Tally *tally, const Tally *more);
/* Leaves it as {0}. */
void tally_free(Tally *tally);

/* {accepted, skipped, rejected, errors: [{line, message}], columns: {NAME: {REASON: count}}}, with
 * `held` and `left_out` when they are not 0. */
cJSON *tally_to_json(const Tally *tally);
void tally_add_json(Tally *tally, const cJSON *json);

/* Appends one line with no line end: "3 skipped, 1 rejected (CO: 3 missing; T: 1 malformed)". */
void tally_describe(const Tally *tally, Buffer *out);
/* An array of sentences, one for each input that is far outside its scaling in over a tenth of the
 * accepted rows. */
cJSON *tally_warnings(const Tally *tally);
/* False, with ERROR_MALFORMED and the first error, when there were records and all were rejected.
 */
bool tally_check(const Tally *tally, Error *error);
/* False, with ERROR_MALFORMED, when every row was skipped for a key that none of them has. */
bool tally_check_columns(const Tally *tally, Error *error);
