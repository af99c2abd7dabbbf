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

static void add_block(cJSON *recent, const Model *model, const RowBlock *block, double time_s) {
    size_t count = size_min(block->count, MAX_ROWS_OF_RECORD);
    size_t targets = model->spec->target_count;
    RowBlock rows = block_view(block, block->count - count, count);
    Predictions predictions = {0};
    Error ignored;
    if (count && model->estimate->rows) {
        model_predict(model, &rows, model_check_level(model, LEVEL, &ignored) ? LEVEL : 0,
                      &predictions, &ignored);
    }
    for (size_t i = 0; i < count; i++) {
        cJSON *row = json_append_object(recent);
        cJSON_AddNumberToObject(row, "time", time_s);
        cJSON_AddStringToObject(row, "series", block_series(&rows, i));
        add_numbers(row, "measured", rows.target_count ? rows.targets : NULL, i, targets);
        add_numbers(row, "predicted", predictions.values, i, targets);
        add_numbers(row, "lower", predictions.lower, i, targets);
        add_numbers(row, "upper", predictions.upper, i, targets);
    }
    predictions_free(&predictions);
}

void recent_rows_add(cJSON *recent, size_t limit, const Model *model, const ParsedRecord *record) {
    add_block(recent, model, &record->rows, record->time_s);
    /* A forecast's rows without a target come back with one. */
    if (spec_max_ahead(model->spec) == 0) {
        add_block(recent, model, &record->unlabelled, record->time_s);
    }
    for (size_t count = (size_t)cJSON_GetArraySize(recent); count > limit; count--) {
        cJSON_DeleteItemFromArray(recent, 0);
    }
}
