/* A stream of classes, in flat memory. Sums stand for the logistic loss only near the model that
 * they were taken at. So the latest rows stay open: they are kept, and their sums are taken anew as
 * the model improves. Older rows are closed, by adding their sums to a summary for good. */
#pragma once

#include "proto/fit/summary.h"

typedef struct OpenRows OpenRows;

typedef enum {
    OPEN_ROWS_AGENT,  /* a few thousand rows, and quick fits */
    OPEN_ROWS_POOLED, /* millions of values, and a fit to the last digits that matter */
} OpenRowsUse;

/* `closed` gains the rows that are closed. It and `map` must outlive the result. */
OpenRows *open_rows_new(const FeatureMap *map, const Learning *learning, Summary *closed,
                        OpenRowsUse use);
/* Takes NULL too. */
void open_rows_free(OpenRows *open);
size_t open_rows_count(const OpenRows *open);
/* Takes the sums of the rest of the fleet, which every later fit builds on. */
void open_rows_set_others(OpenRows *open, Summary *others);

/* If `loss` is given, it gains the rows' log losses: under `scorer`, or else under the latest fit
 * of earlier rows, once there is one. Returns how many rows were scored. */
size_t open_rows_add(OpenRows *open, const RowBlock *rows, double time_s, const Estimate *scorer,
                     double *loss);
/* Later rows are another agent's, so under a half-life in rows they do not age the earlier ones. */
void open_rows_end_stream(OpenRows *open);
/* Moves the model that the sums are taken at to the best fit of all that is known. */
void open_rows_settle(OpenRows *open);
/* Of the closed and the open rows, for the caller to free. */
Summary *open_rows_summary(const OpenRows *open);
/* Whether those sums misstate the rows' loss at these coefficients by enough to take them anew. */
bool open_rows_are_stale(const OpenRows *open, const double *coefficients);
/* The coefficients that the latest sums were taken at. */
const double *open_rows_anchor(const OpenRows *open);
/* The sums of the stream's first `rows` rows, taken anew at `coefficients`, or on the way there if
 * that is far. Later rows play no part. NULL if those rows are all closed, or if their sums at
 * `anchor` are not stale. With no anchor they count as stale. */
Summary *open_rows_revise(OpenRows *open, uint64_t rows, const double *anchor,
                          const double *coefficients);
/* Settles, and closes all rows. */
void open_rows_close(OpenRows *open);

/* The pooled fit of rows in memory. */
Estimate *open_rows_fit(const FeatureMap *map, const Learning *learning, const RowBlock *blocks,
                        size_t block_count, Error *error);

void open_rows_encode(const OpenRows *open, Buffer *out);
/* Fills a new one. Damage fails the reader. */
void open_rows_decode(OpenRows *open, WireReader *reader);
