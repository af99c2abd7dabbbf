/* Times in their usual spellings, and the inputs derived from them. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/features/spec.h"

typedef enum {
    STAMP_NONE,
    STAMP_DATE,          /* 2024-01-31, 31/01/2024, 31 Jan 2024 */
    STAMP_CLOCK,         /* 18:00, 18.00.00, 6:00 PM */
    STAMP_DATE_OR_CLOCK, /* 18.10.24 */
    STAMP_DATE_TIME,     /* both, with or without a zone */
} StampKind;

/* How a cell spells a time. A plain number is STAMP_NONE. */
StampKind timestamp_kind(Slice cell);
/* Likewise for a number, if its digits can be a date: 202401 to 20240131180000. */
StampKind timestamp_compact_kind(double number);

typedef struct {
    double time_s;   /* since 1970 */
    double offset_s; /* of local time */
    double again_s;  /* above 0 if the clocks go back, and show the same this much later */
    bool has_zone;   /* as it is written */
} Moment;

/* Reads `count` cells, laid out as TimeSpec.columns. `order` is the dialect's, and goes before that
 * of `spec`. Returns NULL, or else why the cells are no time. */
const char *timestamp_read_moment(const Slice *cells, size_t count, const TimeSpec *spec,
                                  DateOrder order, Moment *moment);
/* Likewise, for just the time. */
const char *timestamp_read(const Slice *cells, size_t count, const TimeSpec *spec, DateOrder order,
                           double *time_s);
/* A time in the model's zone. */
Moment timestamp_moment(double time_s, const TimeSpec *spec);
/* Seconds since 1970 from a count of `unit`. TIME_AUTO goes by the size of the number. */
double timestamp_from_number(double number, TimeUnit unit);

double timestamp_derive(Derive derive, Moment moment);
