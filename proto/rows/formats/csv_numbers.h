/* The short way through the usual CSV row: one pass that finds cells and reads their numbers. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

#define CSV_UNWANTED UINT32_MAX

typedef struct {
    char separator; /* not ' ' */
    char decimal;   /* not 0, and not the separator */
    size_t cell_count;
    const uint32_t *places; /* for each cell, its place among the values, or CSV_UNWANTED */
    Slice *cells;           /* unless NULL, these get the text of each */
} CsvPlan;

/* `text` must end with a newline. Returns the size of its first record if that is one line of
 * exactly the planned cells, with a plain number in each wanted one; else 0, and then csv_split()
 * and cell_read() have to judge it. The values may be infinite or NaN. */
size_t csv_read_numbers(Slice text, const CsvPlan *plan, double *values);
