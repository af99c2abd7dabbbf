/* `model.features` of the fleet file. Plain data: it holds no pointers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { FEATURES_FOURIER, FEATURES_ELM, FEATURES_LAYERS, FEATURES_LINEAR } FeatureKind;

typedef struct {
    FeatureKind kind;
    size_t count; /* random features */
    uint64_t seed;
    double lengthscale; /* the width of every random kind: first-layer weights are divided by it */
    bool linear;        /* the scaled inputs stand beside the random features */
    double linear_gain;
} FeatureSpec;

/* A sensible start for `dimension` scaled inputs. */
FeatureSpec feature_spec_default(FeatureKind kind, size_t dimension, size_t count, uint64_t seed);
