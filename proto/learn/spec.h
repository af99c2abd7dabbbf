/* `model` of the fleet file: what a row is, and how it becomes features. */
#pragma once

#include "proto/learn/feature_spec.h"

/* An input or a target: one number in each row of a RowBlock. */
typedef struct {
    char *name;
    double center; /* used as (value - center) / scale; 0 when the model has no intercept */
    double scale;
    double min; /* valid readings, and the clip of predictions; infinite when unbounded */
    double max;
    double fill;   /* replaces a missing input; NaN to skip the row */
    char **levels; /* of a categorical input, which becomes one 0/1 column for each level */
    size_t level_count;
} ColumnSpec;

typedef struct {
    ColumnSpec *inputs;
    size_t input_count;
    ColumnSpec *targets;
    size_t target_count;
    char **missing; /* sentinels beyond the built-in ones */
    size_t missing_count;
    bool intercept;
    FeatureSpec features;
} ModelSpec;

/* A numeric column with every default. It owns a copy of `name`. */
ColumnSpec column_spec_new(const char *name);
/* The length of a scaled input vector, with categories spread out. */
size_t spec_dimension(const ModelSpec *spec);
void spec_free(ModelSpec *spec);
