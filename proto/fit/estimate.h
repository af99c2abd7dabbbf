/* What learning yields under any method. */
#pragma once

#include "proto/fit/domain.h"
#include "proto/fit/spread.h"

enum { ESTIMATE_WARNING_SIZE = 256 };

typedef struct {
    _Atomic size_t references;
    size_t width;
    size_t target_count;
    uint64_t rows;
    uint64_t epoch; /* if above 0, one learner's estimates that share it are as good as equal */
    double *coefficients; /* target_count x width, on scaled targets */
    double *lambda;       /* one for each target */
    /* Both are NULL under consensus, and while the rows leave no degree of freedom. */
    double *standard_errors; /* shaped as `coefficients` */
    Spread *spreads;         /* one for each target */
    Domain *domain;          /* NULL without model.edge, and under consensus */
    double *linear;          /* the fit that predictions fade to (see fade.h), or NULL */
    char warning[ESTIMATE_WARNING_SIZE]; /* too few rows, ill-conditioning; or empty */
} Estimate;

/* All zero. */
Estimate *estimate_new(size_t width, size_t target_count);
Estimate *estimate_copy(const Estimate *estimate);
/* A copy of what gives its predictions, without standard errors, spreads and warning. */
Estimate *estimate_copy_fit(const Estimate *estimate);
Estimate *estimate_retain(const Estimate *estimate);
/* Takes NULL too. */
void estimate_release(const Estimate *estimate);
/* What to tell whoever relies on it, or NULL: its `warning`, or that it has learned no row. */
const char *estimate_warning(const Estimate *estimate);
/* The coefficients that `linear` has for each target: the intercept and the linear terms. */
static inline size_t estimate_linear_width(const Estimate *estimate) {
    return estimate->domain->first + estimate->domain->count;
}
/* The scaled prediction of a target, from one row of the design. */
double estimate_level(const Estimate *estimate, const double *features, size_t target);
