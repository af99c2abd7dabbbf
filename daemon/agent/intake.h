/* The way of one record into an agent. Every model reads its text before it is logged, so that the
 * sender hears what became of its rows, and the next question already has their lags.
 *
 *     intake_begin(), intake_run() on any thread, [log it, intake_commit()], intake_end() */
#pragma once

#include "daemon/agent/agent.h"

typedef struct Intake Intake;

/* All that it points to is borrowed until the end. */
typedef struct {
    const char *model; /* that the counts and predictions are of */
    Slice stream;
    bool predicts;
    PredictOptions predict;
    const Output *output; /* of every model; or NULL */
    /* A piece that is unusable, or all malformed, is counted as rejected instead of failing. */
    bool is_lenient;
    bool is_partial; /* of a longer text, so it does not fail for being all malformed */
    /* No other intake commits until this has run, so it may look at the rows taken before. Any
     * other takes its rows for new ones, and is good only unless intake_may_repeat(). */
    bool is_alone;
} IntakeOptions;

/* True while the intakes under way are to end before another begins, for a new learner to join. */
bool intake_must_wait(const Agent *agent);
/* Whether a record of one stream must be committed before one of the other is read. */
bool intake_must_follow(const Agent *agent, Slice stream, Slice earlier_stream);

Intake *intake_begin(Agent *agent, const IntakeOptions *options, Error *error);
/* Reads the record's pieces, and sets `asks` and `rows` in it. False if it is to be refused, since
 * no model has any use for it. */
bool intake_run(Intake *intake, LogRecord *record, const Piece *pieces, size_t count, Error *error);
/* The record is durable, and has its sequence. */
void intake_commit(Intake *intake, const LogRecord *record, Instant now);
/* Frees it. `failure` is why it was not committed; NULL if it was, or was only read again. */
void intake_end(Intake *intake, const Error *failure, Instant now);

/* These follow intake_run(). */

/* Whether it has a row that the agent has taken, or else that `earlier` has. */
bool intake_may_repeat(const Intake *intake, const Intake *earlier);
const RowCounts *intake_counts(const Intake *intake);
/* A line of JSON for each usable row that has no target. */
Slice intake_predictions(const Intake *intake);
/* Gives `publish` the output of each model that has any. */
void intake_publish(const Intake *intake,
                    void (*publish)(void *context, const char *model, Slice lines), void *context);
/* About the memory that it holds. */
size_t intake_bytes(const Intake *intake);
