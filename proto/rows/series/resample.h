/* Averages a stream's records over each step of time. Steps are counted from local midnight of
 * 1 January 1970. */
#pragma once

#include "proto/rows/series/memory.h"
#include "proto/rows/time/timestamp.h"

/* Whether a record of this time ends the step that is being averaged. One that is a little late
 * still counts towards it. */
bool resample_is_over(const MemoryLayout *layout, const StreamMemory *memory, Moment moment);
/* Adds the values that are there, to a new step if the last is over. */
void resample_add(const MemoryLayout *layout, StreamMemory *memory, const double *values,
                  Moment moment);
/* Fills in the step's means so far, and each category's last reading. Returns its start. */
double resample_means(const MemoryLayout *layout, const StreamMemory *memory, double *values);
