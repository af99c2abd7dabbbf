#include "proto/features/network/mapper.h"

#include "proto/base/memory.h"
#include "proto/features/network/layer_json.h"
#include "proto/features/network/network.h"

#include <math.h>
#include <stdlib.h>

static void *draw(const ModelSpec *spec, FeatureColumns *columns, Error *error) {
    Network network;
    if (!network_draw(spec, &network, error)) {
        return NULL;
    }
    columns->dense = network.layers[network.count - 1].output_size;
    return mem_copy(&network, 1, sizeof network);
}

static void free_state(void *network) {
    network_free(network);
    free(network);
}

static void map(const void *network, const double *scaled, size_t rows, FeatureOutput out) {
    if (out.single) {
        network_apply_single(network, scaled, rows, out.single, out.stride);
        return;
    }
    double *scratch = mem_resize(NULL, network_scratch_size(network, rows) + 1, sizeof(double));
    network_apply(network, scaled, rows, scratch, out.dense, out.stride);
    free(scratch);
}

static void name(const void *network, size_t column, Buffer *out) {
    (void)network;
    buffer_printf(out, "h%zu", column + 1);
}

/* Older releases of onnxruntime have Sin and Max for doubles, but not Cos or Relu. */
static OnnxValue activate(OnnxGraph *graph, const LayerSpec *layer, OnnxValue value) {
    switch (layer->activation) {
    case ACTIVATION_COSINE:
        value = onnx_unary(graph, "Sin", onnx_with_number(graph, "Add", value, M_PI_2));
        return onnx_with_number(graph, "Mul", value, M_SQRT2);
    case ACTIVATION_RELU:
        return onnx_with_number(graph, "Max", value, 0);
    case ACTIVATION_POWER:
        return onnx_with_number(graph, "Pow", value, layer->power);
    case ACTIVATION_SIGMOID:
        return onnx_unary(graph, "Sigmoid", value);
    default:
        return onnx_unary(graph, "Tanh", value);
    }
}

/* Windows are gathered, since onnxruntime convolves and pools only in single precision. */
static OnnxValue apply_layer(OnnxGraph *graph, const Layer *layer, OnnxValue value) {
    if (layer->windows) {
        OnnxValue windows = onnx_indices(graph, layer->windows, layer->positions, layer->fan_in);
        value = onnx_gather(graph, value, windows);
    }
    if (layer->weights) {
        size_t units = layer->spec.units;
        OnnxValue weights = onnx_doubles(graph, layer->weights, layer->fan_in, units);
        value = onnx_binary(graph, "MatMul", value, weights);
        value = onnx_with_vector(graph, "Add", value, layer->biases, units);
        value = activate(graph, &layer->spec, value);
    } else {
        bool is_max = layer->spec.kind == LAYER_MAX_POOL;
        value = onnx_reduce(graph, is_max ? "ReduceMax" : "ReduceMean", value);
    }
    return layer->windows ? onnx_unary(graph, "Flatten", value) : value;
}

static FeatureTensors to_onnx(const void *state, OnnxGraph *graph, OnnxValue value) {
    const Network *network = state;
    for (size_t i = 0; i < network->count; i++) {
        value = apply_layer(graph, &network->layers[i], value);
    }
    return (FeatureTensors){.dense = value};
}

static void add_weights(const void *state, cJSON *object) {
    const Network *network = state;
    cJSON *layers = cJSON_AddArrayToObject(object, "layers");
    for (const Layer *layer = network->layers; layer < network->layers + network->count; layer++) {
        cJSON *json = layer_append(layers, &layer->spec);
        if (!layer->weights) {
            continue;
        }
        size_t units = layer->spec.units;
        cJSON *matrix = cJSON_AddArrayToObject(json, "matrix");
        for (size_t i = 0; i < layer->fan_in; i++) {
            cJSON_AddItemToArray(matrix,
                                 cJSON_CreateDoubleArray(layer->weights + i * units, (int)units));
        }
        json_add_doubles(json, "biases", layer->biases, units);
    }
}

const FeatureMapper network_mapper = {draw, free_state, map, name, to_onnx, add_weights};
