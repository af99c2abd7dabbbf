/* The model file: JSON that predicts with no daemon. */
#pragma once

#include "proto/base/json.h"
#include "proto/model/model.h"

/* Each version only adds keys, so one reader serves them all. */
enum { MODEL_FILE_VERSION = 3, MODEL_FILE_MAX_BYTES = 64 << 20 };

cJSON *model_to_json(const Model *model);
Model *model_from_json(const cJSON *json, Error *error);
Model *model_load(const char *path, Error *error);
bool model_save(const Model *model, const char *path, Error *error);
