/* The map from rows to the design matrix: intercept, linear terms, and the columns of a kind. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/features/block.h"
#include "proto/features/kind.h"

/* Never changes once made, and counts its references atomically, so threads may share it. */
typedef struct FeatureMap FeatureMap;

/* Keeps a copy of `spec`. */
FeatureMap *features_new(const ModelSpec *spec, Error *error);
/* For a model with no inputs yet, which that refuses: a constant alone. */
FeatureMap *features_new_bare(const ModelSpec *spec);
FeatureMap *features_retain(const FeatureMap *map);
/* Takes NULL too. */
void features_release(const FeatureMap *map);
const ModelSpec *features_spec(const FeatureMap *map);
uint64_t features_fingerprint(const FeatureMap *map);
/* Columns of the design matrix. The intercept, if any, is column 0. */
size_t features_width(const FeatureMap *map);
/* How many of them are linear terms. Those follow the intercept. */
size_t features_linear_count(const FeatureMap *map);
/* The rest, which are the kind's. */
FeatureColumns features_columns(const FeatureMap *map);
/* Appends "intercept", an input's name, "input=level", or the kind's name for it, such as "h1". */
void features_name(const FeatureMap *map, size_t column, Buffer *out);
/* See FeatureMapper. */
FeatureTensors features_to_onnx(const FeatureMap *map, OnnxGraph *graph, OnnxValue scaled);
void features_add_weights(const FeatureMap *map, cJSON *json);

/* Rows to map at a time, so that the design matrix stays in cache. */
enum { FEATURE_CHUNK_ROWS = 256 };

/* Writes rows->count x width numbers, row-major, for any number of rows. A category outside its
 * levels sets none of its columns. */
void features_map(const FeatureMap *map, const RowBlock *rows, double *design);
/* The same, and also which of the sparse columns are set: see FeatureOutput. */
void features_map_active(const FeatureMap *map, const RowBlock *rows, double *design,
                         uint32_t *active);
/* The same from scaled inputs, for a few rows whose sparse columns are all 0 in `design`. */
void features_map_scaled(const FeatureMap *map, const double *scaled, size_t rows, double *design,
                         uint32_t *active);
/* For a few hundred rows: the linear terms and the dense columns alone, as floats, in rows that
 * start `stride` numbers apart. */
void features_map_single(const FeatureMap *map, const RowBlock *rows, float *design, size_t stride,
                         uint32_t *active);
/* Writes the scaled inputs: rows->count x spec_dimension() numbers, row-major. */
void features_scale_inputs(const ModelSpec *spec, const RowBlock *rows, double *scaled);
/* Writes the scaled targets: rows->count x target_count numbers, row-major. */
void features_scale_targets(const FeatureMap *map, const RowBlock *rows, double *scaled);
