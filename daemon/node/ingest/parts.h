/* The rows of a request or a message, in parts that each take little memory. One can hold millions
 * of rows, and lags and intervals make many bytes of each. Most are one part: their whole text. */
#pragma once

#include "daemon/node/ingest/ingest.h"
#include "proto/rows/splitter.h"

typedef struct {
    Node *node;
    HttpRequest *request;
    const Piece *whole;
    const ModelSpec *spec;
    const PredictOptions *predict; /* NULL if no predictions are asked for */
    /* Called once, on the loop and perhaps at once. After a failure, nothing is to be read. */
    void (*on_ready)(void *context, const Error *failure);
    void *context;

    /* The rest starts as zeros. */
    bool is_cut;
    size_t max_records;
    size_t line_bytes; /* the most that one prediction takes */
    uint64_t records;
    uint64_t echo_bytes;
    Error failure;
    Splitter *splitter;
    size_t pushed_bytes;
    size_t count; /* given so far */
} Parts;

/* The most records of one part. `predict` may be NULL. */
size_t parts_max_records(const ModelSpec *spec, const PredictOptions *predict);

/* Sets `is_cut`, and `records` to the most that an uncut whole holds. Needs no node or request. */
void parts_plan(Parts *parts);
/* Also checks the request against the limits, and sets memory aside for its answer. */
void parts_prepare(Parts *parts);
/* On any one thread. The piece is valid until the next call. */
SplitResult parts_next(Parts *parts, Piece *piece, Error *error);
void parts_free(Parts *parts);
