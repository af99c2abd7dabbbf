/* Any `features` object is refused, or prints canonically and maps a row within its bounds. */
#include "proto/base/memory.h"
#include "proto/features/feature_json.h"
#include "proto/features/features.h"

#include <stdlib.h>

enum { INPUTS = 12, ROWS = 2, MAX_WORK = 4096 };

static bool is_quick_to_draw(const FeatureSpec *spec) {
    LayerPlan plan;
    Error error;
    if (spec->count == 0) {
        return true;
    }
    if (!feature_spec_plan(spec, INPUTS, &plan, &error)) {
        abort();
    }
    size_t work = 0;
    for (size_t i = 0; i < plan.count; i++) {
        work += shape_size(plan.shapes[i]) * shape_size(plan.shapes[i + 1]);
    }
    return work <= MAX_WORK;
}

static void map_rows(FeatureSpec features) {
    ColumnSpec columns[INPUTS];
    for (size_t i = 0; i < INPUTS; i++) {
        columns[i] = (ColumnSpec){.name = "x", .scale = 1};
    }
    ModelSpec spec = {.inputs = columns, .input_count = INPUTS, .features = features};
    Error error;
    FeatureMap *map = features_new(&spec, &error);
    if (!map || features_width(map) !=
                    features_linear_count(map) + features.count + features_columns(map).sparse) {
        abort();
    }
    double inputs[ROWS * INPUTS] = {1, -2, 1e300};
    double *design = mem_alloc(ROWS * features_width(map), sizeof(double));
    features_map(map, &(RowBlock){.count = ROWS, .input_count = INPUTS, .inputs = inputs}, design);
    free(design);
    features_release(map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Error error;
    cJSON *json = json_parse((Slice){(const char *)data, size}, &error);
    FeatureSpec spec = feature_spec_read(json_root(json, "", &error), INPUTS);
    cJSON_Delete(json);
    if (!json || error.kind != ERROR_NONE) {
        feature_spec_free(&spec);
        return 0;
    }
    cJSON *printed = feature_spec_to_json(&spec);
    FeatureSpec again = feature_spec_read(json_root(printed, "", &error), INPUTS);
    cJSON *reprinted = feature_spec_to_json(&again);
    if (error.kind != ERROR_NONE || !cJSON_Compare(printed, reprinted, true)) {
        abort();
    }
    cJSON_Delete(printed);
    cJSON_Delete(reprinted);
    if (is_quick_to_draw(&spec)) {
        map_rows(spec);
    }
    feature_spec_free(&spec);
    feature_spec_free(&again);
    return 0;
}
