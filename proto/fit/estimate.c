#include "proto/fit/estimate.h"

#include "proto/base/memory.h"
#include "proto/fit/fade.h"

#include <stdlib.h>
#include <string.h>

Estimate *estimate_new(size_t width, size_t target_count) {
    Estimate *estimate = mem_alloc(1, sizeof *estimate);
    estimate->references = 1;
    estimate->width = width;
    estimate->target_count = target_count;
    estimate->coefficients = mem_alloc(target_count * width, sizeof(double));
    estimate->lambda = mem_alloc(target_count, sizeof(double));
    return estimate;
}

Estimate *estimate_copy_fit(const Estimate *estimate) {
    Estimate *copy = estimate_new(estimate->width, estimate->target_count);
    copy->rows = estimate->rows;
    copy->domain = domain_copy(estimate->domain);
    if (estimate->linear) {
        copy->linear =
            mem_copy(estimate->linear, estimate->target_count * estimate_linear_width(estimate),
                     sizeof(double));
    }
    memcpy(copy->coefficients, estimate->coefficients,
           estimate->target_count * estimate->width * sizeof(double));
    memcpy(copy->lambda, estimate->lambda, estimate->target_count * sizeof(double));
    return copy;
}

Estimate *estimate_copy(const Estimate *estimate) {
    size_t size = estimate->target_count * estimate->width;
    Estimate *copy = estimate_copy_fit(estimate);
    memcpy(copy->warning, estimate->warning, sizeof copy->warning);
    if (estimate->standard_errors) {
        copy->standard_errors = mem_copy(estimate->standard_errors, size, sizeof(double));
    }
    if (estimate->spreads) {
        copy->spreads = mem_alloc(estimate->target_count, sizeof(Spread));
        for (size_t t = 0; t < estimate->target_count; t++) {
            copy->spreads[t] = spread_copy(&estimate->spreads[t], estimate->width);
        }
    }
    return copy;
}

Estimate *estimate_retain(const Estimate *estimate) {
    Estimate *shared = (Estimate *)estimate;
    shared->references++;
    return shared;
}

void estimate_release(const Estimate *estimate) {
    Estimate *shared = (Estimate *)estimate;
    if (!shared || --shared->references > 0) {
        return;
    }
    for (size_t t = 0; shared->spreads && t < shared->target_count; t++) {
        spread_free(&shared->spreads[t]);
    }
    free(shared->spreads);
    free(shared->coefficients);
    free(shared->lambda);
    free(shared->domain);
    free(shared->linear);
    free(shared->standard_errors);
    free(shared);
}

const char *estimate_warning(const Estimate *estimate) {
    if (estimate->warning[0]) {
        return estimate->warning;
    }
    return estimate->rows == 0 ? "too few rows: none has been learned" : NULL;
}

double estimate_level(const Estimate *estimate, const double *features, size_t target) {
    double distance = estimate->linear ? domain_distance(estimate->domain, features) : 0;
    return fade_levels(estimate, features, target, distance).level;
}
