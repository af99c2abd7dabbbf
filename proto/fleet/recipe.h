/* All that says how one model is learned: a `model` and a `learning` of the fleet file. A recipe
 * never changes, so any thread may read it. */
#pragma once

#include "proto/features/spec.h"
#include "proto/fit/method.h"

enum { MODEL_NAME_SIZE = 64, FLEET_MAX_MODELS = 32 };

/* The name of the model at the top of the fleet file, which serves when none is named. */
extern const char DEFAULT_MODEL_NAME[];

typedef struct {
    char name[MODEL_NAME_SIZE];
    cJSON *document; /* {"model": ..., "learning": ...}, as written */
    ModelSpec model;
    uint64_t fingerprint;
    Learning learning;
} Recipe;

/* Whether its agents have yet to find its inputs. */
static inline bool recipe_is_bare(const Recipe *recipe) {
    return recipe->model.input_count == 0;
}

/* Names go into paths, topics and queries, so they hold only letters, digits, `-` and `_`. */
bool model_name_check(const char *name, Error *error);

/* Reads the `model` and `learning` of an object, whose other keys are the caller's to check.
 * Returns NULL after an error. */
Recipe *recipe_read(JsonNode object, const char *name);
Recipe *recipe_from_json(const cJSON *object, const char *name, Error *error);
/* Its document, with the method named, so that it means the same whatever a later release takes an
 * absent one for. For the caller to delete. */
cJSON *recipe_to_lasting_json(const Recipe *recipe);
/* Takes NULL too. */
void recipe_free(Recipe *recipe);

/* Whether what was learned under `before` is of no use under `after`. If so, appends why. */
bool recipe_conflict(const Recipe *before, const Recipe *after, Buffer *why);
