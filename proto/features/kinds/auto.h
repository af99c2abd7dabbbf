/* Features learned from a sample: Fourier features with a width for each input, then the leaves of
 * a few trees. proto/shape/tune learns them. */
#pragma once

#include "proto/features/forest/forest.h"
#include "proto/features/kind.h"
#include "proto/features/network/network.h"

#define AUTO_KEYS FEATURE_KEYS " widths trees leaf_gain"

/* What FeatureSpec.learned points to. */
typedef struct {
    size_t dimension;
    double *widths; /* of each scaled input, in lengthscales */
    Forest forest;
    double leaf_gain; /* the value of a leaf that is set */
} AutoFeatures;

/* Widths of 1, and no trees. */
AutoFeatures *auto_features_new(size_t dimension);
/* The Fourier part, as one dense layer. `count` is above 0. */
bool auto_features_draw(const ModelSpec *spec, Network *network, Error *error);
