#include "proto/base/random.h"
#include "proto/features/network/product.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(product, .timeout = 120);

enum { ROWS = 40, COLUMNS = 9, UNITS = 5, STRIDE = 7 };

/* The first `numbers` columns are full, and each row uses one of the rest: as 1 in odd rows. */
static void check(size_t rows, size_t numbers) {
    Random random = random_new(rows, numbers);
    double weights[COLUMNS * UNITS];
    float single_weights[COLUMNS * UNITS];
    float single_out[ROWS * STRIDE];
    double in[ROWS * COLUMNS] = {0};
    double out[ROWS * STRIDE];
    for (size_t i = 0; i < sizeof weights / sizeof *weights; i++) {
        weights[i] = random_normal(&random);
        single_weights[i] = (float)weights[i];
    }
    for (size_t row = 0; row < rows; row++) {
        size_t level = (size_t)random_below(&random, COLUMNS);
        for (size_t i = 0; i < COLUMNS; i++) {
            in[row * COLUMNS + i] = i < numbers || i == level ? random_normal(&random) : 0;
        }
        in[row * COLUMNS + level] = row % 2 ? 1 : in[row * COLUMNS + level];
        for (size_t unit = 0; unit < STRIDE; unit++) {
            out[row * STRIDE + unit] = single_out[row * STRIDE + unit] = NAN;
        }
    }
    Layer layer = {.spec.units = UNITS, .fan_in = COLUMNS, .weights = weights};
    product_apply(&layer, in, rows, out, STRIDE);
    product_apply_single(&layer, single_weights, in, rows, single_out, STRIDE);
    for (size_t row = 0; row < rows; row++) {
        for (size_t unit = 0; unit < UNITS; unit++) {
            double sum = 0;
            for (size_t i = 0; i < COLUMNS; i++) {
                sum += in[row * COLUMNS + i] * weights[i * UNITS + unit];
            }
            cr_assert_float_eq(out[row * STRIDE + unit], sum, 1e-13);
            cr_assert_float_eq(single_out[row * STRIDE + unit], sum, 1e-5);
        }
        cr_assert(isnan(out[row * STRIDE + UNITS]) && isnan(single_out[row * STRIDE + UNITS]),
                  "what follows a row is left alone");
    }
}

Test(product, is_the_plain_sum_however_many_columns_are_sparse) {
    for (size_t numbers = 0; numbers <= COLUMNS; numbers++) {
        check(1, numbers);
        check(2, numbers);
        check(ROWS, numbers);
    }
}
