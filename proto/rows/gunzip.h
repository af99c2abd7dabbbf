#pragma once

#include "proto/base/buffer.h"

bool gunzip_is_gzip(Slice bytes);
/* Appends what gzip (of any number of members) or zlib data inflates to. Stops with
 * ERROR_TOO_LARGE as soon as that passes `max_bytes`. */
bool gunzip(Slice packed, size_t max_bytes, Buffer *out, Error *error);
