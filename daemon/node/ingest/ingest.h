/* The one path of rows from every way in: read on the pool, logged, made durable, answered.
 * Everything here runs on the loop's thread. */
#pragma once

#include "daemon/agent/intake.h"
#include "daemon/node/host.h"

/* Predictions of every model for the rows of every submission. */
typedef struct {
    Output format;
    /* Runs on the loop, once the rows are durable. */
    void (*publish)(void *context, const char *model, Slice lines);
    void *context;
} IngestOutput;

/* Valid during the callback. */
typedef struct {
    /* NULL when the rows are durable; otherwise none of them was taken. ERROR_UNAVAILABLE means
     * that the same submission may succeed later. */
    const Error *failure;
    const RowCounts *counts; /* empty for a repeated key */
    Slice answer;            /* the counts as JSON; for a repeated key, the first one's */
    Slice predictions;       /* a line of JSON for each usable row that has no target */
} IngestResult;

/* All that it points to is borrowed until `done`, and read by other threads meanwhile. */
typedef struct {
    const Piece *pieces; /* commit together, so a sender of small messages batches them here */
    size_t piece_count;
    const char *model; /* that the counts and predictions are of; NULL for the default */
    Slice stream;      /* names the memory of lags and joins that the rows continue */
    Slice key;         /* Idempotency-Key, or empty */
    bool ends_stream;
    Release release;   /* a verdict for the guard, which follows the rows */
    bool allow_absent; /* as in ReadOptions */
    /* A piece that is unusable, or all malformed, is counted as rejected instead of failing. */
    bool is_lenient;
    bool is_partial; /* of a longer text, so it does not fail for being all malformed */
    /* For a part of a request: the hash of its whole body, and whether parts were taken before it.
     * Then it is taken even into a full log, and while the agent stops. */
    uint64_t whole_hash;
    bool follows_part;
    bool waits_for_room; /* in a full log, instead of failing */
    bool predicts;
    PredictOptions predict;
    /* Called exactly once, never inside ingest_submit(). It may submit again. */
    void (*done)(void *context, const IngestResult *result);
    /* Optional: the rows are on their way to the disk, and `pieces` is free again. The next
     * submission with this context may then be made. It is read meanwhile, commits after this one,
     * and fails if this one does. */
    void (*on_writing)(void *context);
    void *context;
} Submission;

Ingest *ingest_new(Node *node);
/* Every submission must have ended: ingest_close(), then loop_finish_work(). Takes NULL too. */
void ingest_free(Ingest *ingest);

/* Submissions that overlap may commit in any order, unless they share a key, or a stream that has a
 * memory. For order and backpressure, keep one in flight and gather the next meanwhile. */
void ingest_submit(Ingest *ingest, const Submission *submission);
/* Borrows `output` until every submission has ended. */
void ingest_set_output(Ingest *ingest, const IngestOutput *output);
const Agent *ingest_agent(const Ingest *ingest);
/* Of the model that makes the most numbers of a row, by which long texts are cut into parts. Valid
 * until the loop's next turn. */
const FeatureMap *ingest_widest_map(const Ingest *ingest);
const ModelSpec *ingest_spec(const Ingest *ingest);
/* A sentence if the clock has lately jumped; else empty. */
const char *ingest_clock_warning(const Ingest *ingest);

/* Starts what has waited, if it now may. */
void ingest_poll(Ingest *ingest);
/* Refuses for good. A callback that submits again at once would then never rest. */
void ingest_close(Ingest *ingest);
bool ingest_is_closed(const Ingest *ingest);
