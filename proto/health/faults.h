/* The stretches of an agent's log that a guard has kept out for a lasting fault. They are how one
 * guard's verdict reaches those of other models, and of later versions.
 *
 * A row's place is its record's number, plus the share of that record's rows that came before it.
 * So it is about the same under every model, also where rows have no times. */
#pragma once

#include "proto/base/wire.h"
#include "proto/health/finding.h"

/* Past this many, the oldest that have ended are dropped. */
enum { FAULTS_MAX = 512 };

/* Stored as it is. */
typedef struct {
    SeriesName series; /* empty for all */
    Finding finding;
    double from;   /* the place of its first row */
    double to;     /* and of the first after it; infinite while it goes on */
    double end_s;  /* likewise, by the rows' own times */
    double change; /* as in WithheldNote */
} Fault;

/* Starts as {0}. */
typedef struct {
    Fault *items;
    size_t count;
    double horizon; /* a place: faults before it may have been dropped */
} FaultList;

static inline bool fault_is_of(const Fault *fault, const char *series) {
    return !*fault->series.text || strcmp(fault->series.text, series) == 0;
}

/* One that overlaps another of the same sensor and column widens that. */
void faults_add(FaultList *faults, const Fault *fault);
/* Adds those of `others`, which were found under the model `theirs`, in columns that `own` reads.
 */
void faults_adopt(FaultList *faults, const ModelSpec *own, const FaultList *others,
                  const ModelSpec *theirs);
/* Ends those of a series that go on. */
void faults_end(FaultList *faults, const char *series, double place, double time_s);
/* Removes those of a series, or of all for NULL, whose change is from `first` through `last`. */
void faults_remove(FaultList *faults, const char *series, double first, double last);
/* Whether one of them has all the places from `from` through `to`. */
bool faults_cover(const FaultList *faults, const char *series, double from, double to);
/* The place after the last of them. */
double faults_reach(const FaultList *faults);
/* 0 for none. */
uint64_t faults_digest(const FaultList *faults);

FaultList faults_copy(const FaultList *faults);
void faults_free(FaultList *faults);
void faults_encode(const FaultList *faults, Buffer *out);
/* Damage fails the reader. */
FaultList faults_decode(WireReader *reader, const ModelSpec *spec);
