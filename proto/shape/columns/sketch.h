/* A small summary of one column: a uniform sample of its values, and how far they move in a row. */
#pragma once

#include "proto/base/random.h"

#include <stdbool.h>
#include <stddef.h>

/* Starts as {0}. The values of a category are the indexes of its levels. */
typedef struct {
    double *values;
    size_t count;
    size_t capacity;
    uint64_t seen;
    Random random;
    double travel; /* the sum of the distances between consecutive values */
    uint64_t steps;
} Sketch;

void sketch_add(Sketch *sketch, double value);
void sketch_add_step(Sketch *sketch, double from, double to, bool is_category);
/* Call it after the last value, and before any question. */
void sketch_finish(Sketch *sketch);
void sketch_free(Sketch *sketch);

/* NaN without values. */
double sketch_quantile(const Sketch *sketch, double share);
/* The median, or a category's commonest level. */
double sketch_typical(const Sketch *sketch, bool is_category);
/* Whether the value before is a better guess than the typical one. */
bool sketch_is_smooth(const Sketch *sketch, bool is_category);
