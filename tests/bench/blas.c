/* The rate of the two BLAS calls of `exact` alone, at their best block size: rows a second for
 * 28 inputs and 256 features. No agent can ingest faster. */
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/random.h"

#include <cblas.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { INPUTS = 28, FEATURES = 256, MAX_BLOCK = 2048, ROWS = 1 << 17 };

static double *random_numbers(size_t count) {
    Random random = random_new(1, count);
    double *numbers = mem_alloc(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++) {
        numbers[i] = random_normal(&random);
    }
    return numbers;
}

int main(void) {
    openblas_set_num_threads(1);
    double *rows = random_numbers((size_t)MAX_BLOCK * INPUTS);
    double *weights = random_numbers((size_t)INPUTS * FEATURES);
    double *design = random_numbers((size_t)MAX_BLOCK * FEATURES);
    double *gram = random_numbers((size_t)FEATURES * FEATURES);
    double best = 0;
    for (int block = 128; block <= MAX_BLOCK; block *= 2) {
        double start = clock_seconds();
        for (int done = 0; done < ROWS; done += block) {
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, block, FEATURES, INPUTS, 1, rows,
                        INPUTS, weights, FEATURES, 0, design, FEATURES);
            cblas_dsyrk(CblasRowMajor, CblasUpper, CblasTrans, FEATURES, block, 1, design, FEATURES,
                        1, gram, FEATURES);
        }
        best = fmax(best, ROWS / (clock_seconds() - start));
    }
    printf("{\"rows_per_second\": %.0f, \"kernel\": \"%s\"}\n", best, openblas_get_corename());
    free(rows);
    free(weights);
    free(design);
    free(gram);
    return 0;
}
