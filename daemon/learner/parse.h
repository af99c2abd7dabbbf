/* Turns the text of one record into the rows of one model, on any thread. The rows follow from the
 * record and the memories alone, so a record gives the same ones when it comes and when it is read
 * back from the log. */
#pragma once

#include "proto/model/writer.h"
#include "proto/wire/record.h"

/* All that a model's reader remembers from record to record. */
typedef struct {
    RecentMap streams; /* lags and joins, by stream or series */
    SeenRows seen;
} ReadMemory;

ReadMemory read_memory_new(const ModelSpec *spec);
/* Puts what `changes` holds on top. */
void read_memory_add(ReadMemory *memory, const ReadMemory *changes);
void read_memory_encode(const ReadMemory *memory, Buffer *out);
void read_memory_decode(ReadMemory *memory, WireReader *reader);
void read_memory_free(ReadMemory *memory);

/* What a learner gets of a record. */
typedef struct {
    uint64_t sequence;
    double time_s;
    bool ends_stream;
    Release release;
    RowBlock rows;
    PartialRows partial; /* for the guard to watch */
    uint64_t strange;    /* see shaping_strange_rows() */
    uint64_t unused;     /* of those, the ones that gave no row */
} ParsedRecord;

/* Moves the blocks out. */
ParsedRecord parsed_record_take(ParsedRecord *record);
/* The memory that its numbers take. */
size_t parsed_record_bytes(const ParsedRecord *record);
void parsed_record_free(ParsedRecord *record);

/* Predictions for the rows of every record, whatever its sender asks for. */
typedef struct {
    PredictOptions predict;
    bool answers_all; /* also rows that have their targets */
} Output;

typedef struct {
    FeatureMap *map;    /* owned */
    bool is_guarded;    /* it fills `partial` */
    bool holds_classes; /* see ReadOptions; it changes only the counts */
    const TimeSpan *leave_out;
    size_t leave_out_count;
    RowHistory history;

    Model *model;           /* owned, or NULL: it answers */
    bool predicts;          /* it fills `predictions` */
    PredictOptions predict; /* it owns the guard's view */
    RecentMap foretold[2];  /* see PredictOptions: for `predictions`, and for `published` */
    const Output *output;   /* unless NULL, it fills `published` */

    ParsedRecord record;
    ReadMemory changes;
    RowCounts counts; /* a piece that cannot be read counts as one rejected row */
    Error failure;    /* of the first such piece */
    size_t questions; /* rows without a target, for which a prediction is due */
    Buffer predictions;
    Buffer published;
} Parse;

/* A parse of a record of that stream. It may borrow `memory` until parse_run() has returned. */
Parse parse_new(const FeatureMap *map, bool is_guarded, const ReadMemory *memory, Slice stream);
/* `pieces` are those of the record's text. */
void parse_run(Parse *parse, const LogRecord *record, const Piece *pieces, size_t count);
/* Takes the rows and memories that an earlier release stored in the record, if they fit. */
bool parse_take_stored(Parse *parse, const LogRecord *record);
void parse_free(Parse *parse);

/* bare.c */

/* As features_new(), but it also takes a model with no inputs. */
FeatureMap *parse_map_new(const ModelSpec *spec, Error *error);
/* What parse_run() does with a piece under such a model. */
bool parse_count_records(Parse *parse, const Piece *piece, Error *error);
