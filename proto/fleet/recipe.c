#include "proto/fleet/recipe.h"

#include "proto/base/memory.h"
#include "proto/features/spec_json.h"
#include "proto/fit/learning_json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char DEFAULT_MODEL_NAME[] = "default";

bool model_name_check(const char *name, Error *error) {
    static const char ALLOWED[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    size_t length = strlen(name);
    return (length > 0 && length < MODEL_NAME_SIZE && strspn(name, ALLOWED) == length) ||
           error_set(error, ERROR_USAGE,
                     "a model's name has 1 to %d letters, digits, \"-\" and \"_\"",
                     MODEL_NAME_SIZE - 1);
}

Recipe *recipe_read(JsonNode object, const char *name) {
    JsonNode model = json_require(json_member(object, "model"));
    JsonNode learning = json_member(object, "learning");
    Recipe *recipe = mem_alloc(1, sizeof *recipe);
    snprintf(recipe->name, sizeof recipe->name, "%s", name);
    spec_read(model, &recipe->model);
    recipe->learning = learning_from_file(learning, &recipe->model);
    if (!json_ok(object)) {
        recipe_free(recipe);
        return NULL;
    }
    recipe->fingerprint = spec_fingerprint(&recipe->model);
    recipe->document = cJSON_CreateObject();
    cJSON_AddItemToObject(recipe->document, "model", cJSON_Duplicate(model.json, true));
    cJSON_AddItemToObject(recipe->document, "learning", cJSON_Duplicate(learning.json, true));
    return recipe;
}

Recipe *recipe_from_json(const cJSON *object, const char *name, Error *error) {
    return recipe_read(json_root(object, "", error), name);
}

cJSON *recipe_to_lasting_json(const Recipe *recipe) {
    cJSON *document = cJSON_Duplicate(recipe->document, true);
    if (!cJSON_IsObject(json_get(document, "learning"))) {
        json_set(document, "learning", cJSON_CreateObject());
    }
    json_set(json_get(document, "learning"), "method",
             cJSON_CreateString(METHOD_NAMES[recipe->learning.method]));
    return document;
}

void recipe_free(Recipe *recipe) {
    if (recipe) {
        cJSON_Delete(recipe->document);
        spec_free(&recipe->model);
        free(recipe);
    }
}

bool recipe_conflict(const Recipe *before, const Recipe *after, Buffer *why) {
    size_t start = why->size;
    if (before->fingerprint != after->fingerprint) {
        spec_describe_difference(&before->model, &after->model, why);
    }
    const Learning *was = &before->learning;
    const Learning *is = &after->learning;
    const char *key = learning_conflict(was, is);
    if (key) {
        buffer_printf(why, "%slearning.%s changed", why->size > start ? "; " : "", key);
    }
    if (was->method != is->method) {
        buffer_printf(why, " from %s to %s", METHOD_NAMES[was->method], METHOD_NAMES[is->method]);
    }
    return key || before->fingerprint != after->fingerprint;
}
