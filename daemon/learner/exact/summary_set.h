/* The summaries that an agent holds under `exact`: the newest version of each origin. They stay
 * encoded, as they are sent and stored. */
#pragma once

#include "daemon/learner/origins.h"

/* Never changes, so jobs read it while the agent's thread moves on. Only that thread counts its
 * references. */
typedef struct {
    size_t references;
    size_t size;
    char bytes[];
} Blob;

/* NULL for no bytes, which is the summary of no rows. The other three take NULL too. */
Blob *blob_new(Slice bytes);
Blob *blob_retain(Blob *blob);
void blob_release(Blob *blob);
Slice blob_slice(const Blob *blob);

typedef struct {
    Blob *summary;
    uint64_t changed_ms;
} HeldSummary;

/* Starts as {0}. */
typedef struct {
    Origins origins;
    HeldSummary *items; /* in the order of `origins`, which is the order of the sum */
} SummarySet;

/* Whether that version is newer than the one held. */
bool summary_set_lack(const SummarySet *summaries, const Origin *origin);
/* Takes the reference to `summary`, and sets the checksum from it. */
void summary_set_put(SummarySet *summaries, const Origin *origin, Blob *summary, uint64_t now_ms);
void summary_set_remove(SummarySet *summaries, const Origin *origin);
/* Shares the summaries. */
SummarySet summary_set_copy(const SummarySet *summaries);
void summary_set_free(SummarySet *summaries);
