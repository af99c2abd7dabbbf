/* Keeps the rows that the fleet has of this agent but its state has lost, as after a backup was
 * restored or the log was cut short.
 *
 * From its start, an agent keeps the sums that it started with, and hands out no newer summary to a
 * peer before it has seen what that peer holds. If that is a fuller summary of itself, it fetches
 * it, takes away those sums, and publishes the rest as one more origin, like an earlier life. Only
 * then does a new generation replace the fuller summary. */
#pragma once

#include "daemon/learner/exact/summary_set.h"
#include "daemon/learner/state.h"

/* Starts as {0}. */
typedef struct {
    bool is_watching; /* no peer has yet been given rows that came after the start */
    Origin start;     /* its own version then */
    uint64_t start_sequence;
    Summary *start_sums; /* once the records through that one are learned */
    uint64_t noticed_ms; /* when a fuller version was first named, or 0 */
    Blob *fuller;
} Salvage;

void salvage_free(Salvage *salvage);
void salvage_advance(Learner *learner);
/* Whether a fuller version has been named, and is not dealt with yet. */
bool salvage_is_pending(const Learner *learner);
/* False while later records must wait for the sums of the start. */
bool salvage_allows_record(const Learner *learner);

/* These take a version of the agent's own origin. */

bool salvage_wants(const Learner *learner, const Origin *version);
void salvage_take(Learner *learner, Slice summary);
/* Whether a peer may be sent it now. If so, it counts as sent. */
bool salvage_lets_send(Learner *learner, const Origin *version, bool knows_peer);
