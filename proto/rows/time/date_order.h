/* Which part of a date such as 01/02/03 is which, by the dates around it. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/features/spec.h"

/* Starts as {0}. */
typedef struct {
    bool has_dates;      /* whose order is open */
    bool has_long_dates; /* that cannot start with their year, so no others do */
    DateOrder proven;    /* by a part above 12 */

    /* Of the first column whose dates may also start with their year */
    bool has_short_dates;
    bool needs_year; /* no custom speaks for either end */
    size_t column;
    size_t changes;
    double days[DATES_YMD + 1]; /* of its last date under each order; NaN if it is none */
    double distances[DATES_YMD + 1];
} DateEvidence;

void date_evidence_add(DateEvidence *evidence, size_t column, Slice cell);
/* Whether more dates would change nothing. */
bool date_evidence_is_enough(const DateEvidence *evidence);
/* DATES_AUTO while it is open. */
DateOrder date_evidence_order(const DateEvidence *evidence);
