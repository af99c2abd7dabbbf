#include "proto/features/network/network.h"

#include "proto/base/memory.h"
#include "proto/features/network/activation.h"
#include "proto/features/network/cosine.h"
#include "proto/features/network/product.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* out = g(in W + b), for `rows` rows of fan_in numbers. */
static void apply_units(const Layer *layer, const double *in, size_t rows, double *out,
                        size_t out_stride) {
    product_apply(layer, in, rows, out, out_stride);
    for (size_t row = 0; row < rows; row++) {
        activation_apply(&layer->spec, layer->biases, out + row * out_stride);
    }
}

static void pool_row(const Layer *layer, const double *in, double *out) {
    for (size_t position = 0; position < layer->positions; position++) {
        const uint32_t *window = layer->windows + position * layer->fan_in;
        double sum = 0;
        double largest = -INFINITY;
        for (size_t i = 0; i < layer->fan_in; i++) {
            sum += in[window[i]];
            largest = in[window[i]] > largest ? in[window[i]] : largest;
        }
        bool takes_mean = layer->spec.kind == LAYER_MEAN_POOL || isnan(sum);
        out[position] = takes_mean ? sum / (double)layer->fan_in : largest;
    }
}

static void apply_layer(const Layer *layer, const double *in, size_t rows, double *gathered,
                        double *out, size_t out_stride) {
    if (layer->spec.kind == LAYER_DENSE) {
        apply_units(layer, in, rows, out, out_stride);
        return;
    }
    for (size_t row = 0; row < rows; row++, in += layer->input_size, out += out_stride) {
        if (layer->spec.kind == LAYER_CONV) {
            for (size_t i = 0; i < layer->positions * layer->fan_in; i++) {
                gathered[i] = in[layer->windows[i]];
            }
            apply_units(layer, gathered, layer->positions, out, layer->spec.units);
        } else {
            pool_row(layer, in, out);
        }
    }
}

static size_t widest_hidden_layer(const Network *network) {
    size_t widest = 0;
    for (size_t i = 0; i + 1 < network->count; i++) {
        widest = size_max(widest, network->layers[i].output_size);
    }
    return widest;
}

/* Two buffers that hidden layers write in turn, then the windows of one row. */
size_t network_scratch_size(const Network *network, size_t rows) {
    size_t gathered = 0;
    for (size_t i = 0; i < network->count; i++) {
        const Layer *layer = &network->layers[i];
        if (layer->spec.kind == LAYER_CONV) {
            gathered = size_max(gathered, layer->positions * layer->fan_in);
        }
    }
    return 2 * rows * widest_hidden_layer(network) + gathered;
}

void network_apply(const Network *network, const double *inputs, size_t rows, double *scratch,
                   double *out, size_t out_stride) {
    size_t buffer_size = rows * widest_hidden_layer(network);
    double *gathered = scratch + 2 * buffer_size;
    size_t last = network->count - 1;
    for (size_t i = 0; i < last; i++) {
        const Layer *layer = &network->layers[i];
        double *hidden = scratch + i % 2 * buffer_size;
        apply_layer(layer, inputs, rows, gathered, hidden, layer->output_size);
        inputs = hidden;
    }
    apply_layer(&network->layers[last], inputs, rows, gathered, out, out_stride);
}

static void narrow(const double *values, size_t count, double scale, float *out) {
    for (size_t i = 0; i < count; i++) {
        out[i] = (float)(scale * values[i]);
    }
}

static void apply_cosines_single(const Layer *layer, const double *in, size_t rows, float *out,
                                 size_t out_stride) {
    size_t units = layer->spec.units;
    size_t fan_in = layer->fan_in;
    float *weights = mem_resize(NULL, (fan_in + 1) * units, sizeof *weights);
    float *phases = weights + fan_in * units;
    narrow(layer->weights, fan_in * units, M_1_PI / 2, weights);
    narrow(layer->biases, units, M_1_PI / 2, phases);
    product_apply_single(layer, weights, in, rows, out, out_stride);
    for (size_t row = 0; row < rows; row++) {
        cosine_apply_single((float)M_SQRT2, phases, out + row * out_stride, units);
    }
    free(weights);
}

void network_apply_single(const Network *network, const double *inputs, size_t rows, float *out,
                          size_t out_stride) {
    const Layer *last = &network->layers[network->count - 1];
    if (network->count == 1 && last->spec.kind == LAYER_DENSE &&
        last->spec.activation == ACTIVATION_COSINE) {
        apply_cosines_single(last, inputs, rows, out, out_stride);
        return;
    }
    size_t size = last->output_size;
    double *wide =
        mem_resize(NULL, rows * size + network_scratch_size(network, rows), sizeof *wide);
    network_apply(network, inputs, rows, wide + rows * size, wide, size);
    for (size_t row = 0; row < rows; row++) {
        narrow(wide + row * size, size, 1, out + row * out_stride);
    }
    free(wide);
}

void network_free(Network *network) {
    for (size_t i = 0; i < network->count; i++) {
        free(network->layers[i].windows);
        free(network->layers[i].weights);
        free(network->layers[i].biases);
    }
    network->count = 0;
}
