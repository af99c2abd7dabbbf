/* Brings an agent's rows to a consensus learner as features. Mapping is most of the work and
 * depends on no estimate, so it runs ahead in jobs, two at a time; the learner then takes batches
 * in order on the agent's own thread, between mixes. */
#pragma once

#include "daemon/learner/state.h"
#include "proto/fit/consensus.h"

typedef struct Chunk Chunk;

/* Where a record ends, counted in the agent's rows. */
typedef struct {
    uint64_t sequence;
    uint64_t row;
    bool ends_stream;
} Mark;

/* Starts as {0}. */
typedef struct {
    RowBlock waiting; /* delivered, and from `waiting_first` on not yet in a chunk */
    size_t waiting_first;
    uint64_t delivered_rows;
    uint64_t covered_rows; /* at the end of learner->last_learned */
    Mark *marks;           /* of the records after that one; no two share a row */
    size_t mark_count;
    size_t mark_capacity;
    Chunk *first;
    Chunk *last;
    size_t chunked_rows; /* not yet consumed */
    size_t job_count;
    Buffer gathered; /* a batch that spans chunks */
} Pipeline;

void pipeline_free(Pipeline *pipeline);
bool pipeline_wants_record(const Pipeline *pipeline);
void pipeline_take_record(Pipeline *pipeline, Learner *learner, ParsedRecord *record);
/* Starts the jobs that there is room for. */
void pipeline_advance(Pipeline *pipeline, Learner *learner);

/* The mapped rows that lie next in one piece; none while their job runs. */
Batch pipeline_peek(const Pipeline *pipeline, const Learner *learner);
/* The next `rows` rows, or fewer where the stream ended. False until they are mapped. The batch is
 * valid until the pipeline changes. */
bool pipeline_peek_batch(Pipeline *pipeline, const Learner *learner, size_t rows, Batch *batch);
/* Counts the next rows as learned. */
void pipeline_consume(Pipeline *pipeline, Learner *learner, size_t rows);

void pipeline_encode(const Pipeline *pipeline, Buffer *out);
void pipeline_decode(Pipeline *pipeline, const Learner *learner, WireReader *reader);
