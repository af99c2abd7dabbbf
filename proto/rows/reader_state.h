/* Shared by the parts of the reader: values.c turns a record's cells into values, reader.c turns
 * values into rows, and plain_rows.c does both at once for the usual row. */
#pragma once

#include "proto/rows/binding.h"
#include "proto/rows/reader.h"
#include "proto/rows/series/memory.h"
#include "proto/rows/time/timestamp.h"

/* One input or target. */
typedef struct {
    const ColumnSpec *spec;
    size_t column; /* in the binding; a derived input has that of the first time column, if any */
    double low;    /* the valid range, narrowed to what can be scaled */
    double high;
    double near_low; /* narrowed further, for an input, to what is not far out */
    double near_high;
    NameIndex levels;
    double *level_numbers; /* NaN for a level that is no number */
} Channel;

typedef struct {
    uint64_t counts[REASON_COUNT];
    uint64_t last_record[REASON_COUNT]; /* so that a column with many lags counts once */
    bool needed;
} ReasonCounts;

typedef struct {
    SeenRows taken;    /* by the current read */
    uint64_t *words;   /* room for all that a record is known by */
    bool heeds_others; /* the columns that the model does not read */
    bool knows_names;  /* clear it when the records' names change */
    uint64_t *names;   /* for each cell, a hash of its name if it is one of those; else 0 */
    size_t name_count;
    uint64_t key; /* of the current record; 0 if it cannot repeat */
    uint32_t tag;
    size_t capacity;
} Repeats;

struct RowReader {
    const ModelSpec
        *spec; /* `of_amounts` for an event, which is joined and averaged as an amount */
    ModelSpec of_amounts;
    ColumnSpec amount;
    ReadOptions options;
    Records *records;
    Binding binding;
    Channel *channels; /* inputs, then targets */
    size_t channel_count;
    size_t time_columns[SPEC_MAX_TIME_COLUMNS];
    bool needs_time;
    size_t *keep_columns;
    double *sentinels; /* the numeric ones */
    size_t sentinel_count;
    NameIndex text_sentinels;
    size_t ahead;
    size_t series_column;
    bool has_history;
    MemoryLayout layout;
    StreamMemory *spare;       /* for rows that are not to be remembered */
    const RowHistory *history; /* of the current read, as are the next three */
    Slice topic;
    uint64_t arrival_s;
    double delay_s;         /* of the current piece */
    Moment moment;          /* of the current record */
    size_t outside_channel; /* one that is out of range, or SIZE_MAX */
    bool has_own_time;      /* that is not the time of its arrival */
    bool is_repeat;         /* none of its faults count */
    bool is_spent;          /* and it makes no row */
    Repeats repeats;
    RecentMap touched;     /* the memories that it has used */
    Slice series;          /* of the current record */
    StreamMemory *memory;  /* likewise */
    double *values;        /* of the current record, one for each channel */
    ReasonCounts *reasons; /* of the current read, one for each column of the binding */
    uint64_t record_number;
    RowCounts *counts;
    bool has_plan; /* plain_rows_read() can take rows under the present header */
    uint32_t *places;
};

typedef enum { RECORD_USABLE, RECORD_SKIPPED, RECORD_REJECTED, RECORD_NEW_CLASS } Verdict;

/* Call it before values_prepare(). */
void series_prepare(RowReader *reader);
void series_release(RowReader *reader);
void series_begin(RowReader *reader, const RowHistory *history, Slice topic, double arrival_s);
/* Sets `series` and `memory`. Returns what is wrong with the series' name, or NULL. */
const char *series_select(RowReader *reader, const Record *record);
/* Replaces the memory by the history's forerunner, if a row of this time continues that better. */
void series_take_over(RowReader *reader);
/* Whether the memory has yet to hold a record of this time. */
bool series_is_ahead(const RowReader *reader);

void repeats_prepare(RowReader *reader);
void repeats_release(RowReader *reader);
/* A record that lacked its lags the first time may have them the next. */
typedef enum { SIGHTING_FIRST, SIGHTING_UNUSED, SIGHTING_USED } Sighting;
/* Whether the record, by its `values`, has come before. */
Sighting repeats_find(RowReader *reader, const Record *record);
/* Remembers the record that was looked for last. */
void repeats_add(RowReader *reader, bool is_used);

/* Before values_read(), which may leave `values` as they are. */
void settings_expect(RowReader *reader);
/* Remembers the settings among `values`, and fills in those that the record lacks. */
void settings_apply(RowReader *reader, const Record *record);
/* The value that one had at a time, or VALUE_ABSENT. */
double settings_at(const RowReader *reader, size_t channel, double time_s);

/* Sets up the channels and the binding, from `spec` and `options`. */
void values_prepare(RowReader *reader);
void values_release(RowReader *reader);
/* Once the header is matched: a table need not print the numbers that are read only as numbers. */
void values_spare_spelling(RowReader *reader);
/* Selects the record's series, and fills `values` and `moment`. Reasons and errors are counted, but
 * not the record. */
Verdict values_read(RowReader *reader, const Record *record, double arrival_s);
/* Sets `moment`, for a record whose values are read already. It counts nothing. */
void values_read_time(RowReader *reader, const Record *record);
/* Whether the record says that an input has no reading any more, and does not just leave it out. */
bool values_ends_reading(const RowReader *reader, const Record *record, size_t channel);

typedef enum { JOIN_ROW, JOIN_HELD, JOIN_SKIPPED } JoinOutcome;

/* Remembers the record's `values`, and replaces them by all the readings that go with them. */
JoinOutcome join_values(RowReader *reader, const Record *record);
/* Whether the record is later than the last reading of each of its columns. */
bool join_is_ahead(const RowReader *reader);

/* Counts the inputs that are far outside their scaling. */
void values_count_far(RowReader *reader, const double *inputs);

/* Call after the binding has matched a header. */
void plain_rows_plan(RowReader *reader);
/* Takes records for as long as they are plain. */
void plain_rows_read(RowReader *reader, Rows *rows);

static inline bool values_has_reading(const RowReader *reader, size_t channel) {
    return isfinite(reader->values[channel]) || reader->values[channel] == VALUE_UNSEEN;
}

/* How much older than its time the current record may be. */
static inline double values_time_doubt_s(const RowReader *reader) {
    return reader->has_own_time ? 0 : reader->delay_s;
}

static inline void values_count(RowReader *reader, size_t column, Reason reason) {
    if (column != NAME_NONE && !reader->is_repeat &&
        reader->reasons[column].last_record[reason] != reader->record_number) {
        reader->reasons[column].last_record[reason] = reader->record_number;
        reader->reasons[column].counts[reason]++;
    }
}
