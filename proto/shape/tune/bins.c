/* Inputs into bins that hold about equally many rows. */
#include "proto/base/memory.h"
#include "proto/base/sort.h"
#include "proto/shape/tune/boost.h"

#include <math.h>
#include <stdlib.h>

/* Every node looks at every cut, so many inputs get fewer each. */
enum { ALL_CUTS = 8192, LEAST_CUTS = 31 };

/* The number of fewest decimals in the middle half of the gap. It is short in a fleet file, and
 * clear of the readings on both sides, so rounding cannot carry one across it. */
static double cut_between(double low, double high) {
    double middle = low + (high - low) / 2;
    for (int decimals = 0; decimals < 16; decimals++) {
        double unit = pow(10, decimals);
        double cut = round(middle * unit) / unit;
        if (fabs(cut - middle) <= (high - low) / 4) {
            return cut;
        }
    }
    return low;
}

/* A value that many rows share fills one bin, and leaves the other bins to the other rows. */
static size_t find_cuts(const double *sorted, size_t count, size_t most, double *cuts) {
    size_t changes = 0;
    for (size_t i = 1; i < count; i++) {
        changes += sorted[i] > sorted[i - 1];
    }
    size_t found = 0;
    for (size_t i = 1, start = 0; i < count && found < most; i++) {
        if (sorted[i] == sorted[i - 1]) {
            continue;
        }
        size_t left = most - found;
        if (changes-- <= left || (i - start) * (left + 1) >= count - start) {
            cuts[found++] = cut_between(sorted[i - 1], sorted[i]);
            start = i;
        }
    }
    return found;
}

static uint8_t bin_of(double value, const double *cuts, size_t count) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (value > cuts[middle]) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return (uint8_t)low;
}

BinnedRows binned_rows_new(const double *scaled, size_t count, size_t dimension) {
    BinnedRows rows = {count, dimension, mem_alloc(dimension, count),
                       mem_alloc(dimension, sizeof(size_t)),
                       mem_alloc(dimension * BIN_MAX_CUTS, sizeof(double))};
    size_t most = size_min(size_max(ALL_CUTS / dimension, LEAST_CUTS), BIN_MAX_CUTS);
    double *sorted = mem_alloc(count, sizeof(double));
    for (size_t input = 0; input < dimension; input++) {
        for (size_t i = 0; i < count; i++) {
            sorted[i] = scaled[i * dimension + input];
        }
        sort_numbers(sorted, count);
        double *cuts = rows.cuts + input * BIN_MAX_CUTS;
        rows.cut_count[input] = find_cuts(sorted, count, most, cuts);
        for (size_t i = 0; i < count; i++) {
            rows.bins[input * count + i] =
                bin_of(scaled[i * dimension + input], cuts, rows.cut_count[input]);
        }
    }
    free(sorted);
    return rows;
}

void binned_rows_free(BinnedRows *rows) {
    free(rows->bins);
    free(rows->cut_count);
    free(rows->cuts);
    *rows = (BinnedRows){0};
}
