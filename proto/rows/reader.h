/* The second stage of reading: records into blocks of numbers, under a model. */
#pragma once

#include "proto/features/partial_rows.h"
#include "proto/rows/piece.h"
#include "proto/rows/row_counts.h"
#include "proto/rows/series/history.h"

typedef enum {
    READ_LEARN,   /* complete rows go to `block`; also for scoring */
    READ_PREDICT, /* every record goes to `questions`, and targets need not be there */
    READ_BOTH,    /* as READ_LEARN, and usable rows whose target is not known go to `questions` */
    READ_WATCH,   /* as READ_BOTH, but the targets' columns must be there */
} ReadMode;

/* In seconds since 1970: from_s <= time < to_s. */
typedef struct {
    double from_s;
    double to_s;
    const char *series; /* borrowed; NULL for all */
} TimeSpan;

typedef struct {
    ReadMode mode;
    char *const *keep; /* borrowed: columns to echo beside each question */
    size_t keep_count;
    const TimeSpan *leave_out; /* borrowed: rows in these are skipped, and feed no lag or join */
    size_t leave_out_count;
    /* A key that no record of a whole JSON or line-protocol body has is not an error. For senders
     * that mix in other measurements. */
    bool allow_absent;
    bool leaves_history; /* reads continue the history, but do not add to it */
    bool asks_all;       /* under READ_BOTH, rows whose target is known are questions too */
    bool asks_every;     /* and so is every other record, as under READ_PREDICT */
    bool wants_times;    /* fills `question_times` */
    bool wants_fates;    /* fills `fates` */
    bool skips_times;    /* they are read only where the inputs depend on them */
    bool holds_classes;  /* a row of a new class counts as held, not rejected */
} ReadOptions;

typedef enum { FATE_DONE, FATE_HELD, FATE_REPEAT } Fate;

/* Starts as {0}. Each read replaces the contents and keeps the memory. */
typedef struct {
    RowBlock block;
    PartialRows partial; /* under READ_BOTH and READ_WATCH: the rows that `block` leaves out */
    /* For a forecast, a row for each of `block`: its targets hold each target's reading at the time
     * of the inputs, or NaN. It has no inputs. Empty for other models. */
    RowBlock last_readings;
    /* Every input of an unusable row is NaN, and so is each target that is not known. */
    RowBlock questions;
    Buffer question_times; /* a double for each: seconds since 1970 */
    /* A size_t for each: which of the rows of `block` and `partial`, taken in their order, its
     * record brought. SIZE_MAX for none. */
    Buffer question_turns;
    Buffer fates; /* a Fate in a byte for each record, in the order that they were taken */
    RowCounts counts;
    size_t keep_count;
    Buffer kept_text; /* read these two through rows_kept() */
    Buffer kept_ends;
} Rows;

/* The text of a `keep` column beside a question; empty when the record has none. */
Slice rows_kept(const Rows *rows, size_t question, size_t keep);
void rows_free(Rows *rows);

/* Holds nothing of a stream between reads, so one reader serves any number of streams. Use it on
 * one thread at a time. */
typedef struct RowReader RowReader;

/* Borrows `spec`. NULL `options` mean READ_LEARN. */
RowReader *reader_new(const ModelSpec *spec, const ReadOptions *options);
void reader_free(RowReader *reader);

/* A read that succeeds adds to `history` the memories that it changed: none unless
 * spec_needs_history(). It may be NULL for a lone piece. A memory written under another model
 * counts as empty. `arrival_s` is the time of rows that carry none.
 *
 * Bad records are counted in the counts; see row_counts_check(). The read itself fails only when
 * the whole piece is unusable: no header, a needed column absent, a record past its limit. */
bool reader_read(RowReader *reader, const Piece *piece, double arrival_s, RowHistory *history,
                 Rows *rows, Error *error);
