/* What an owner has said of the rows that an agent had logged by then. A learner that reads the log
 * from its start knows of these in advance. */
#pragma once

#include "proto/rows/reader.h"
#include "proto/wire/record.h"

enum { RULINGS_MAX = 1024, RULINGS_MAX_SPANS = 64 };

typedef struct {
    uint64_t through;   /* the last record that it is about, so rows that are sent again count */
    TimeSpan leave_out; /* empty for a release */
    Release release;
} Ruling;

/* Starts as {0}. */
typedef struct {
    Ruling *items; /* oldest first */
    size_t count;
} Rulings;

/* Whether another span has room. */
bool rulings_check_span(const Rulings *rulings, Error *error);
/* Drops those that it makes needless, and past RULINGS_MAX the oldest release. */
void rulings_add(Rulings *rulings, Ruling ruling);
/* Writes the spans that are left out of that record, at most RULINGS_MAX_SPANS, and counts them. */
size_t rulings_spans(const Rulings *rulings, uint64_t sequence, TimeSpan *spans);
Rulings rulings_copy(const Rulings *rulings);
void rulings_encode(const Rulings *rulings, Buffer *out);
Rulings rulings_decode(WireReader *reader);
void rulings_free(Rulings *rulings);
