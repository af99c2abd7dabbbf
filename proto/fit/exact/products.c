#include "proto/fit/exact/products.h"

#include <cblas.h>

#ifdef __x86_64__
enum { LANES = 16, TILE_WIDTH = PRODUCTS_STRIP / LANES, TILE_HEIGHT = 8 };

typedef float Lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* With 32 registers, a tile of sums stays in them while the rows go by as they lie. That spares the
 * copies that OpenBLAS packs, and OpenBLAS may use only half of each register. */
__attribute__((target("avx512f"))) static void
multiply_tile(const float *left, const float *right, size_t count, size_t stride, float *products) {
    Lanes sums[TILE_HEIGHT][TILE_WIDTH] = {0};
    for (; count > 0; count--, left += stride, right += stride) {
#pragma GCC unroll TILE_HEIGHT
        for (size_t i = 0; i < TILE_HEIGHT; i++) {
#pragma GCC unroll TILE_WIDTH
            for (size_t j = 0; j < TILE_WIDTH; j++) {
                sums[i][j] += left[i] * ((const Lanes *)right)[j];
            }
        }
    }
#pragma GCC unroll TILE_HEIGHT
    for (size_t i = 0; i < TILE_HEIGHT; i++) {
#pragma GCC unroll TILE_WIDTH
        for (size_t j = 0; j < TILE_WIDTH; j++) {
            ((Lanes *)(products + i * stride))[j] = sums[i][j];
        }
    }
}
#endif

void products_of_columns(const float *rows, size_t count, size_t width, size_t stride,
                         float *products) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) {
        for (size_t j = 0; j < width; j += PRODUCTS_STRIP) {
            for (size_t i = j; i < width; i += TILE_HEIGHT) {
                multiply_tile(rows + i, rows + j, count, stride, products + i * stride + j);
            }
        }
        return;
    }
#endif
    cblas_ssyrk(CblasRowMajor, CblasLower, CblasTrans, (int)width, (int)count, 1, rows, (int)stride,
                0, products, (int)stride);
}
