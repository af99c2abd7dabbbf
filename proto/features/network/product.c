#include "proto/features/network/product.h"

#include "proto/base/memory.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A multiplication in daxpy costs about as much as this many in dgemm. */
enum { SPARSE_COST = 3 };

/* Unlike != 0, it takes one comparison. */
static bool is_used(double value) {
    return !(fabs(value) <= 0);
}

/* Lists the columns, with those that are mostly zero last. Returns the count of the others. */
static size_t sort_columns(const double *in, size_t rows, size_t columns, size_t *order) {
    size_t dense = 0;
    for (size_t column = 0; column < columns; column++) {
        size_t used = 0;
        for (size_t row = 0; row < rows && used * SPARSE_COST < rows; row++) {
            used += is_used(in[row * columns + column]);
        }
        order[used * SPARSE_COST < rows ? columns - 1 - (column - dense) : dense++] = column;
    }
    return dense;
}

/* The weights and the result are both of doubles, or both of floats. */
typedef struct {
    size_t size; /* of a number */
    size_t units;
    const char *weights;
    char *out;
    size_t stride;
} Product;

static bool is_single(const Product *product) {
    return product->size == sizeof(float);
}

static const void *weights_of(const Product *product, size_t column) {
    return product->weights + column * product->units * product->size;
}

/* out = in W + kept out */
static void multiply(const Product *product, const void *in, size_t rows, size_t columns,
                     const void *weights, bool keeps) {
    int units = (int)product->units;
    if (is_single(product)) {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)rows, units, (int)columns, 1,
                    in, (int)columns, weights, units, keeps, (void *)product->out,
                    (int)product->stride);
    } else {
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)rows, units, (int)columns, 1,
                    in, (int)columns, weights, units, keeps, (void *)product->out,
                    (int)product->stride);
    }
}

/* Sets a row of the result to the share of those columns. Of a category's many, one is 1. */
static void start_row(const Product *product, const double *in, const size_t *columns, size_t count,
                      void *out) {
    size_t used = 0;
    size_t last = 0;
    for (size_t i = 0; i < count; i++) {
        used += is_used(in[columns[i]]);
        last = is_used(in[columns[i]]) ? columns[i] : last;
    }
    if (used == 1 && in[last] == 1) {
        memcpy(out, weights_of(product, last), product->units * product->size);
        return;
    }
    memset(out, 0, product->units * product->size);
    for (const size_t *column = columns; column < columns + count; column++) {
        const void *weights = weights_of(product, *column);
        if (in[*column] != 0 && is_single(product)) {
            cblas_saxpy((int)product->units, (float)in[*column], weights, 1, out, 1);
        } else if (in[*column] != 0) {
            cblas_daxpy((int)product->units, in[*column], weights, 1, out, 1);
        }
    }
}

static void multiply_apart(const Product *product, const double *in, size_t rows, size_t columns,
                           const size_t *order, size_t dense) {
    size_t row_bytes = product->units * product->size;
    char *weights = mem_resize(NULL, dense * (product->units + rows) + 1, product->size);
    void *packed = weights + dense * row_bytes;
    for (size_t i = 0; i < dense; i++) {
        memcpy(weights + i * row_bytes, weights_of(product, order[i]), row_bytes);
    }
    for (size_t row = 0; row < rows; row++, in += columns) {
        for (size_t i = 0; i < dense; i++) {
            if (is_single(product)) {
                ((float *)packed)[row * dense + i] = (float)in[order[i]];
            } else {
                ((double *)packed)[row * dense + i] = in[order[i]];
            }
        }
        start_row(product, in, order + dense, columns - dense,
                  product->out + row * product->stride * product->size);
    }
    if (dense > 0) {
        multiply(product, packed, rows, dense, weights, true);
    }
    free(weights);
}

static void apply(const Product *product, const Layer *layer, const double *in, size_t rows) {
    size_t *order = layer->windows ? NULL : mem_resize(NULL, layer->fan_in, sizeof *order);
    size_t dense = order ? sort_columns(in, rows, layer->fan_in, order) : layer->fan_in;
    if (order && (dense < layer->fan_in || is_single(product))) {
        multiply_apart(product, in, rows, layer->fan_in, order, dense);
    } else {
        multiply(product, in, rows, layer->fan_in, product->weights, false);
    }
    free(order);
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
    Product product = {sizeof *out, layer->spec.units, (const char *)layer->weights, (char *)out,
                       stride};
    apply(&product, layer, in, rows);
}

void product_apply_single(const Layer *layer, const float *weights, const double *in, size_t rows,
                          float *out, size_t stride) {
    Product product = {sizeof *out, layer->spec.units, (const char *)weights, (char *)out, stride};
    apply(&product, layer, in, rows);
}
