#include "proto/fleet/targets.h"

#include "proto/base/memory.h"

#include <math.h>

void targets_describe(const ModelSpec *spec, cJSON *json) {
    cJSON *names = cJSON_AddArrayToObject(json, "targets");
    double squares = 0;
    for (size_t i = 0; i < spec->target_count; i++) {
        cJSON_AddItemToArray(names, cJSON_CreateString(spec->targets[i].name));
        squares += pow(spec->targets[i].scale, 2) / (double)spec->target_count;
    }
    cJSON_AddNumberToObject(json, "target_scale", sqrt(squares));
    cJSON_AddBoolToObject(json, "has_classes", spec_class_count(spec) > 0);
}

cJSON *targets_copy(const cJSON *json) {
    static const char *const KEYS[] = {"targets", "target_scale", "has_classes"};
    cJSON *copy = cJSON_CreateObject();
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        cJSON_AddItemToObject(copy, KEYS[i], cJSON_Duplicate(json_get(json, KEYS[i]), true));
    }
    return copy;
}
