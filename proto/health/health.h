/* What the guard says of a sensor, and of a row. */
#pragma once

#include "proto/features/block.h"

#include <string.h>

/* From well to worst. Any but the first is an alarm. */
typedef enum {
    HEALTH_OK,
    HEALTH_SPIKING,     /* wild rows keep coming */
    HEALTH_SHIFTED,     /* it has changed, but contradicts nobody */
    HEALTH_QUARANTINED, /* its errors contradict the fleet, so its rows are withheld */
    HEALTH_FROZEN,      /* a column has stopped moving, so its rows are withheld */
    HEALTH_INVALID,     /* readings are missing or out of range */
} Health;

typedef enum {
    ROW_ADMITTED,
    ROW_WILD,
    ROW_FROZEN,
    ROW_CHANGED, /* part of a change that has ended, and so was a fault */
    ROW_PENDING, /* part of a change that goes on, and that the whole fleet may yet see */
    ROW_BARRED,  /* part of a fault that another model, or an earlier version, has found */
} RowVerdict;

/* Indexed by their enums, and ended by NULL. */
extern const char *const HEALTH_NAMES[];
extern const char *const ROW_VERDICT_NAMES[];

typedef enum {
    RELEASE_NONE,
    RELEASE_CHANGE, /* only in logs of release 0.2: the change that goes on is the fleet's */
    RELEASE_ALL,    /* an operator's word: every withheld row is learned */
} ReleaseKind;

/* A verdict from outside the guard. It is a record of the log. */
typedef struct {
    ReleaseKind kind;
    bool names_series; /* or else it is for all */
    SeriesName series;
} Release;

static inline bool release_covers(const Release *release, const char *series) {
    return !release->names_series || strcmp(release->series.text, series) == 0;
}
