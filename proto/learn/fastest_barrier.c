/* A barrier method for the semidefinite program
 *
 *   maximise the gap g,  subject to  (1 - g) I - (P - J) > 0,  (1 - g) I + (P - J) > 0,
 *                                    w > 0,  diag P > 0.
 *
 * Newton's method follows the minimisers of -t g - (the logs of both determinants, of w and of
 * diag P) as t grows. */
#include "proto/base/memory.h"
#include "proto/learn/fastest.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NEWTON_STEPS = 40, MAX_HALVINGS = 30, MAX_STAGES = 20 };

/* A point has m + 1 coordinates: the edge weights, then the gap. */
typedef struct {
    EdgeList graph;
    double *slack;    /* diag P */
    double *sides[2]; /* the two constraint matrices; then their factors; then their inverses */
    double *square;
    double *gradient;
    double *gap_column; /* the Hessian's last column */
} Problem;

/* How each side changes with an edge's a a'. */
static const double SIGNS[2] = {1, -1};

/* a_e' X a_f */
static double between(const double *x, size_t n, Edge e, Edge f) {
    return x[e.i * n + f.i] - x[e.i * n + f.j] - x[e.j * n + f.i] + x[e.j * n + f.j];
}

/* The barrier at a point, or infinity outside the constraints. Leaves the sides factored. */
static double barrier(Problem *problem, const double *point) {
    size_t n = problem->graph.n;
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        problem->slack[i] = 1;
    }
    for (size_t e = 0; e < problem->graph.m; e++) {
        problem->slack[problem->graph.edges[e].i] -= point[e];
        problem->slack[problem->graph.edges[e].j] -= point[e];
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
            matrix[i * n + i] += 1 - SIGNS[side] - point[problem->graph.m];
        }
        fastest_add_laplacian(&problem->graph, point, SIGNS[side], matrix);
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
    size_t n = problem->graph.n;
    size_t m = problem->graph.m;
    for (size_t e = 0; e < m; e++) {
        Edge edge = problem->graph.edges[e];
        problem->gradient[e] =
            1 / problem->slack[edge.i] + 1 / problem->slack[edge.j] - 1 / point[e];
    }
    problem->gradient[m] = -t;
    memset(problem->gap_column, 0, (m + 1) * sizeof(double));
    for (size_t side = 0; side < 2; side++) {
        double *inverse = problem->sides[side];
        double *square = problem->square;
        int order = (int)n;
        LAPACKE_dpotri(LAPACK_COL_MAJOR, 'L', order, inverse, order);
        for (size_t i = 0; i < n; i++) {
            cblas_dcopy((int)i, inverse + i, order, inverse + i * n, 1);
        }
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, order, order, order, 1, inverse,
                    order, inverse, order, 0, square, order);
        for (size_t e = 0; e < m; e++) {
            Edge edge = problem->graph.edges[e];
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
    Edge a = problem->graph.edges[e];
    Edge b = problem->graph.edges[f];
    double upper = between(problem->sides[0], problem->graph.n, a, b);
    double lower = between(problem->sides[1], problem->graph.n, a, b);
    double sum = upper * upper + lower * lower;
    sum += a.i == b.i || a.i == b.j ? pow(problem->slack[a.i], -2) : 0;
    sum += a.j == b.i || a.j == b.j ? pow(problem->slack[a.j], -2) : 0;
    return e == f ? sum + pow(point[e], -2) : sum;
}

static bool solve_newton_step(const Problem *problem, const double *point, double *step) {
    size_t size = problem->graph.m + 1;
    double *hessian = mem_alloc(size * size, sizeof *hessian);
    for (size_t e = 0; e < size; e++) {
        for (size_t f = e; f < problem->graph.m; f++) {
            hessian[e * size + f] = hessian_entry(problem, point, e, f);
        }
        hessian[e * size + problem->graph.m] = problem->gap_column[e];
        step[e] = -problem->gradient[e];
    }
    int order = (int)size;
    bool solved = LAPACKE_dposv(LAPACK_COL_MAJOR, 'L', order, 1, hessian, order, step, order) == 0;
    free(hessian);
    return solved;
}

/* Moves `point` to the minimiser for `t`, until the squared Newton decrement is under `enough`. */
static void centre(Problem *problem, double *point, double t, double enough) {
    size_t m = problem->graph.m;
    double *step = mem_alloc(m + 1, sizeof *step);
    double *trial = mem_alloc(m + 1, sizeof *trial);
    double value = barrier(problem, point);
    bool moved = true;
    for (size_t iteration = 0; iteration < MAX_NEWTON_STEPS && moved; iteration++) {
        differentiate(problem, point, t);
        if (!solve_newton_step(problem, point, step)) {
            break;
        }
        double decrement = -cblas_ddot((int)m + 1, problem->gradient, 1, step, 1);
        moved = false;
        for (int halvings = 0; halvings < MAX_HALVINGS && !moved && decrement > enough;
             halvings++) {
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
    double terms = (double)(3 * problem->graph.n + problem->graph.m);
    double t = terms;
    for (size_t stage = 0; stage < MAX_STAGES; stage++) {
        centre(problem, point, t, 0.1);
        if (terms / t <= fmin(1e-4, point[problem->graph.m] / 100)) {
            break;
        }
        t *= 5;
    }
    centre(problem, point, t, 1e-6);
}

void fastest_by_barrier(const EdgeList *graph, double *w) {
    size_t n = graph->n;
    size_t m = graph->m;
    double *matrices = mem_alloc(3 * n * n + n, sizeof *matrices);
    double *vectors = mem_alloc(3 * (m + 1), sizeof *vectors);
    Problem problem = {
        .graph = *graph,
        .sides = {matrices, matrices + n * n},
        .square = matrices + 2 * n * n,
        .slack = matrices + 3 * n * n,
        .gradient = vectors + m + 1,
        .gap_column = vectors + 2 * (m + 1),
    };
    double *point = vectors;
    for (size_t e = 0; e < m; e++) {
        point[e] = w[e] / 2;
    }
    point[m] = -1;
    follow_path(&problem, point);
    memcpy(w, point, m * sizeof *w);
    free(vectors);
    free(matrices);
}
