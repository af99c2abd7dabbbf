/* The guard's pass over the records of one job, before any of them is learned. */
#pragma once

#include "daemon/learner/parse.h"
#include "daemon/learner/rulings.h"

typedef struct {
    Guard *guard; /* these two are borrowed */
    const Rulings *rulings;

    RowBlock *admitted; /* for each record; NULL until it has run */
    size_t count;
    bool is_revised;      /* rows were freed by something other than later rows */
    bool has_new_release; /* which the learner did not know of when it began */
    GuardView *view;
} Screening;

/* On any thread. */
void screening_run(Screening *screening, const ParsedRecord *records, size_t count);
void screening_free(Screening *screening);
