#include "proto/features/features.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/features/spec_json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Rows that pass through all layers together, so that each finds its input in the cache. */
enum { PASS_ROWS = 64 };

struct FeatureMap {
    _Atomic size_t references;
    ModelSpec spec;
    uint64_t fingerprint;
    size_t dimension;
    size_t linear_count;
    size_t width;
    FeatureColumns columns;
    const FeatureMapper *mapper; /* NULL without columns of a kind */
    void *state;
};

static FeatureMap *draw(const ModelSpec *spec, Error *error) {
    FeatureMap *map = mem_alloc(1, sizeof *map);
    map->references = 1;
    map->spec = spec_copy(spec);
    map->mapper = feature_kind(spec->features.kind)->mapper;
    map->state = map->mapper ? map->mapper->draw(&map->spec, &map->columns, error) : NULL;
    if (map->mapper && !map->state) {
        error_format_prefix(error, "model.features");
        features_release(map);
        return NULL;
    }
    map->fingerprint = spec_fingerprint(spec);
    map->dimension = spec_dimension(spec);
    map->linear_count = spec->features.linear || !map->mapper ? map->dimension : 0;
    map->width = spec->intercept + map->linear_count + map->columns.dense + map->columns.sparse;
    return map;
}

FeatureMap *features_new(const ModelSpec *spec, Error *error) {
    if (spec->input_count == 0) {
        error_format(error, ERROR_INVALID,
                     "the model has no inputs yet, since its agents find them in their first rows. "
                     "`meshfit export` fetches what they have made, and `meshfit init FILE...` "
                     "chooses inputs from files");
        return NULL;
    }
    return draw(spec, error);
}

FeatureMap *features_new_bare(const ModelSpec *spec) {
    Error none;
    ModelSpec constant = *spec;
    constant.intercept = true;
    constant.features = feature_spec_default(FEATURES_LINEAR, 0, 0, 0);
    return draw(&constant, &none);
}

FeatureMap *features_retain(const FeatureMap *map) {
    FeatureMap *shared = (FeatureMap *)map;
    shared->references++;
    return shared;
}

void features_release(const FeatureMap *map) {
    FeatureMap *shared = (FeatureMap *)map;
    if (shared && --shared->references == 0) {
        if (shared->state) {
            shared->mapper->free(shared->state);
        }
        spec_free(&shared->spec);
        free(shared);
    }
}

const ModelSpec *features_spec(const FeatureMap *map) {
    return &map->spec;
}

uint64_t features_fingerprint(const FeatureMap *map) {
    return map->fingerprint;
}

size_t features_width(const FeatureMap *map) {
    return map->width;
}

size_t features_linear_count(const FeatureMap *map) {
    return map->linear_count;
}

FeatureColumns features_columns(const FeatureMap *map) {
    return map->columns;
}

FeatureTensors features_to_onnx(const FeatureMap *map, OnnxGraph *graph, OnnxValue scaled) {
    return map->mapper ? map->mapper->to_onnx(map->state, graph, scaled) : (FeatureTensors){0};
}

void features_add_weights(const FeatureMap *map, cJSON *json) {
    if (map->mapper) {
        map->mapper->add_weights(map->state, json);
    }
    if (!json_get(json, "layers")) {
        cJSON_AddArrayToObject(json, "layers");
    }
}

void features_name(const FeatureMap *map, size_t column, Buffer *out) {
    if (map->spec.intercept && column == 0) {
        buffer_append_text(out, "intercept");
        return;
    }
    column -= map->spec.intercept;
    if (column >= map->linear_count) {
        map->mapper->name(map->state, column - map->linear_count, out);
        return;
    }
    const ColumnSpec *input = map->spec.inputs;
    for (; column >= size_max(input->level_count, 1); input++) {
        column -= size_max(input->level_count, 1);
    }
    buffer_append_text(out, input->name);
    if (input->level_count) {
        buffer_printf(out, "=%s", input->levels[column]);
    }
}

static void scale_inputs(const ModelSpec *spec, const double *inputs, double *scaled) {
    for (size_t i = 0; i < spec->input_count; i++) {
        const ColumnSpec *column = &spec->inputs[i];
        size_t levels = column->level_count;
        if (levels == 0) {
            *scaled++ = column_scaled(column, inputs[i]);
            continue;
        }
        double others = isnan(inputs[i]) ? NAN : 0;
        for (size_t level = 0; level < levels; level++) {
            scaled[level] = others;
        }
        if (inputs[i] >= 0 && inputs[i] < (double)levels) {
            size_t level = (size_t)inputs[i];
            scaled[level] = inputs[i] == (double)level;
        }
        scaled += levels;
    }
}

void features_scale_inputs(const ModelSpec *spec, const RowBlock *rows, double *scaled) {
    size_t dimension = spec_dimension(spec);
    for (size_t row = 0; row < rows->count; row++) {
        scale_inputs(spec, rows->inputs + row * rows->input_count, scaled + row * dimension);
    }
}

void features_map_scaled(const FeatureMap *map, const double *scaled, size_t rows, double *design,
                         uint32_t *active) {
    const FeatureColumns *columns = &map->columns;
    size_t intercept = map->spec.intercept;
    if (map->mapper) {
        map->mapper->map(
            map->state, scaled, rows,
            (FeatureOutput){design + intercept + map->linear_count, map->width, active, NULL});
    }
    double gain = map->spec.features.linear_gain;
    for (size_t row = 0; row < rows; row++, design += map->width, scaled += map->dimension) {
        if (intercept) {
            design[0] = 1;
        }
        for (size_t i = 0; i < map->linear_count; i++) {
            design[intercept + i] = gain * scaled[i];
        }
        double *sparse = design + map->width - columns->sparse;
        for (size_t i = 0; i < columns->active; i++) {
            sparse[*active++] = columns->value;
        }
    }
}

void features_map_active(const FeatureMap *map, const RowBlock *rows, double *design,
                         uint32_t *active) {
    size_t pass = size_min(rows->count, PASS_ROWS);
    double *scaled = mem_resize(NULL, pass * map->dimension + 1, sizeof(double));
    for (size_t first = 0; first < rows->count; first += pass) {
        RowBlock part = block_view(rows, first, size_min(pass, rows->count - first));
        features_scale_inputs(&map->spec, &part, scaled);
        for (size_t end = first + 1; end <= first + part.count; end++) {
            memset(design + end * map->width - map->columns.sparse, 0,
                   map->columns.sparse * sizeof *design);
        }
        features_map_scaled(map, scaled, part.count, design + first * map->width,
                            active + first * map->columns.active);
    }
    free(scaled);
}

void features_map_single(const FeatureMap *map, const RowBlock *rows, float *design, size_t stride,
                         uint32_t *active) {
    double *scaled = mem_resize(NULL, rows->count * map->dimension + 1, sizeof(double));
    features_scale_inputs(&map->spec, rows, scaled);
    if (map->mapper) {
        map->mapper->map(map->state, scaled, rows->count,
                         (FeatureOutput){NULL, stride, active, design + map->linear_count});
    }
    double gain = map->spec.features.linear_gain;
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t i = 0; i < map->linear_count; i++) {
            design[row * stride + i] = (float)(gain * scaled[row * map->dimension + i]);
        }
    }
    free(scaled);
}

void features_map(const FeatureMap *map, const RowBlock *rows, double *design) {
    uint32_t *active = mem_resize(NULL, rows->count * map->columns.active + 1, sizeof *active);
    features_map_active(map, rows, design, active);
    free(active);
}

void features_scale_targets(const FeatureMap *map, const RowBlock *rows, double *scaled) {
    const ColumnSpec *targets = map->spec.targets;
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t k = 0; k < rows->target_count; k++) {
            size_t at = row * rows->target_count + k;
            scaled[at] = column_scaled(&targets[k], rows->targets[at]);
        }
    }
}
