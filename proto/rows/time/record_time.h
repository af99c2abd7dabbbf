/* Looks up the time of records that are not being turned into rows. */
#pragma once

#include "proto/rows/binding.h"
#include "proto/rows/time/timestamp.h"

typedef struct {
    const TimeSpec *spec;
    Binding binding;
    size_t columns[SPEC_MAX_TIME_COLUMNS];
    Slice cells[SPEC_MAX_TIME_COLUMNS]; /* of the last record */
    Moment moment;                      /* of the last that had a time */
} RecordTime;

/* Borrows `spec`. */
RecordTime record_time_new(const ModelSpec *spec);
void record_time_free(RecordTime *time);
/* As timestamp_read(), from the model's time columns. */
const char *record_time_read(RecordTime *time, const Record *record, DateOrder order,
                             double *time_s);
