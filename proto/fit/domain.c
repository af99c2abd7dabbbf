#include "proto/fit/domain.h"

#include "proto/base/memory.h"
#include "proto/fit/exact/problem.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In scaled units. An input that never varied, or that repeats another, still has this deviation,
 * so rounding puts no row far away. */
static const double LEAST_DEVIATION = 0.03;

static size_t number_count(const Domain *domain) {
    return 2 * domain->count + triangle_size(domain->joint);
}

static Domain *allocate(Domain shape) {
    Domain *domain = mem_alloc(1, sizeof shape + number_count(&shape) * sizeof(double));
    *domain = shape;
    domain->means = (double *)(domain + 1);
    domain->deviations = domain->means + shape.count;
    domain->whitening = domain->deviations + shape.count;
    return domain;
}

Domain *domain_empty(const FeatureMap *map) {
    const ModelSpec *spec = features_spec(map);
    size_t first = spec->intercept;
    size_t linear = features_linear_count(map);
    size_t count = linear ? linear : size_min(features_width(map) - first, DOMAIN_MAX_JOINT);
    double edges = spec->edge > 0 ? fmax(spec->fade_edge / spec->edge, 1) : 1;
    return allocate(
        (Domain){first, count, size_min(count, DOMAIN_MAX_JOINT), .fade_from = edges * edges});
}

Domain *domain_new(const FeatureMap *map, const double *means, const double *comoments,
                   double weight, double edge) {
    Domain *domain = domain_empty(map);
    double gain = features_linear_count(map) ? features_spec(map)->features.linear_gain : 1;
    double least = pow(LEAST_DEVIATION * gain, 2);
    int size = (int)triangle_size(domain->joint);
    cblas_daxpy(size, 1 / weight, comoments, 1, domain->whitening, 1);
    for (size_t j = 0; j < domain->count; j++) {
        size_t diagonal = triangle_size(j) + j;
        double variance = comoments[diagonal] / weight * (1 + 1e-10) + least;
        domain->means[j] = means[j];
        domain->deviations[j] = sqrt(variance);
        if (j < domain->joint) {
            domain->whitening[diagonal] = variance;
        }
    }
    /* A lower triangle by rows is LAPACK's upper one by columns. */
    int n = (int)domain->joint;
    bool ok = LAPACKE_dpptrf_work(LAPACK_COL_MAJOR, 'U', n, domain->whitening) == 0 &&
              LAPACKE_dtptri_work(LAPACK_COL_MAJOR, 'U', 'N', n, domain->whitening) == 0;
    cblas_dscal(size, 1 / edge, domain->whitening, 1);
    if (!ok || !all_finite(domain->means, number_count(domain))) {
        free(domain);
        return NULL;
    }
    return domain;
}

Domain *domain_copy(const Domain *domain) {
    Domain *copy = domain ? allocate(*domain) : NULL;
    if (copy) {
        memcpy(copy->means, domain->means, number_count(domain) * sizeof(double));
    }
    return copy;
}

/* The rows are too short to repay a call to BLAS. Four sums let the compiler use vectors. */
static inline double dot(const double *a, const double *b, size_t count) {
    double sums[4] = {0};
    size_t j = 0;
    for (; j + 4 <= count; j += 4) {
        for (size_t k = 0; k < 4; k++) {
            sums[k] += a[j + k] * b[j + k];
        }
    }
    double sum = sums[0] + sums[1] + sums[2] + sums[3];
    for (; j < count; j++) {
        sum += a[j] * b[j];
    }
    return sum;
}

#if defined(__x86_64__) && !defined(__clang__) /* as in vectors.h */
__attribute__((target_clones("avx2", "default")))
#endif
double
domain_distance(const Domain *domain, const double *features) {
    double offsets[DOMAIN_MAX_JOINT];
    for (size_t i = 0; i < domain->joint; i++) {
        offsets[i] = features[domain->first + i] - domain->means[i];
    }
    double distance = 0;
    const double *row = domain->whitening;
    for (size_t i = 0; i < domain->joint; row += ++i) {
        double white = dot(row, offsets, i + 1);
        distance += white * white;
    }
    return distance;
}

void domain_unwhiten(const Domain *domain, const double *white, double *columns) {
    int n = (int)domain->joint;
    cblas_dcopy(n, white, 1, columns, 1);
    cblas_dtpsv(CblasRowMajor, CblasLower, CblasNoTrans, CblasNonUnit, n, domain->whitening,
                columns, 1);
    cblas_daxpy(n, 1, domain->means, 1, columns, 1);
}
