/* Notices when rows keep coming and none, or too few, of them can be learned, and says why. */
#pragma once

#include "proto/features/spec.h"
#include "proto/rows/row_counts.h"

/* Starts as {0}. */
typedef struct {
    RowCounts unused;    /* since a row was last accepted */
    RowCounts recent[2]; /* of the last thousand rows or more, and of those since */
    bool has_accepted;
    char last_error[ROW_COUNTS_MESSAGE_SIZE];
} Stall;

void stall_add(Stall *stall, const RowCounts *counts);
/* A whole request that could not be read. */
void stall_add_refusal(Stall *stall, const Error *cause);
/* A new version has learned rows that the old one could not. */
void stall_end(Stall *stall);
void stall_free(Stall *stall);

typedef struct {
    uint64_t rows;      /* 0 while there is nothing to report */
    const char *reason; /* the commonest: one of REASON_NAMES */
    const char *column; /* that it applies to, or "" */
} StallCause;

/* `memories` is how many streams or series the agent remembers. Borrows from `stall`. */
StallCause stall_cause(const Stall *stall, const ModelSpec *spec, size_t memories);
/* Adds a sentence if there is a cause. */
void stall_warn(const Stall *stall, const ModelSpec *spec, size_t memories, cJSON *warnings);

/* Ends a warning of stall_warn(), before words that may quote a cell. */
#define STALL_LAST_ERROR "; the last error: "
