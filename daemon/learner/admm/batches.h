/* Which of an agent's rows take part in the fleet's fit. All that others can see follows from the
 * shared sums alone, and those change only by a whole batch.
 *
 * While rows keep coming, a batch stays in reserve, so that the last rows of a replay are never too
 * few to leave. A lull, a wait or the end of the stream releases it. No sums are shared before a
 * snapshot has them, so a restart cannot cut the stream a second time close by. For the same
 * reason a new version of the model first shares just the records that the old one had, and that
 * one shares no more meanwhile. */
#pragma once

#include "daemon/learner/state.h"
#include "proto/fit/admm/moments.h"

/* The own sums at the end of some record. It never changes, and its references are counted. */
typedef struct {
    size_t references;
    Summary *sums;
    uint64_t rows;     /* in the sums */
    uint64_t log_rows; /* those, and the withheld */
    uint64_t sequence;
    uint64_t secret; /* only this agent knows it; 0 where every row is shared at once */
    double *anchor;  /* for classes: where the sums were taken. NULL if that is not known */
} Capture;

/* The furthest record whose rows any version of the model has shared. */
typedef struct {
    uint64_t sequence; /* 0 for none */
    uint64_t log_rows;
    /* Of that version's batches. Two versions have no more in common than the smaller model. */
    uint64_t size;
} Cut;

/* Each capture may be NULL. */
typedef struct {
    uint64_t size; /* in rows */
    Capture *latest;
    Capture *reserve;
    Capture *released; /* and shared once the ticket is durable */
    uint64_t ticket;
    Capture *shared;
    Cut cut;
    Capture *at_cut;       /* of a new version, until it is released */
    bool is_borrowed;      /* `shared` is still the old version's */
    InputMoments *moments; /* of the shared rows, blurred, and renewed less often */

    uint64_t rows_seen;
    uint64_t row_ms;    /* when the last row came */
    uint64_t stream_ms; /* and the first since the last lull or release */
    uint64_t captured_ms;
    uint64_t capture_at_ms;
    Allowance writes; /* bytes, for the snapshots that batches take */
} Batches;

/* These two take NULL too. */
Capture *capture_retain(Capture *capture);
void capture_release(Capture *capture);

void batches_init(Batches *batches, const Learner *learner);
void batches_free(Batches *batches);
/* Of a new version: when it begins, and again when it takes over. `is_alike` if the sums of both
 * could be subtracted. */
void batches_follow(Learner *learner, const Learner *old, bool is_alike);
bool batches_want_record(const Learner *learner);
/* Learns what is queued. */
void batches_learn(Learner *learner);
/* Returns whether `shared` is new. */
bool batches_advance(Learner *learner);
/* Other sums of the shared rows. Takes both. */
void batches_revise(Batches *batches, Summary *sums, double *anchor);
/* Asks for a snapshot, unless batches have taken too many. */
void batches_save(Learner *learner);
/* The rows in its sums, and its withheld ones until the guard frees them. */
uint64_t batches_counted_rows(const Learner *learner, const Capture *capture);
/* The rows of `capture` that the shared sums lack. */
uint64_t batches_home_rows(const Batches *batches, const Capture *capture);
/* Whether those are a batch. Takes NULL too. */
bool batches_is_full(const Batches *batches, const Capture *capture);
/* See learner_stake(). */
uint64_t batches_stake(const Learner *learner);
/* Whether a full batch may wait, since rows keep coming or snapshots are dear. */
bool batches_may_wait(const Learner *learner);
/* Nobody else is there to hide rows from. */
bool batches_are_alone(const Learner *learner);

void batches_encode(const Learner *learner, Buffer *out);
/* After the own sums. With no reader, all of those count as shared. */
void batches_decode(Learner *learner, WireReader *reader);
