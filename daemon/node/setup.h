/* A fleet file with the model and learning that one generation of the state runs under. It never
 * changes, so pool threads may read it; only the loop's thread takes and releases references. */
#pragma once

#include "proto/features/features.h"
#include "proto/fleet/fleet.h"

typedef struct {
    Fleet *fleet;
    FeatureMap *map;
    size_t references;
} Setup;

/* The `model` and `learning` of a fleet document, as an object for the caller to delete. */
cJSON *settings_of(const cJSON *document);
/* `file` with `settings` in place of its own. */
Setup *setup_new(const Fleet *file, const cJSON *settings, Error *error);
Setup *setup_retain(Setup *setup);
/* Takes NULL too. */
void setup_release(Setup *setup);
