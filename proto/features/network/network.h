/* A stack of fixed random layers. */
#pragma once

#include "proto/features/spec.h"

/* A layer reads `positions` windows of `fan_in` inputs. With weights, it maps each window to
 * spec.units outputs; a pool maps it to one. */
typedef struct {
    LayerSpec spec;
    size_t input_size;
    size_t output_size;
    size_t positions;
    size_t fan_in;
    uint32_t *windows; /* positions x fan_in indices of inputs; NULL in a dense layer */
    double *weights;   /* fan_in x units, row-major; NULL in a pool */
    double *biases;    /* one for each unit */
} Layer;

typedef struct {
    size_t count;
    Layer layers[FEATURE_MAX_LAYERS];
} Network;

/* Draws the weights from the model's seed. Stored models depend on every draw and on their order,
 * which golden tests pin. */
bool network_draw(const ModelSpec *spec, Network *network, Error *error);
void network_free(Network *network);

/* The numbers of scratch space that network_apply() needs for `rows` rows. */
size_t network_scratch_size(const Network *network, size_t rows);
/* Maps packed rows of scaled inputs to rows of `out` that start `out_stride` numbers apart. The
 * network has at least one layer. */
void network_apply(const Network *network, const double *inputs, size_t rows, double *scratch,
                   double *out, size_t out_stride);
/* The same into floats. Fourier features are also computed in them. */
void network_apply_single(const Network *network, const double *inputs, size_t rows, float *out,
                          size_t out_stride);
