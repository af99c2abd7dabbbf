/* The one writer of predictions, for every route, MQTT, the feed port and the client. Any thread
 * may call it. */
#pragma once

#include "proto/base/json.h"
#include "proto/health/guard.h"
#include "proto/model/model.h"
#include "proto/rows/reader.h"

typedef enum {
    PREDICTIONS_JSON, /* an object keyed by target, or null */
    PREDICTIONS_CSV,  /* empty cells for a row that has no prediction */
    /* InfluxDB line protocol: a point for each horizon, at the time that it is for. It needs
     * `agent`, and leaves out rows that have no prediction. */
    PREDICTIONS_LINE,
} PredictionFormat;

typedef struct {
    PredictionFormat format;
    double level;      /* of intervals; 0 for none */
    char *const *keep; /* borrowed: columns to echo */
    size_t keep_count;
    bool shows_trust;
    bool shows_alarm;
    bool skips_personal;
    double now_s; /* the time of rows that have none */
    bool follows; /* the rows are being learned, so the errors of each count for those after it */
    const GuardView *guard; /* borrowed, or NULL: rows of a sensor it finds unwell are doubted */
    /* Borrowed, or NULL. With it, each row has the health that it will leave its sensor with, and
     * not that of the view: see guard_view_foretell(). */
    RecentMap *foretold;
    /* Borrowed, or NULL. For predictions that travel without their rows, this name goes with each,
     * as do its series, its times and its residuals. The rows must be read with `wants_times`. */
    const char *agent;
    const char *measurement; /* borrowed: of PREDICTIONS_LINE */
    const char *model_name;  /* borrowed, or NULL: is added to it, so that models' points differ */
} PredictOptions;

/* Appends the lines for rows->questions, which were read under the model's spec. */
bool predictions_write(const Model *model, const Rows *rows, const PredictOptions *options,
                       Buffer *out, Error *error);
/* The most that one line of PREDICTIONS_JSON takes, beside the text of its kept columns. */
size_t predictions_line_bytes(const ModelSpec *spec, const PredictOptions *options);
/* Appends the line that goes above PREDICTIONS_CSV. */
void predictions_write_header(const Model *model, const PredictOptions *options, Buffer *out);

/* What stands beside `predictions` in an answer: {fingerprint, rows}, and any `warning`. */
cJSON *predictions_head(const Model *model);
/* Turns lines of PREDICTIONS_JSON, in place, into the array `predictions` of a JSON object.
 * `object` has members. */
void predictions_make_answer(Slice object, Buffer *lines);
