#include "proto/rows/formats/gunzip.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <stdint.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

enum { STEP_BYTES = 1 << 16, GZIP_OR_ZLIB_HEADER = 32 };

struct Inflater {
    z_stream stream;
    int status;
};

bool gunzip_is_gzip(Slice bytes) {
    return scan_starts(bytes, "\x1F\x8B");
}

Inflater *inflater_new(void) {
    Inflater *inflater = mem_alloc(1, sizeof *inflater);
    inflater->status = inflateInit2(&inflater->stream, MAX_WBITS + GZIP_OR_ZLIB_HEADER);
    return inflater;
}

void inflater_free(Inflater *inflater) {
    if (inflater) {
        inflateEnd(&inflater->stream);
        free(inflater);
    }
}

bool inflater_run(Inflater *inflater, Slice *packed, size_t max_bytes, Buffer *out, Error *error) {
    z_stream *stream = &inflater->stream;
    for (size_t start = out->size; out->size - start < max_bytes;) {
        if (inflater->status == Z_STREAM_END) {
            while (packed->size > 0 && *packed->data == '\0') { /* padding, as gzip allows */
                *packed = scan_after(*packed, 1);
            }
            if (packed->size == 0) {
                break;
            }
            inflateReset(stream); /* another member follows */
        }
        uInt offered = (uInt)size_min(packed->size, STEP_BYTES);
        stream->next_in = (const Bytef *)packed->data;
        stream->avail_in = offered;
        stream->avail_out = (uInt)size_min(max_bytes - (out->size - start), STEP_BYTES);
        stream->next_out = (Bytef *)buffer_extend(out, stream->avail_out);
        inflater->status = inflate(stream, Z_NO_FLUSH);
        buffer_truncate(out, out->size - stream->avail_out);
        *packed = scan_after(*packed, offered - stream->avail_in);
        if (inflater->status == Z_BUF_ERROR) {
            break; /* it wants more input */
        }
        if (inflater->status != Z_OK && inflater->status != Z_STREAM_END) {
            return error_set(error, ERROR_MALFORMED, "the gzip data is damaged: %s",
                             stream->msg ? stream->msg : zError(inflater->status));
        }
    }
    return true;
}

bool inflater_finish(const Inflater *inflater, Error *error) {
    return inflater->status == Z_STREAM_END ||
           error_set(error, ERROR_MALFORMED, "the gzip data is cut short");
}

bool gunzip(Slice packed, size_t max_bytes, Buffer *out, Error *error) {
    Inflater *inflater = inflater_new();
    size_t start = out->size;
    bool ok = inflater_run(inflater, &packed, size_min(max_bytes, SIZE_MAX - 1) + 1, out, error);
    if (ok && out->size - start > max_bytes) {
        ok = error_set(error, ERROR_TOO_LARGE, "the gzip data inflates past the limit of %zu bytes",
                       max_bytes);
    }
    ok = ok && inflater_finish(inflater, error);
    inflater_free(inflater);
    return ok;
}

void deflate_bytes(Slice plain, Buffer *out) {
    size_t start = out->size;
    uLongf size = compressBound(plain.size);
    compress((Bytef *)buffer_extend(out, size), &size, (const Bytef *)plain.data, plain.size);
    buffer_truncate(out, start + size);
}
