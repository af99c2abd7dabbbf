/* A file's numeric columns as rows, with no fleet file to describe them. */
#pragma once

#include "client/common/source.h"

/* --target, --ignore and --missing. */
extern const Option NUMERIC_ROWS_OPTIONS[];

/* The inputs are the columns of the first record, other than the target and those ignored, that
 * hold numbers in more than half of the rows. Incomplete rows are left out. */
bool numeric_rows_load(const Arguments *arguments, const char *path, RowBlock *rows, Error *error);
