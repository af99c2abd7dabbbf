/* What is kept of the rows read for tuning: moments and extremes of all of them, a bounded uniform
 * sample, and a few unbroken runs that show how one row depends on the last. */
#pragma once

#include "proto/base/random.h"
#include "proto/features/block.h"
#include "proto/features/spec.h"

enum {
    SAMPLE_MAX_ROWS = 40000,
    SAMPLE_MAX_RUNS = 4,
    SAMPLE_RUN_ROWS = 8192,
    SAMPLE_LEAST_SHARED = 20, /* nothing that leaves a site describes fewer rows */
};

typedef struct {
    double mean;
    double squares; /* about the mean */
    double low;
    double high;
} Moments;

typedef struct {
    size_t stream;
    uint64_t position; /* among the stream's rows */
} RowOrigin;

typedef struct {
    size_t stream_count;
    uint64_t *stream_rows;
    uint64_t total_rows;
    Moments *moments; /* of each input, then of each target */
    RowBlock rows;    /* in their original order, once finished */
    RowOrigin *origins;
    size_t limit;
    Random random;
    RowBlock runs[SAMPLE_MAX_RUNS]; /* the start of each of the first streams */
} Sample;

Sample sample_new(size_t input_count, size_t target_count, size_t stream_count);
/* The next rows of a stream. */
void sample_add(Sample *sample, size_t stream, const RowBlock *rows);
void sample_finish(Sample *sample);
/* A copy of the rows and their origins, less the few rows with a reading far from all others that
 * is a glitch: see extremes.h. */
Sample sample_without_far_off(const Sample *sample, const ModelSpec *spec);
/* Such a copy of the rows that are marked. */
Sample sample_select(const Sample *sample, const bool *is_kept);
/* Such a copy of about `limit` rows at most, from all over the sample. */
Sample sample_thin(const Sample *sample, size_t limit);
/* From the best penalty for the rows that it holds to that for all it has seen. `half_life_rows`
 * may be 0. */
double sample_penalty_factor(const Sample *sample, double half_life_rows);
/* Columns count through the inputs, then the targets. */
double sample_value(const Sample *sample, size_t row, size_t column);
void sample_free(Sample *sample);

typedef enum { HOLD_BLOCKS, HOLD_ROWS } HoldOut;

/* A split of the sample. Folds below `scored` are held out in turn; the rest only train. */
typedef struct {
    uint8_t *of_row; /* for free() */
    size_t count;
    size_t scored;
} Folds;

/* HOLD_BLOCKS cuts every stream into the same consecutive shares, so that streams which cover one
 * period do not give away each other's held-out rows. HOLD_ROWS deals the rows out in turn. */
Folds sample_folds(const Sample *sample, HoldOut hold_out, size_t count);
