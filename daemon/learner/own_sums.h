/* The sums of an agent's own rows, for the learners that work from sums. Records wait in a queue,
 * and jobs score them and add them to the accumulator. */
#pragma once

#include "daemon/learner/learner.h"
#include "proto/fit/accumulator.h"
#include "proto/health/guard.h"
#include "proto/model/recent/tracks.h"

typedef struct {
    ParsedRecord *records;
    size_t count;
    size_t capacity;
    size_t rows;
} RecordQueue;

typedef struct {
    RecordQueue queue;
    Accumulator *accumulator; /* a job's while is_learning */
    KeptRows *kept;           /* likewise; NULL unless learning.personal is set */
    Guard *guard;             /* likewise, for learning.guard */
    Tracks *tracks;           /* of all its rows, the withheld too */
    bool is_learning;
    uint64_t rows_withheld; /* counted as learned, but not in the accumulator */
    /* The last job freed withheld rows, or found the sums stale. So they change though
     * the count of rows may not. The agent then has a new generation. */
    bool is_revised;
} OwnSums;

/* What a learner wants of the next job. */
typedef struct {
    bool captures;          /* a summary of the rows so far is made on the way... */
    size_t capture_after;   /* ...after this many of the queued records */
    const Estimate *checks; /* NULL, or a model at which the sums may have gone stale */
    /* Called once the rows count as learned. It takes `captured`, which is NULL if none was due. */
    void (*on_learned)(Learner *learner, Summary *captured);
} LearnPlan;

Guard *own_sums_new_guard(const Learner *learner);
OwnSums *own_sums_new(const Learner *learner);
/* Takes NULL too. */
void own_sums_free(OwnSums *sums);
/* Starts on all queued records, unless there is nothing to do. No job may be under way. */
void own_sums_learn(Learner *learner, LearnPlan plan);

/* These fit the table of a method. */

bool own_sums_want_record(const Learner *learner);
void own_sums_take_record(Learner *learner, ParsedRecord *record);
bool own_sums_can_encode(const Learner *learner);
void own_sums_encode(const Learner *learner, Buffer *out);
void own_sums_decode(Learner *learner, WireReader *reader);
