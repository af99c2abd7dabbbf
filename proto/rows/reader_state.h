/* Shared by the two halves of the reader: values.c turns a record's cells into values, and reader.c
 * turns values into rows. */
#pragma once

#include "proto/rows/binding.h"
#include "proto/rows/history.h"
#include "proto/rows/reader.h"

/* One input or target. */
typedef struct {
    const ColumnSpec *spec;
    size_t column; /* in the binding; a derived input has that of the first time column, if any */
    double low;    /* the valid range, narrowed to what can be scaled */
    double high;
    NameIndex levels;
    double *level_numbers; /* NaN for a level that is no number */
} Channel;

typedef struct {
    uint64_t counts[REASON_COUNT];
    uint64_t last_record[REASON_COUNT]; /* so that a column with many lags counts once */
    bool needed;
} ColumnCounts;

struct RowReader {
    const ModelSpec *spec;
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
    History history;
    double *values;       /* of the current record, one for each channel */
    ColumnCounts *counts; /* of the current read, one for each column of the binding */
    uint64_t record_number;
    Tally *tally;
};

typedef enum { RECORD_USABLE, RECORD_SKIPPED, RECORD_REJECTED } Verdict;

/* Sets up everything but `records` and `history`, from `spec` and `options`. */
void values_prepare(RowReader *reader);
void values_release(RowReader *reader);
/* Fills `values` and the record's time. Reasons and errors are counted, but not the record. */
Verdict values_read(RowReader *reader, const Record *record, double arrival_s, double *time_s);

static inline void values_count(RowReader *reader, size_t column, Reason reason) {
    if (column != NAME_NONE &&
        reader->counts[column].last_record[reason] != reader->record_number) {
        reader->counts[column].last_record[reason] = reader->record_number;
        reader->counts[column].counts[reason]++;
    }
}
