/* What the errors of fits on later rows of a sample say: how to blend the candidates, and how wide
 * intervals must be. */
#pragma once

#include "proto/model/guess.h"

/* One output of one row, in scaled units. */
typedef struct {
    double candidates[CANDIDATE_COUNT];
    double range[2];
    double value; /* the target, or the index of the class */
    double deviation;
    double distance; /* as in Doubt */
    bool is_trusted;
} LaterCell;

/* Starts with only `learned` set. */
typedef struct {
    LaterCell *cells; /* rows x outputs; for free() */
    size_t rows;
    size_t capacity;
    double learned; /* the share of the sample that those fits had learned, on average */
} LaterErrors;

/* Of rows in their order, evenly spaced where they are many. The model's spec has no `held_out`. */
void later_errors_add(LaterErrors *later, const Model *model, const RowBlock *rows);
/* Writes each target's `held_out`, and returns the blend's RMSE on the trusted rows; 0 if there are
 * too few, and for classes. `own` are those of the fit of all rows, on those. */
double later_errors_conclude(const LaterErrors *later, const LaterErrors *own, ModelSpec *spec);
