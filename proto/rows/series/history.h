/* The memories that one sender's rows may continue. Rows of a series continue the memory of that
 * name, however they arrive. Other rows continue the memory named after their stream. */
#pragma once

#include "proto/features/spec.h"
#include "proto/rows/series/seen.h"

/* {0} is a stream's start, with no limit on its series. */
typedef struct {
    Slice stream;           /* borrowed */
    const RecentMap *known; /* borrowed: from before, and left as it is; may be NULL */
    RecentMap changed;      /* by the reads so far */
    Buffer forerunner;      /* another stream's memory, for this one to take over if it fits */
    const SeenRows *seen;   /* borrowed: the rows taken before, in any stream; may be NULL */
    SeenRows taken;         /* by the reads so far */
} RowHistory;

/* For more rows of a stream. Under a model with series it borrows `known`, which must then not
 * change meanwhile; otherwise it copies what it needs. */
RowHistory row_history_resume(const ModelSpec *spec, const RecentMap *known, Slice stream);
/* Ends the borrowing of `known`, by copying it. */
void row_history_detach(RowHistory *history);
/* Empty for a name that is new, or has been idle for too long. */
Slice row_history_find(const RowHistory *history, Slice name, uint64_t now_s);
void row_history_free(RowHistory *history);
