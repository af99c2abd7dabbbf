#include "proto/features/network/product.h"

#include "proto/base/memory.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

/* A multiplication in daxpy costs about as much as this many in dgemm. */
enum { SPARSE_COST = 3 };

/* Lists the columns, with those that are mostly zero last. Returns the count of the others. */
static size_t sort_columns(const double *in, size_t rows, size_t columns, size_t *order) {
    size_t dense = 0;
    for (size_t column = 0; column < columns; column++) {
        size_t used = 0;
        for (size_t row = 0; row < rows && used * SPARSE_COST < rows; row++) {
            used += in[row * columns + column] != 0;
        }
        order[used * SPARSE_COST < rows ? columns - 1 - (column - dense) : dense++] = column;
    }
    return dense;
}

/* Of a category's many columns, each row uses one. */
static void multiply_apart(const Layer *layer, const double *in, size_t rows, const size_t *order,
                           size_t dense, double *out, size_t stride) {
    size_t units = layer->spec.units;
    double *weights = mem_resize(NULL, dense * (units + rows) + 1, sizeof(double));
    double *packed = weights + dense * units;
    for (size_t i = 0; i < dense; i++) {
        memcpy(weights + i * units, layer->weights + order[i] * units, units * sizeof(double));
    }
    for (size_t row = 0; row < rows; row++, in += layer->fan_in) {
        for (size_t i = 0; i < dense; i++) {
            packed[row * dense + i] = in[order[i]];
        }
        memset(out + row * stride, 0, units * sizeof(double));
        for (size_t i = dense; i < layer->fan_in; i++) {
            if (in[order[i]] != 0) {
                cblas_daxpy((int)units, in[order[i]], layer->weights + order[i] * units, 1,
                            out + row * stride, 1);
            }
        }
    }
    if (dense > 0) {
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)rows, (int)units, (int)dense, 1,
                    packed, (int)dense, weights, (int)units, 1, out, (int)stride);
    }
    free(weights);
}

void product_apply(const Layer *layer, const double *in, size_t rows, double *out, size_t stride) {
    int units = (int)layer->spec.units;
    int fan_in = (int)layer->fan_in;
    if (rows == 1) {
        /* dgemm would spend longer packing W than multiplying by it. */
        memset(out, 0, layer->spec.units * sizeof *out);
        cblas_dgemv(CblasRowMajor, CblasTrans, fan_in, units, 1, layer->weights, units, in, 1, 1,
                    out, 1);
        return;
    }
    size_t *order = layer->windows ? NULL : mem_resize(NULL, layer->fan_in, sizeof *order);
    size_t dense = order ? sort_columns(in, rows, layer->fan_in, order) : layer->fan_in;
    if (dense < layer->fan_in) {
        multiply_apart(layer, in, rows, order, dense, out, stride);
    } else {
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)rows, units, fan_in, 1, in,
                    fan_in, layer->weights, units, 0, out, (int)stride);
    }
    free(order);
}
