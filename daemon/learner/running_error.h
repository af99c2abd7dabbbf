/* The error of rows scored before they were learned, and whether it has left its usual level. */
#pragma once

#include "proto/base/wire.h"
#include "proto/features/spec.h"

/* Starts as {0}. Each mean fades with the rows that follow. */
typedef struct {
    double recent_weight;
    double recent_square; /* the mean squared error, in original units */
    double past_weight;
    double past_log; /* the mean of log(recent_square): a burst moves it little */
    /* Page's cumulative sum of squared errors beyond twice the recent ones, in units of those. It
     * is not stored, and its reader sets it back to 0. */
    double surprise;
} RunningError;

/* `squared_errors` holds each target's sum over the rows, in scaled units. */
void running_error_add(RunningError *error, const ModelSpec *spec, const double *squared_errors,
                       size_t rows);
/* Each is NaN until there are enough rows. */
double running_error_recent(const RunningError *error);
double running_error_past(const RunningError *error);
bool running_error_drifts(const RunningError *error);

void running_error_encode(const RunningError *error, Buffer *out);
void running_error_decode(RunningError *error, WireReader *reader);
