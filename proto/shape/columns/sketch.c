#include "proto/shape/columns/sketch.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_VALUES = 1024 };

void sketch_add(Sketch *sketch, double value) {
    if (sketch->seen++ == 0) {
        sketch->random = random_new(0, 0);
    }
    size_t slot = sketch->count < MAX_VALUES
                      ? sketch->count++
                      : random_below(&sketch->random, size_min(sketch->seen, SIZE_MAX));
    if (slot < MAX_VALUES) {
        sketch->values = mem_reserve(sketch->values, &sketch->capacity, slot + 1, sizeof value);
        sketch->values[slot] = value;
    }
}

static double distance(double a, double b, bool is_category) {
    return is_category ? a != b : fabs(a - b);
}

void sketch_add_step(Sketch *sketch, double from, double to, bool is_category) {
    sketch->travel += distance(from, to, is_category);
    sketch->steps++;
}

static int compare_values(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

void sketch_finish(Sketch *sketch) {
    if (sketch->count > 0) {
        qsort(sketch->values, sketch->count, sizeof(double), compare_values);
    }
}

void sketch_free(Sketch *sketch) {
    free(sketch->values);
}

double sketch_quantile(const Sketch *sketch, double share) {
    return sketch->count ? sketch->values[lround(share * (double)(sketch->count - 1))] : NAN;
}

double sketch_typical(const Sketch *sketch, bool is_category) {
    double typical = sketch_quantile(sketch, 0.5);
    for (size_t i = 0, run = 0, longest = 0; is_category && i < sketch->count; i++) {
        run = i > 0 && sketch->values[i] == sketch->values[i - 1] ? run + 1 : 1;
        if (run > longest) {
            longest = run;
            typical = sketch->values[i];
        }
    }
    return typical;
}

bool sketch_is_smooth(const Sketch *sketch, bool is_category) {
    double typical = sketch_typical(sketch, is_category);
    double off = 0;
    for (size_t i = 0; i < sketch->count; i++) {
        off += distance(sketch->values[i], typical, is_category);
    }
    return sketch->travel * (double)sketch->count < off * (double)sketch->steps;
}
