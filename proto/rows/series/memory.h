/* What a reader remembers of one stream or series: as many of each column's last values as its lags
 * and forecasts reach, and its last reading. A row here has one value for each input and then each
 * target, as read, before any lag.
 *
 * A memory is one flat piece that is used, copied and stored as it lies. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/features/spec.h"

#include <math.h>

/* A value that is not there says why by not being finite. */
#define VALUE_MISSING ((double)NAN)
#define VALUE_UNSEEN ((double)INFINITY)
#define VALUE_ABSENT (-(double)INFINITY) /* in a join: too old */

typedef struct {
    uint64_t stamp; /* the format's version in the first byte, then the layout's hash */
    uint64_t depth; /* rows since the last gap */
    double newest_time_s;
    double values[];
} StreamMemory;

/* A column's last reading, in a join. These are all doubles, since they lie among `values`. */
typedef struct {
    double value;
    double time_s; /* NaN if only its place in a backlog is known */
    double origin; /* the top of its record's; 0 for none */
} JoinedReading;

/* How an input's readings are used in a join that goes by their arrival. */
typedef struct {
    double rows;     /* that the last has served */
    double patience; /* above 0, each serves one row, until so many targets have waited in vain */
} JoinedUse;

/* A reading of an input that is sent on change. */
typedef struct {
    double value;
    double since_s;
} Setting;

enum { JOIN_STEADY_ROWS = 16, JOIN_PATIENCE = 3, SETTING_DEPTH = 4 };

/* The order in which a join's readings come. */
typedef struct {
    double closer;        /* the column, from 1, that completed the last row; 0 before the first */
    double unsteady_rows; /* that it must yet complete, if another did before it */
} JoinTurns;

/* Where a column lies in `values`. */
typedef struct {
    const ColumnSpec *spec;
    size_t ring;
    size_t ring_size;
    size_t held;     /* with `hold`: its last reading, then for how many more rows that stands */
    size_t joined;   /* in a join: its JoinedReading */
    size_t averaged; /* when resampling: its mean in this step, then of how many readings */
    size_t use;      /* in a join: its JoinedUse */
    size_t settings; /* if it is sent on change: its last Settings, newest first */
} MemoryPlace;

/* The same for every memory under one model. */
typedef struct {
    const ModelSpec *spec;
    uint64_t hash; /* of all in the model that gives the values their meaning */
    uint64_t stamp;
    size_t width;
    MemoryPlace *places;
    size_t turns;  /* in a join: where its JoinTurns lie */
    size_t step;   /* when resampling: where the step's number and its count of records lie */
    size_t latest; /* where the time of the last record lies, then the step's offset from UTC */
    size_t max_hold;
    bool has_settings;
    size_t bytes;
} MemoryLayout;

MemoryLayout memory_layout_new(const ModelSpec *spec);
void memory_layout_free(MemoryLayout *layout);

/* `memory` has room for layout->bytes. Bytes that are empty, damaged or of another model leave it
 * empty. */
void stream_memory_load(const MemoryLayout *layout, StreamMemory *memory, Slice bytes);

/* How many rows are missing before one of this time. SIZE_MAX if it cannot continue the memory,
 * which is empty, or too far back for a reading to be held. */
size_t stream_memory_missed(const MemoryLayout *layout, const StreamMemory *memory, double time_s);
/* Whether the time lies among those of the rows since the last gap. */
bool stream_memory_has_seen(const MemoryLayout *layout, const StreamMemory *memory, double time_s);

/* Adds a row, first forgetting the others if its time shows a gap. */
void stream_memory_push(const MemoryLayout *layout, StreamMemory *memory, const double *values,
                        double time_s);
/* Adds a row of which nothing is known. */
void stream_memory_push_unknown(const MemoryLayout *layout, StreamMemory *memory);

static inline size_t memory_place_at(const MemoryPlace *place, uint64_t row) {
    return place->ring + (place->ring_size > 1 ? (size_t)(row % place->ring_size) : 0);
}

/* A column's value `back` rows before the newest, which must be less than `depth`. */
static inline double stream_memory_value(const MemoryLayout *layout, const StreamMemory *memory,
                                         size_t column, size_t back) {
    return memory->values[memory_place_at(&layout->places[column], memory->depth - 1 - back)];
}

static inline JoinedReading *memory_joined(const MemoryLayout *layout, StreamMemory *memory,
                                           size_t column) {
    return (JoinedReading *)&memory->values[layout->places[column].joined];
}

static inline JoinedUse *memory_use(const MemoryLayout *layout, StreamMemory *memory,
                                    size_t column) {
    return (JoinedUse *)&memory->values[layout->places[column].use];
}

static inline Setting *memory_setting(const MemoryLayout *layout, StreamMemory *memory,
                                      size_t column) {
    return (Setting *)&memory->values[layout->places[column].settings];
}

static inline JoinTurns *memory_turns(const MemoryLayout *layout, StreamMemory *memory) {
    return (JoinTurns *)&memory->values[layout->turns];
}
