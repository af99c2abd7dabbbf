/* The sums of products of a block's columns, in single precision. */
#pragma once

#include <stddef.h>

enum { PRODUCTS_STRIP = 32 };

/* `rows` holds `count` rows of `width` numbers, each padded with zeros to `stride`, a multiple of
 * PRODUCTS_STRIP. `products` is a square of that stride, and is set up to its diagonal. */
void products_of_columns(const float *rows, size_t count, size_t width, size_t stride,
                         float *products);
