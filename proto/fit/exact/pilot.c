#include "proto/fit/exact/pilot.h"

#include "proto/base/memory.h"
#include "proto/fit/exact/problem.h"

#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_FIRST_ROWS = 64,
    MIN_INTERVAL_ROWS = 32,
    /* With this many rows for each coefficient a fit changes slowly. */
    SETTLED_ROWS_PER_COLUMN = 32,
    MIN_SETTLED_ROWS = 8192,
    FITS_PER_HALF_LIFE = 4,
};

Pilot pilot_new(size_t width, size_t target_count) {
    Pilot pilot = {.coefficients = mem_alloc(target_count * (width + 1), sizeof(double))};
    pilot.squared_errors = pilot.coefficients + target_count * width;
    return pilot;
}

uint64_t pilot_rows_left(const Pilot *pilot, size_t width, HalfLife half_life, uint64_t rows,
                         double time_s) {
    /* A fit costs about as much as learning `width` rows. */
    uint64_t shortest = size_max(width, MIN_INTERVAL_ROWS);
    uint64_t interval = pilot->rows / 8;
    if (pilot->rows == 0) {
        interval = MIN_FIRST_ROWS;
    } else if (pilot->rows >= size_max(SETTLED_ROWS_PER_COLUMN * width, MIN_SETTLED_ROWS)) {
        interval = pilot->rows;
    }
    if (half_life.rows > 0 && half_life.rows / FITS_PER_HALF_LIFE < (double)interval) {
        interval = (uint64_t)(half_life.rows / FITS_PER_HALF_LIFE);
    }
    if (half_life.seconds > 0 && pilot->rows > 0 &&
        fabs(time_s - pilot->time_s) > half_life.seconds / FITS_PER_HALF_LIFE) {
        interval = 0;
    }
    interval = interval > shortest ? interval : shortest;
    uint64_t served = rows - pilot->rows;
    return served < interval ? interval - served : 0;
}

/* The share of the targets' variance that the last fit left unexplained in the rows after it. */
static double noise_share(const Pilot *pilot, const Summary *summary) {
    if (pilot->rows == 0) {
        return 0.1;
    }
    double sum = 0;
    for (size_t t = 0; t < summary->target_count; t++) {
        double error = pilot->squared_errors[t] / (double)(summary->rows - pilot->rows);
        double variance = summary->squares[t] / summary->weight;
        sum += error < variance ? error / variance : 1;
    }
    return fmax(sum / (double)summary->target_count, 1e-8);
}

/* Ridge, under a prior that spreads the targets' variance evenly over the columns. A fit that
 * predicted badly is thus followed by a more cautious one. */
static void add_penalty(Problem *problem, double share) {
    size_t n = problem->columns;
    for (size_t j = 0; j < n; j++) {
        double *diagonal = &problem->gram[j * n + j];
        double size = *diagonal / problem->weight + problem->center[j] * problem->center[j];
        *diagonal = *diagonal > 0 ? *diagonal * (1 + 1e-10) + share * (double)n * fmin(size, 1) : 1;
    }
}

void pilot_fit(Pilot *pilot, const Summary *summary, double time_s) {
    if (summary->weight > 0) {
        Problem problem = problem_new(summary);
        int n = (int)problem.columns;
        add_penalty(&problem, noise_share(pilot, summary));
        bool solved = LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'U', n, (int)problem.target_count,
                                         problem.gram, n, problem.cross, n) == 0;
        for (size_t t = 0; solved && t < problem.target_count; t++) {
            double *coefficients = pilot->coefficients + t * summary->width;
            problem_coefficients(&problem, t, problem.cross + t * problem.columns, coefficients);
            if (!all_finite(coefficients, summary->width)) {
                memset(coefficients, 0, summary->width * sizeof(double));
            }
        }
        problem_free(&problem);
    }
    memset(pilot->squared_errors, 0, summary->target_count * sizeof(double));
    pilot->rows = summary->rows;
    pilot->time_s = time_s;
}
