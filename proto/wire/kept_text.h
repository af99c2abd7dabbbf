/* What LogRecord.text holds: the text as it came. A record of format 1 or 2 also has here the spans
 * of time that rebuilds left out of it. */
#pragma once

#include "proto/rows/reader.h"

enum { KEPT_MAX_SPANS = 64 };

typedef struct {
    TimeSpan spans[KEPT_MAX_SPANS];
    size_t span_count;
    Piece *pieces;
    size_t piece_count;
} KeptText;

void kept_text_encode(const Piece *pieces, size_t piece_count, Buffer *out);
/* The pieces borrow from `bytes`. Free `kept->pieces`, also after an error. */
bool kept_text_decode(Slice bytes, KeptText *kept, Error *error);
