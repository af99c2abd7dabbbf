#include "daemon/node/setup.h"

#include "proto/base/memory.h"
#include "proto/features/spec_json.h"

#include <stdlib.h>

static void copy_settings(const cJSON *from, cJSON *to) {
    static const char *const KEYS[] = {"model", "learning"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        cJSON_DeleteItemFromObjectCaseSensitive(to, KEYS[i]);
        cJSON_AddItemToObject(to, KEYS[i], cJSON_Duplicate(json_get(from, KEYS[i]), true));
    }
}

cJSON *settings_of(const cJSON *document) {
    cJSON *settings = cJSON_CreateObject();
    copy_settings(document, settings);
    return settings;
}

Setup *setup_new(const Fleet *file, const cJSON *settings, Error *error) {
    cJSON *document = cJSON_Duplicate(file->document, true);
    copy_settings(settings, document);
    Setup *setup = setup_retain(mem_alloc(1, sizeof *setup));
    setup->fleet = fleet_from_json(document, file->path, error);
    cJSON_Delete(document);
    if (!setup->fleet || !(setup->map = features_new(&setup->fleet->recipe->model, error))) {
        setup_release(setup);
        return NULL;
    }
    return setup;
}

Setup *setup_retain(Setup *setup) {
    setup->references++;
    return setup;
}

void setup_release(Setup *setup) {
    if (setup && --setup->references == 0) {
        features_release(setup->map);
        fleet_free(setup->fleet);
        free(setup);
    }
}
