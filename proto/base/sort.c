#include "proto/base/sort.h"

#include "proto/base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* From here on, counting bytes is several times as fast as comparing. */
enum { MANY = 128, BYTE_VALUES = 256 };

static const uint64_t SIGN = UINT64_C(1) << 63;

static int compare(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* A radix sort, lowest byte first. Returns the array that holds the result. */
static uint64_t *sort_keys(uint64_t *keys, uint64_t *spare, size_t count) {
    size_t starts[sizeof *keys][BYTE_VALUES] = {{0}};
    for (size_t i = 0; i < count; i++) {
        for (size_t byte = 0; byte < sizeof *keys; byte++) {
            starts[byte][(uint8_t)(keys[i] >> 8 * byte)]++;
        }
    }
    for (size_t byte = 0; byte < sizeof *keys; byte++) {
        size_t *start = starts[byte];
        if (start[(uint8_t)(*keys >> 8 * byte)] == count) {
            continue;
        }
        for (size_t value = 0, before = 0; value < BYTE_VALUES; value++) {
            before += start[value];
            start[value] = before - start[value];
        }
        for (size_t i = 0; i < count; i++) {
            spare[start[(uint8_t)(keys[i] >> 8 * byte)]++] = keys[i];
        }
        uint64_t *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    return keys;
}

void sort_numbers(double *numbers, size_t count) {
    if (count < MANY) {
        if (count > 1) {
            qsort(numbers, count, sizeof *numbers, compare);
        }
        return;
    }
    /* The bits of a double rise with it, once those of negative numbers are flipped. */
    uint64_t *keys = mem_resize(NULL, 2 * count, sizeof *keys);
    memcpy(keys, numbers, count * sizeof *keys);
    for (size_t i = 0; i < count; i++) {
        keys[i] ^= keys[i] & SIGN ? UINT64_MAX : SIGN;
    }
    uint64_t *sorted = sort_keys(keys, keys + count, count);
    for (size_t i = 0; i < count; i++) {
        sorted[i] ^= sorted[i] & SIGN ? SIGN : UINT64_MAX;
    }
    memcpy(numbers, sorted, count * sizeof *keys);
    free(keys);
}
