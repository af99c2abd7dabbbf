/* The product of rows and a layer's weights. */
#pragma once

#include "proto/features/network/network.h"

/* out = in W, for packed rows of fan_in numbers, into rows that start `stride` numbers apart. */
void product_apply(const Layer *layer, const double *in, size_t rows, double *out, size_t stride);
/* The same in floats, for a dense layer. `weights` stand in for its own. */
void product_apply_single(const Layer *layer, const float *weights, const double *in, size_t rows,
                          float *out, size_t stride);
