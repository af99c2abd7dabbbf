#include "daemon/agent/recent_rows.h"

#include "proto/base/memory.h"

#include <math.h>

/* This runs on the loop, so of a long record only the end is shown. */
enum { MAX_ROWS_OF_RECORD = 200 };

static const double LEVEL = 0.95;

static void add_numbers(cJSON *json, const char *key, const double *values, size_t row,
                        size_t count) {
    cJSON *array = cJSON_AddArrayToObject(json, key);
    for (size_t t = 0; t < count; t++) {
        double value = values ? values[row * count + t] : NAN;
        cJSON_AddItemToArray(array, isnan(value) ? cJSON_CreateNull() : cJSON_CreateNumber(value));
    }
}

/* The latest rows that have their inputs, in their order. */
static RowBlock latest_rows(const ParsedRecord *record, bool with_partial) {
    RowBlock rows = block_new(record->rows.input_count, record->rows.target_count);
    RowTurns turns = {.complete = &record->rows, .partial = with_partial ? &record->partial : NULL};
    size_t left = record->rows.count + (with_partial ? record->partial.rows.count : 0);
    RowBlock row;
    for (bool is_partial = false; row_turns_next(&turns, &row, &is_partial); left--) {
        RowBlock inputs = {.count = 1, .input_count = row.input_count, .inputs = row.inputs};
        if (left <= MAX_ROWS_OF_RECORD && block_is_finite(&inputs)) {
            block_append(&rows, &row);
        }
    }
    return rows;
}

/* A forecast's rows without a target come back with one. */
void recent_rows_add(cJSON *recent, size_t limit, const Model *model, const ParsedRecord *record) {
    size_t targets = model->spec->target_count;
    RowBlock rows = latest_rows(record, spec_max_ahead(model->spec) == 0);
    Predictions predictions = {0};
    Error ignored;
    if (rows.count && model->estimate->rows) {
        model_predict(model, &rows, model_check_level(model, LEVEL, &ignored) ? LEVEL : 0,
                      &predictions, &ignored);
    }
    for (size_t i = 0; i < rows.count; i++) {
        cJSON *row = json_append_object(recent);
        double own_s = block_note(&rows, i).time_s;
        cJSON_AddNumberToObject(row, "time", isnan(own_s) ? record->time_s : own_s);
        cJSON_AddStringToObject(row, "series", block_series(&rows, i));
        add_numbers(row, "measured", rows.targets, i, targets);
        add_numbers(row, "predicted", predictions.values, i, targets);
        add_numbers(row, "lower", predictions.lower, i, targets);
        add_numbers(row, "upper", predictions.upper, i, targets);
    }
    predictions_free(&predictions);
    block_free(&rows);
    for (size_t count = (size_t)cJSON_GetArraySize(recent); count > limit; count--) {
        cJSON_DeleteItemFromArray(recent, 0);
    }
}
