/* Rows in a random order, which is the same on every run. */
#pragma once

#include "proto/features/block.h"

#include <stdint.h>

/* In place, so `rows` may be a view. Each `stream` gets an order of its own. */
void shuffle_rows(RowBlock *rows, uint64_t stream);
