/* The kinds of features. A kind makes the columns that follow the intercept and the linear terms.
 * A new one needs a file in kinds/ that defines NAME_features, and a line in FEATURE_KINDS. */
#pragma once

#include "proto/base/json_read.h"
#include "proto/base/onnx_graph.h"
#include "proto/features/spec.h"

/* A kind's columns: the dense ones, then the sparse ones. In every row, `active` of the sparse
 * columns hold `value`, and the others are 0. */
typedef struct {
    size_t dense;
    size_t sparse;
    size_t active;
    double value;
} FeatureColumns;

/* Where a pass of rows goes. */
typedef struct {
    double *dense; /* rows that start `stride` numbers apart */
    size_t stride;
    uint32_t *active; /* rows x active places among the sparse columns, rising within a row */
    float *single;    /* NULL, or where the dense columns go instead */
} FeatureOutput;

/* The same in an ONNX graph. */
typedef struct {
    OnnxValue dense;
    OnnxValue active;
} FeatureTensors;

/* What a kind does with the state that it draws from a spec. Threads share the state. */
typedef struct {
    /* NULL after an error. `spec` outlives the state. */
    void *(*draw)(const ModelSpec *spec, FeatureColumns *columns, Error *error);
    void (*free)(void *state);
    /* `scaled` holds packed rows of scaled inputs. */
    void (*map)(const void *state, const double *scaled, size_t rows, FeatureOutput out);
    void (*name)(const void *state, size_t column, Buffer *out);
    FeatureTensors (*to_onnx)(const void *state, OnnxGraph *graph, OnnxValue scaled);
    /* Adds what was drawn to an object, for `meshfit features --weights`. */
    void (*add_weights)(const void *state, cJSON *json);
} FeatureMapper;

typedef struct {
    const char *keys; /* of `model.features`, separated by spaces */
    /* Adjusts the defaults that all kinds share. */
    void (*start)(FeatureSpec *spec);
    /* `spec` holds the defaults, and the keys in FEATURE_KEYS. */
    void (*read)(JsonNode node, size_t dimension, FeatureSpec *spec);
    /* Adds all keys but `kind`. Specs that mean the same must give the same JSON, and that must
     * never change: the fingerprint hashes it. */
    void (*write)(const FeatureSpec *spec, cJSON *json);
    /* For a kind that sets FeatureSpec.learned. */
    void *(*copy_learned)(const void *learned);
    void (*free_learned)(void *learned);
    const FeatureMapper *mapper; /* NULL if it adds no column */
} FeatureKindOps;

#define DECLARE_KIND(id, name) extern const FeatureKindOps name##_features;
FEATURE_KINDS(DECLARE_KIND)
#undef DECLARE_KIND

const FeatureKindOps *feature_kind(FeatureKind kind);

/* For the kinds' own files. */

#define FEATURE_KEYS "kind count seed lengthscale linear linear_gain"
/* Writes those. */
void feature_keys_write(const FeatureSpec *spec, cJSON *json);
/* A positive factor, far enough inside the range of doubles that weights and squares stay finite.
 */
double feature_scale_read(JsonNode node, double fallback);
