/* What is written of each prediction, whatever the format: the fields' names and their values. */
#pragma once

#include "proto/model/writer.h"

typedef enum {
    WRITTEN_VALUE,
    WRITTEN_LOWER,
    WRITTEN_UPPER,
    WRITTEN_RESIDUAL,
    WRITTEN_PROBABILITY,
    WRITTEN_ALARM, /* 1 or 0, written as true or false */
    WRITTEN_KEPT,  /* this and the rest are text */
    WRITTEN_CLASS,
    WRITTEN_TRUST,
    WRITTEN_AGENT,
    WRITTEN_SERIES,
    WRITTEN_TIME,
    WRITTEN_FORECAST_TIME,
} WrittenKind;

typedef struct {
    WrittenKind kind;
    size_t index; /* of its target, its class or its kept column */
    char *name;
    Buffer key; /* as the format spells it before the value; in JSON, from the brace or comma on */
} WrittenField;

typedef struct {
    WrittenField *items;
    size_t count;
} WrittenFields;

WrittenFields written_fields_new(const ModelSpec *spec, const PredictOptions *options);
void written_fields_free(WrittenFields *fields);

typedef struct {
    const ModelSpec *spec;
    const PredictOptions *options;
    const Rows *rows;
    const Predictions *predictions;
    const Finding *findings; /* one for each question, or NULL while all are well */
    size_t index;            /* among the questions */
    char time_text[48];
} WrittenRow;

static inline bool written_is_text(const WrittenField *field) {
    return field->kind >= WRITTEN_KEPT;
}

/* NaN when there is none. */
double written_number(const WrittenField *field, const WrittenRow *row);
/* Valid until the next call for the row. */
Slice written_text(const WrittenField *field, WrittenRow *row);
/* The time that a target's prediction is for; the row's own if the model has no step. */
double written_time_s(const WrittenRow *row, size_t target);
