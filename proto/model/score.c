#include "proto/model/score.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/fit/loss.h"
#include "proto/model/class_score.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    uint64_t rows;
    double squared;
    double absolute;
} Errors;

typedef struct {
    Errors model;
    double mean; /* of the readings, with their squares about it (Welford) */
    double spread;
    uint64_t bounded;
    uint64_t covered;
    Errors repeated; /* these two cover the rows that have a last reading */
    Errors beside_repeated;
} TargetScore;

struct Score {
    const ModelSpec *spec;
    uint64_t rows;
    uint64_t unpredictable;
    TargetScore *targets;
    ClassScore *classes; /* in their place, or NULL */
};

Score *score_new(const ModelSpec *spec) {
    Score *score = mem_alloc(1, sizeof *score);
    score->spec = spec;
    score->targets = mem_alloc(spec->target_count, sizeof(TargetScore));
    score->classes = spec_class_count(spec) ? class_score_new(spec->targets) : NULL;
    return score;
}

void score_free(Score *score) {
    if (score) {
        class_score_free(score->classes);
        free(score->targets);
        free(score);
    }
}

static void add_error(Errors *errors, double error) {
    errors->rows++;
    errors->squared += error * error;
    errors->absolute += fabs(error);
}

static double rmse_of(Errors errors) {
    return errors.rows ? sqrt(errors.squared / (double)errors.rows) : NAN;
}

static void add_cell(TargetScore *target, const ColumnSpec *column, double actual,
                     const Predictions *predictions, size_t cell, double last_reading) {
    double error = column_difference(column, actual, predictions->values[cell]);
    add_error(&target->model, error);
    double step = column_difference(column, actual, target->mean);
    target->mean += step / (double)target->model.rows;
    target->spread += step * column_difference(column, actual, target->mean);
    if (predictions->lower && !isnan(predictions->lower[cell])) {
        target->bounded++;
        double beside = column_period(column) > 0 ? predictions->values[cell] + error : actual;
        target->covered += predictions->lower[cell] <= beside && beside <= predictions->upper[cell];
    }
    if (!isnan(last_reading)) {
        add_error(&target->repeated, column_difference(column, actual, last_reading));
        add_error(&target->beside_repeated, error);
    }
}

static void add_rows(Score *score, const RowBlock *rows, const Predictions *predictions,
                     const RowBlock *last_readings) {
    size_t count = score->spec->target_count;
    bool is_forecast = last_readings && last_readings->count == rows->count;
    for (size_t first = 0; first < rows->count * count; first += count) {
        bool known = true;
        for (size_t t = 0; t < count; t++) {
            known = known && !isnan(predictions->values[first + t]);
        }
        score->rows += known;
        score->unpredictable += !known;
        for (size_t t = 0; known && t < count; t++) {
            size_t cell = first + t;
            double last = is_forecast ? last_readings->targets[cell] : NAN;
            if (score->classes) {
                class_score_add(score->classes, rows->targets[cell], predictions->values[cell],
                                predictions->probabilities + cell * spec_class_count(score->spec),
                                last);
            } else if (column_is_shown(&score->spec->targets[t])) {
                add_cell(&score->targets[t], &score->spec->targets[t], rows->targets[cell],
                         predictions, cell, last);
            }
        }
    }
}

bool score_add(Score *score, const Model *model, const RowBlock *rows,
               const RowBlock *last_readings, double level, Error *error) {
    Predictions predictions;
    if (!model_predict(model, rows, level, &predictions, error)) {
        return false;
    }
    add_rows(score, rows, &predictions, last_readings);
    predictions_free(&predictions);
    return true;
}

uint64_t score_rows(const Score *score) {
    return score->rows;
}

double score_rmse(const Score *score) {
    if (score->classes) {
        return class_score_log_loss(score->classes);
    }
    Errors all = {0};
    for (size_t t = 0; t < score->spec->target_count; t++) {
        all.rows += score->targets[t].model.rows;
        all.squared += score->targets[t].model.squared;
    }
    return rmse_of(all);
}

static void add_errors_json(cJSON *json, Errors errors) {
    cJSON_AddNumberToObject(json, "rmse", rmse_of(errors));
    cJSON_AddNumberToObject(json, "mae", errors.rows ? errors.absolute / (double)errors.rows : NAN);
}

static void add_target_json(cJSON *json, const TargetScore *target) {
    add_errors_json(json, target->model);
    cJSON_AddNumberToObject(json, "r2",
                            target->spread > 0 ? 1 - target->model.squared / target->spread : NAN);
    if (target->bounded) {
        cJSON_AddNumberToObject(json, "coverage",
                                (double)target->covered / (double)target->bounded);
    }
    if (target->repeated.rows) {
        cJSON *repeated = cJSON_AddObjectToObject(json, "last_reading");
        json_add_count(repeated, "rows", target->repeated.rows);
        add_errors_json(repeated, target->repeated);
        cJSON_AddNumberToObject(repeated, "model_rmse", rmse_of(target->beside_repeated));
    }
}

cJSON *score_to_json(const Score *score) {
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "rows", score->rows);
    if (score->unpredictable) {
        json_add_count(json, "unpredictable", score->unpredictable);
    }
    cJSON_AddNumberToObject(json, loss_of(score->spec)->score_name, score_rmse(score));
    cJSON *targets = cJSON_AddObjectToObject(json, "targets");
    if (score->classes) {
        cJSON *target = cJSON_AddObjectToObject(targets, score->spec->targets[0].name);
        class_score_to_json(score->classes, target);
        json_set(json, "accuracy", cJSON_Duplicate(json_get(target, "accuracy"), false));
        json_set(json, "auc", cJSON_Duplicate(json_get(target, "auc"), false));
        return json;
    }
    for (size_t t = 0; t < score->spec->target_count; t++) {
        if (column_is_shown(&score->spec->targets[t])) {
            add_target_json(cJSON_AddObjectToObject(targets, score->spec->targets[t].name),
                            &score->targets[t]);
        }
    }
    return json;
}
