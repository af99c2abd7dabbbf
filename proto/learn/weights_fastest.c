/* The fastest mixing weights on a graph (Boyd, Diaconis and Xiao, "Fastest mixing Markov chain on
 * a graph"), by a barrier method. With edge weights w, P = I - sum_e w_e a_e a_e', a_e being the
 * difference of the unit vectors at the edge's ends, and J = 11'/n:
 *
 *   maximise the gap g,  subject to  (1 - g) I - (P - J) > 0,  (1 - g) I + (P - J) > 0,
 *                                    w > 0,  diag P > 0.
 *
 * Newton's method follows the minimisers of -t g - (the logs of both determinants, of w and of
 * diag P) as t grows. Each is unique, so machines that round differently still meet at the same
 * point; the result is then cut to a grid, so that they get the same bits and the same hash. */
#include "proto/base/memory.h"
#include "proto/learn/weights.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_AGENTS = 512,
    MAX_FACTORED_EDGES = 1500, /* above this, conjugate gradients beat a Cholesky factor */
    MAX_GRADIENT_STEPS = 60,
    MAX_NEWTON_STEPS = 40,
    MAX_STAGES = 20,
};

/* Every link and every diagonal entry keeps at least FLOOR / n. */
static const double FLOOR = 1e-4;
static const double GRID = 0x1p-24;

typedef struct {
    size_t i;
    size_t j;
} Edge;

/* A point has m + 1 coordinates: the edge weights, then the gap. */
typedef struct {
    size_t n;
    size_t m;
    Edge *edges;
    double *slack;    /* diag P */
    double *sides[2]; /* the two constraint matrices; then their factors; then their inverses */
    double *scratch[2];
    double *gradient;
    double *gap_column; /* the Hessian's last column */
} Problem;

/* How each side changes with an edge's a a'. */
static const double SIGNS[2] = {1, -1};

/* a_e' X a_f */
static double between(const double *x, size_t n, Edge e, Edge f) {
    return x[e.i * n + f.i] - x[e.i * n + f.j] - x[e.j * n + f.i] + x[e.j * n + f.j];
}

static void add_laplacian(const Problem *problem, const double *w, double scale, double *matrix) {
    size_t n = problem->n;
    for (size_t e = 0; e < problem->m; e++) {
        Edge edge = problem->edges[e];
        matrix[edge.i * n + edge.i] += scale * w[e];
        matrix[edge.j * n + edge.j] += scale * w[e];
        matrix[edge.i * n + edge.j] -= scale * w[e];
        matrix[edge.j * n + edge.i] -= scale * w[e];
    }
}

/* The barrier at a point, or infinity outside the constraints. Leaves the sides factored. */
static double barrier(Problem *problem, const double *point) {
    size_t n = problem->n;
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        problem->slack[i] = 1;
    }
    for (size_t e = 0; e < problem->m; e++) {
        problem->slack[problem->edges[e].i] -= point[e];
        problem->slack[problem->edges[e].j] -= point[e];
        sum -= log(point[e]);
    }
    for (size_t i = 0; i < n; i++) {
        sum -= log(problem->slack[i]);
    }
    for (size_t side = 0; side < 2 && isfinite(sum); side++) {
        double *matrix = problem->sides[side];
        for (size_t entry = 0; entry < n * n; entry++) {
            matrix[entry] = SIGNS[side] / (double)n;
        }
        for (size_t i = 0; i < n; i++) {
            matrix[i * n + i] += 1 - SIGNS[side] - point[problem->m];
        }
        add_laplacian(problem, point, SIGNS[side], matrix);
        if (LAPACKE_dpotrf(LAPACK_COL_MAJOR, 'L', (int)n, matrix, (int)n) != 0) {
            return INFINITY;
        }
        for (size_t i = 0; i < n; i++) {
            sum -= 2 * log(matrix[i * n + i]);
        }
    }
    return isfinite(sum) ? sum : INFINITY;
}

/* Inverts the factored sides, and fills the gradient and the Hessian's last column. */
static void differentiate(Problem *problem, const double *point, double t) {
    size_t n = problem->n;
    size_t m = problem->m;
    for (size_t e = 0; e < m; e++) {
        Edge edge = problem->edges[e];
        problem->gradient[e] =
            1 / problem->slack[edge.i] + 1 / problem->slack[edge.j] - 1 / point[e];
    }
    problem->gradient[m] = -t;
    memset(problem->gap_column, 0, (m + 1) * sizeof(double));
    for (size_t side = 0; side < 2; side++) {
        double *inverse = problem->sides[side];
        double *square = problem->scratch[0];
        int order = (int)n;
        LAPACKE_dpotri(LAPACK_COL_MAJOR, 'L', order, inverse, order);
        for (size_t i = 0; i < n; i++) {
            cblas_dcopy((int)i, inverse + i, order, inverse + i * n, 1);
        }
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, order, order, order, 1, inverse,
                    order, inverse, order, 0, square, order);
        for (size_t e = 0; e < m; e++) {
            Edge edge = problem->edges[e];
            problem->gradient[e] -= SIGNS[side] * between(inverse, n, edge, edge);
            problem->gap_column[e] -= SIGNS[side] * between(square, n, edge, edge);
        }
        for (size_t i = 0; i < n; i++) {
            problem->gradient[m] += inverse[i * n + i];
            problem->gap_column[m] += square[i * n + i];
        }
    }
}

static double hessian_entry(const Problem *problem, const double *point, size_t e, size_t f) {
    Edge a = problem->edges[e];
    Edge b = problem->edges[f];
    double upper = between(problem->sides[0], problem->n, a, b);
    double lower = between(problem->sides[1], problem->n, a, b);
    double sum = upper * upper + lower * lower;
    sum += a.i == b.i || a.i == b.j ? pow(problem->slack[a.i], -2) : 0;
    sum += a.j == b.i || a.j == b.j ? pow(problem->slack[a.j], -2) : 0;
    return e == f ? sum + pow(point[e], -2) : sum;
}

static bool solve_by_factor(const Problem *problem, const double *point, double *step) {
    size_t size = problem->m + 1;
    double *hessian = mem_alloc(size * size, sizeof *hessian);
    for (size_t e = 0; e < size; e++) {
        for (size_t f = e; f < problem->m; f++) {
            hessian[e * size + f] = hessian_entry(problem, point, e, f);
        }
        hessian[e * size + problem->m] = problem->gap_column[e];
        step[e] = -problem->gradient[e];
    }
    int order = (int)size;
    bool solved = LAPACKE_dposv(LAPACK_COL_MAJOR, 'L', order, 1, hessian, order, step, order) == 0;
    free(hessian);
    return solved;
}

/* The Hessian times `v`, in time n^3 whatever the number of edges. */
static void hessian_times(const Problem *problem, const double *point, const double *v,
                          double *out) {
    size_t n = problem->n;
    size_t m = problem->m;
    int order = (int)n;
    double *change = problem->scratch[0];
    double *half = problem->scratch[1];
    memset(out, 0, m * sizeof *out);
    for (size_t side = 0; side < 2; side++) {
        memset(change, 0, n * n * sizeof *change);
        add_laplacian(problem, v, 1, change);
        for (size_t e = 0; e < m && side == 0; e++) {
            Edge edge = problem->edges[e];
            out[e] = v[e] / (point[e] * point[e]) + v[m] * problem->gap_column[e] +
                     change[edge.i * (n + 1)] / (problem->slack[edge.i] * problem->slack[edge.i]) +
                     change[edge.j * (n + 1)] / (problem->slack[edge.j] * problem->slack[edge.j]);
        }
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, order, order, order, 1, change,
                    order, problem->sides[side], order, 0, half, order);
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, order, order, order, 1,
                    problem->sides[side], order, half, order, 0, change, order);
        for (size_t e = 0; e < m; e++) {
            out[e] += between(change, n, problem->edges[e], problem->edges[e]);
        }
    }
    out[m] = cblas_ddot((int)m + 1, problem->gap_column, 1, v, 1);
}

/* Conjugate gradients, scaled by the Hessian's diagonal. Any iterate is a descent direction. */
static void solve_by_gradients(const Problem *problem, const double *point, double *step) {
    size_t size = problem->m + 1;
    double *vectors = mem_alloc(4 * size, sizeof *vectors);
    double *diagonal = vectors;
    double *residual = vectors + size;
    double *direction = vectors + 2 * size;
    double *product = vectors + 3 * size;
    for (size_t e = 0; e < size; e++) {
        diagonal[e] = e < problem->m ? hessian_entry(problem, point, e, e) : problem->gap_column[e];
        residual[e] = -problem->gradient[e];
        step[e] = 0;
    }
    double first = 0;
    double previous = INFINITY;
    for (size_t iteration = 0; iteration < MAX_GRADIENT_STEPS; iteration++) {
        double norm = 0;
        for (size_t e = 0; e < size; e++) {
            norm += residual[e] * residual[e] / diagonal[e];
        }
        first = iteration == 0 ? norm : first;
        if (norm <= 1e-4 * first) {
            break;
        }
        for (size_t e = 0; e < size; e++) {
            direction[e] = residual[e] / diagonal[e] + norm / previous * direction[e];
        }
        hessian_times(problem, point, direction, product);
        double length = norm / cblas_ddot((int)size, direction, 1, product, 1);
        cblas_daxpy((int)size, length, direction, 1, step, 1);
        cblas_daxpy((int)size, -length, product, 1, residual, 1);
        previous = norm;
    }
    free(vectors);
}

/* Moves `point` to the minimiser for `t`, until the squared Newton decrement is under `enough`. */
static void centre(Problem *problem, double *point, double t, double enough) {
    size_t m = problem->m;
    double *step = mem_alloc(m + 1, sizeof *step);
    double *trial = mem_alloc(m + 1, sizeof *trial);
    double value = barrier(problem, point);
    bool moved = true;
    for (size_t iteration = 0; iteration < MAX_NEWTON_STEPS && moved; iteration++) {
        differentiate(problem, point, t);
        if (m > MAX_FACTORED_EDGES || !solve_by_factor(problem, point, step)) {
            solve_by_gradients(problem, point, step);
        }
        double decrement = -cblas_ddot((int)m + 1, problem->gradient, 1, step, 1);
        moved = false;
        for (int halvings = 0; halvings < 30 && !moved && decrement > enough; halvings++) {
            double length = ldexp(1, -halvings);
            for (size_t e = 0; e <= m; e++) {
                trial[e] = point[e] + length * step[e];
            }
            double next = barrier(problem, trial);
            moved = next - t * length * step[m] <= value - 0.1 * length * decrement;
            value = moved ? next : value;
        }
        if (moved) {
            memcpy(point, trial, (m + 1) * sizeof *point);
        }
    }
    free(trial);
    free(step);
}

/* The minimiser for t is within (3n + m) / t of the best gap. That must end small beside the gap
 * itself, which on a long path is tiny. */
static void follow_path(Problem *problem, double *point) {
    double terms = (double)(3 * problem->n + problem->m);
    double t = terms;
    for (size_t stage = 0; stage < MAX_STAGES; stage++) {
        centre(problem, point, t, 0.1);
        double wanted =
            problem->m > MAX_FACTORED_EDGES ? 2e-3 : fmin(1e-4, point[problem->m] / 100);
        if (terms / t <= wanted) {
            break;
        }
        t *= 5;
    }
}

static Problem problem_new(const bool *linked, size_t n) {
    Problem problem = {.n = n, .edges = mem_alloc(n * n / 2, sizeof(Edge))};
    for (size_t i = 0; i < n; i++) {
        for (size_t j = i + 1; j < n; j++) {
            if (linked[i * n + j]) {
                problem.edges[problem.m++] = (Edge){i, j};
            }
        }
    }
    problem.slack = mem_alloc(n, sizeof(double));
    problem.gradient = mem_alloc(problem.m + 1, sizeof(double));
    problem.gap_column = mem_alloc(problem.m + 1, sizeof(double));
    for (size_t side = 0; side < 2; side++) {
        problem.sides[side] = mem_alloc(n * n, sizeof(double));
        problem.scratch[side] = mem_alloc(n * n, sizeof(double));
    }
    return problem;
}

static void problem_free(Problem *problem) {
    for (size_t side = 0; side < 2; side++) {
        free(problem->sides[side]);
        free(problem->scratch[side]);
    }
    free(problem->gap_column);
    free(problem->gradient);
    free(problem->slack);
    free(problem->edges);
}

static bool is_complete(const bool *linked, size_t n) {
    for (size_t entry = 0; entry < n * n; entry++) {
        if (!linked[entry] && entry / n != entry % n) {
            return false;
        }
    }
    return true;
}

bool weights_fastest(const bool *linked, size_t n, double *weights, Error *error) {
    weights_metropolis(linked, n, weights);
    if (is_complete(linked, n)) {
        return true; /* 1/n everywhere agrees in one round */
    }
    if (n > MAX_AGENTS) {
        return error_set(error, ERROR_INVALID,
                         "fastest takes at most %d agents, not %zu; use metropolis", MAX_AGENTS, n);
    }
    Problem problem = problem_new(linked, n);
    double *point = mem_alloc(problem.m + 1, sizeof *point);
    for (size_t e = 0; e < problem.m; e++) {
        point[e] = weights[problem.edges[e].i * n + problem.edges[e].j] / 2;
    }
    point[problem.m] = -1;
    follow_path(&problem, point);
    /* A share of the Metropolis weights keeps every entry above zero. Sums on the grid are exact.
     */
    for (size_t e = 0; e < problem.m; e++) {
        double metropolis = weights[problem.edges[e].i * n + problem.edges[e].j];
        point[e] = GRID * floor(((1 - FLOOR) * point[e] + FLOOR * metropolis) / GRID);
    }
    for (size_t entry = 0; entry < n * n; entry++) {
        weights[entry] = entry / n == entry % n;
    }
    add_laplacian(&problem, point, -1, weights);
    free(point);
    problem_free(&problem);
    return true;
}
