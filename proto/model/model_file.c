#include "proto/model/model_file.h"

#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/features/spec_json.h"
#include "proto/fit/fade.h"
#include "proto/model/fit_json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

cJSON *model_to_json(const Model *model) {
    const Estimate *estimate = model->estimate;
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "version", MODEL_FILE_VERSION);
    json_add_hash(json, "fingerprint", model->fingerprint);
    cJSON_AddItemToObject(json, "model", spec_to_json(model->spec));
    json_add_count(json, "rows", estimate->rows);
    if (estimate_warning(estimate)) {
        cJSON_AddStringToObject(json, "warning", estimate_warning(estimate));
    }
    json_add_doubles(json, "lambda", estimate->lambda, estimate->target_count);
    fit_to_json(json, estimate);
    if (estimate->domain) {
        json_set(json, "domain", domain_to_json(estimate->domain));
    }
    if (model->personal) {
        json_set(json, "personal", personal_to_json(model->personal, model->features));
    }
    return json;
}

static void read_estimate(JsonNode root, Estimate *estimate) {
    snprintf(estimate->warning, sizeof estimate->warning, "%s",
             json_text(json_member(root, "warning"), ""));
    JsonNode lambda = json_member(root, "lambda");
    if (lambda.json) {
        json_doubles(lambda, estimate->lambda, estimate->target_count);
    }
    fit_read(root, estimate);
}

/* Coefficients mean nothing under another model, so an edited `model` must not pass unnoticed. */
static void check_fingerprint(JsonNode root, uint64_t fingerprint) {
    JsonNode node = json_require(json_member(root, "fingerprint"));
    if (json_ok(node) && json_get_hash(root.json, "fingerprint") != fingerprint) {
        json_fail(node,
                  "is not that of `model` (%016" PRIx64 "): the file was changed after the fit",
                  fingerprint);
    }
}

static bool check_head(JsonNode root) {
    if (!json_get(root.json, "coefficients")) {
        return error_set(root.error, ERROR_INVALID,
                         "not a model file, since it has no `coefficients`; meshfit fit, export "
                         "and run -o write one");
    }
    JsonNode version = json_require(json_member(root, "version"));
    uint64_t number = json_count(version, MODEL_FILE_VERSION, 0, UINT32_MAX);
    if (number < 1 || number > MODEL_FILE_VERSION) {
        json_fail(version, "is %" PRIu64 ", but this release reads 1 to %d", number,
                  MODEL_FILE_VERSION);
    }
    json_object(root, "version fingerprint model rows warning lambda coefficients standard_errors "
                      "linear intervals domain personal");
    return json_ok(root);
}

static FeatureMap *read_features(JsonNode root) {
    ModelSpec spec = {0};
    spec_read(json_require(json_member(root, "model")), &spec);
    if (json_ok(root)) {
        check_fingerprint(root, spec_fingerprint(&spec));
    }
    FeatureMap *features = json_ok(root) ? features_new(&spec, root.error) : NULL;
    spec_free(&spec);
    return features;
}

Model *model_from_json(const cJSON *json, Error *error) {
    JsonNode root = json_root(json, "", error);
    FeatureMap *features = check_head(root) ? read_features(root) : NULL;
    if (!features) {
        return NULL;
    }
    Estimate *estimate =
        estimate_new(features_width(features), spec_output_count(features_spec(features)));
    estimate->domain = domain_read(json_member(root, "domain"), features);
    read_estimate(root, estimate);
    Personal *personal = personal_read(json_member(root, "personal"), features, estimate);
    if ((estimate->linear || (personal && personal->estimate->linear)) && !fade_applies(features)) {
        json_fail(json_member(root, "linear"),
                  "needs `model.fade`, and both linear terms and others");
    }
    if (spec_class_count(features_spec(features)) && estimate->spreads) {
        json_fail(json_member(root, "intervals"), "does not go with classes");
    }
    Model *model = json_ok(root) ? model_new_personal(features, estimate, personal) : NULL;
    personal_release(personal);
    estimate_release(estimate);
    features_release(features);
    return model;
}

Model *model_load(const char *path, Error *error) {
    cJSON *json = file_read_json(path, MODEL_FILE_MAX_BYTES, error);
    if (!json) {
        return NULL;
    }
    Model *model = model_from_json(json, error);
    if (!model) {
        error_format_prefix(error, "%s", path);
    }
    cJSON_Delete(json);
    return model;
}

bool model_save(const Model *model, const char *path, Error *error) {
    cJSON *json = model_to_json(model);
    bool saved = file_replace_json(path, json, error);
    cJSON_Delete(json);
    return saved;
}
