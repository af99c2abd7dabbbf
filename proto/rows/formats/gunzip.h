#pragma once

#include "proto/base/buffer.h"

bool gunzip_is_gzip(Slice bytes);
/* Appends what gzip (of any number of members) or zlib data inflates to. Stops with
 * ERROR_TOO_LARGE as soon as that passes `max_bytes`. */
bool gunzip(Slice packed, size_t max_bytes, Buffer *out, Error *error);

/* Appends zlib data that gunzip() turns back into `plain`. */
void deflate_bytes(Slice plain, Buffer *out);

/* gunzip() for a stream. */
typedef struct Inflater Inflater;

Inflater *inflater_new(void);
void inflater_free(Inflater *inflater);
/* Takes bytes from `packed` until it is used up or `max_bytes` were appended to `out`. In the
 * second case more may come even from an empty `packed`. */
bool inflater_run(Inflater *inflater, Slice *packed, size_t max_bytes, Buffer *out, Error *error);
/* False if the data was cut short. */
bool inflater_finish(const Inflater *inflater, Error *error);
