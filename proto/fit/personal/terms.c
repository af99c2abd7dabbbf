#include "proto/fit/personal/terms.h"

#include "proto/base/memory.h"
#include "proto/fit/exact/problem.h"

#include <cblas.h>
#include <float.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>

enum { KIND_OFFSET, KIND_GAIN, KIND_SLOPE, KIND_GAIN_CHANGE, KIND_COUNT };
enum { MAX_ROUNDS = 24 };

/* How far devices of one make usually lie apart, in scaled units: a tenth of the target's spread,
 * a fifth in gain, and little in their response to any one input. This counts for as much as
 * PRIOR_TERMS terms that the rows determine, so clear evidence overrules it. */
static const double USUAL_DEVIATIONS[KIND_COUNT] = {0.1, 0.2, 0.01, 0.003};
static const double PRIOR_TERMS = 4;
/* The usual noise counts as this many rows. A first day of calm readings proves little. */
static const double PRIOR_ROWS = 1;
/* Where the model is nearly straight over a device's rows, other terms can stand in for it. A gain
 * could then cancel it for the sake of a slight error, and with it all its curves elsewhere. So the
 * gain is also fitted to this share of rows that have none. */
static const double GAIN_BALLAST = 0.01;
static const double SETTLED_CHANGE = 0.05;

size_t terms_input_count(const FeatureMap *map) {
    return features_linear_count(map) <= TERMS_MAX_INPUTS ? features_linear_count(map) : 0;
}

size_t terms_count(const FeatureMap *map) {
    return TERM_FIRST_SLOPE + 2 * terms_input_count(map);
}

void terms_of_row(const FeatureMap *map, const double *features, double level, double *terms) {
    const ModelSpec *spec = features_spec(map);
    size_t inputs = terms_input_count(map);
    terms[TERM_OFFSET] = spec->intercept;
    terms[TERM_GAIN] = level;
    for (size_t j = 0; j < inputs; j++) {
        double scaled = features[spec->intercept + j] / spec->features.linear_gain;
        terms[TERM_FIRST_SLOPE + j] = scaled;
        terms[TERM_FIRST_SLOPE + inputs + j] = scaled * level;
    }
}

typedef struct {
    const TermProblem *problem;
    double dependence;
    double noise;
    double priors[KIND_COUNT]; /* variances */
    double *factor;
} Search;

static size_t kind_of(const TermProblem *problem, size_t term) {
    return term < TERM_FIRST_SLOPE                          ? term
           : term < TERM_FIRST_SLOPE + problem->input_count ? KIND_SLOPE
                                                            : KIND_GAIN_CHANGE;
}

static double usual_variance(size_t kind) {
    return USUAL_DEVIATIONS[kind] * USUAL_DEVIATIONS[kind];
}

static double moment(const TermProblem *problem, size_t i, size_t j) {
    double ballast = i == TERM_GAIN && j == TERM_GAIN ? GAIN_BALLAST * problem->rows : 0;
    return problem->moments[i * (problem->count + 1) + j] + ballast;
}

static double squared_error(const TermProblem *problem, const double *weights) {
    size_t n = problem->count;
    double sum = moment(problem, n, n);
    for (size_t i = 0; i < n; i++) {
        double fitted = cblas_ddot((int)n, problem->moments + i * (n + 1), 1, weights, 1);
        sum += weights[i] * (fitted - 2 * moment(problem, i, n));
    }
    return fmax(sum, DBL_EPSILON * moment(problem, n, n));
}

/* Solves under the present variances, then moves them. Returns how far, or NaN on a failure. */
static double take_round(Search *search, TermFit *fit) {
    const TermProblem *problem = search->problem;
    size_t n = problem->count;
    double *factor = search->factor;
    double share = 1 / (search->noise * search->dependence);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j <= i; j++) {
            factor[i * n + j] = share * moment(problem, i, j);
        }
        /* The second part keeps terms that repeat each other apart, where there is no noise. */
        factor[i * n + i] += 1 / search->priors[kind_of(problem, i)] + 1e-12 * factor[i * n + i];
        fit->weights[i] = share * moment(problem, i, n);
    }
    if (LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'U', (int)n, 1, factor, (int)n, fit->weights,
                           (int)n) ||
        LAPACKE_dtrtri_work(LAPACK_COL_MAJOR, 'U', 'N', (int)n, factor, (int)n)) {
        return NAN;
    }
    double rows = (problem->rows + PRIOR_ROWS) / search->dependence;
    double error = (squared_error(problem, fit->weights) + PRIOR_ROWS * problem->usual_noise) /
                   search->dependence;
    double cost = rows * log(search->noise) + error / search->noise;
    double squares[KIND_COUNT] = {0};
    double determined[KIND_COUNT] = {0};
    for (size_t i = 0; i < n; i++) {
        size_t kind = kind_of(problem, i);
        const double *column = factor + i * n + i;
        double variance = cblas_ddot((int)(n - i), column, (int)n, column, (int)n);
        squares[kind] += fit->weights[i] * fit->weights[i];
        determined[kind] += fmax(1 - variance / search->priors[kind], 0);
        cost += log(search->priors[kind] / (*column * *column));
    }
    double change = 0;
    fit->parameters = 0;
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        double spread = squares[kind] + PRIOR_TERMS * usual_variance(kind);
        double prior = spread / (determined[kind] + PRIOR_TERMS);
        cost += spread / search->priors[kind] + PRIOR_TERMS * log(search->priors[kind]);
        change += fabs(log(prior / search->priors[kind]));
        search->priors[kind] = prior;
        fit->parameters += determined[kind];
    }
    double noise = error / fmax(rows - fit->parameters, PRIOR_ROWS);
    change += fabs(log(noise / search->noise));
    search->noise = noise;
    fit->gain_prior = search->priors[KIND_GAIN];
    fit->log_evidence = -cost / 2;
    return change;
}

/* Narrow priors confirm themselves, so the search starts where any one term could explain all. */
TermFit terms_fit(const TermProblem *problem, double dependence) {
    size_t n = problem->count;
    double error = moment(problem, n, n);
    Search search = {problem, dependence, .factor = mem_alloc(n * n, sizeof(double)),
                     .noise = (error + problem->usual_noise) / (problem->rows + PRIOR_ROWS)};
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        search.priors[kind] = usual_variance(kind);
    }
    for (size_t i = 0; i < n; i++) {
        double *prior = &search.priors[kind_of(problem, i)];
        *prior = fmax(*prior, error / fmax(moment(problem, i, i), problem->rows));
    }
    TermFit fit = {0};
    double change = INFINITY;
    for (size_t round = 0; round < MAX_ROUNDS && change > SETTLED_CHANGE; round++) {
        change = take_round(&search, &fit);
    }
    free(search.factor);
    bool is_sound = isfinite(change) && all_finite(fit.weights, n);
    return is_sound ? fit : (TermFit){.log_evidence = -INFINITY};
}
