#include "proto/rows/gunzip.h"

#include "proto/base/memory.h"
#include "proto/rows/scan.h"

#define ZLIB_CONST
#include <zlib.h>

enum { STEP_BYTES = 1 << 16, GZIP_OR_ZLIB_HEADER = 32 };

bool gunzip_is_gzip(Slice bytes) {
    return scan_starts(bytes, "\x1F\x8B");
}

bool gunzip(Slice packed, size_t max_bytes, Buffer *out, Error *error) {
    z_stream stream = {0};
    size_t start = out->size;
    int status = inflateInit2(&stream, MAX_WBITS + GZIP_OR_ZLIB_HEADER);
    while (status == Z_OK && out->size - start <= max_bytes) {
        uInt offered = (uInt)size_min(packed.size, STEP_BYTES);
        stream.next_in = (const Bytef *)packed.data;
        stream.avail_in = offered;
        stream.next_out = (Bytef *)buffer_extend(out, STEP_BYTES);
        stream.avail_out = STEP_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        buffer_truncate(out, out->size - stream.avail_out);
        packed = scan_after(packed, offered - stream.avail_in);
        if (status == Z_STREAM_END && packed.size > 0) {
            status = inflateReset(&stream);
        }
    }
    bool ok = true;
    if (out->size - start > max_bytes) {
        ok = error_set(error, ERROR_TOO_LARGE, "the gzip data inflates past the limit of %zu bytes",
                       max_bytes);
    } else if (status != Z_STREAM_END) {
        ok = error_set(error, ERROR_MALFORMED, "the gzip data is damaged: %s",
                       stream.msg ? stream.msg : "it ends early");
    }
    inflateEnd(&stream);
    return ok;
}
