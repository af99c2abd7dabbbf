#include "daemon/node/store/seal.h"

#include "proto/base/file.h"
#include "proto/base/wire.h"

#include <string.h>

enum { TAG_BYTES = 8, CHECKSUM_BYTES = 8 };

static const char *const TAGS[] = {
    [SEAL_MANIFEST] = "MESHFMAN",
    [SEAL_SNAPSHOT] = "MESHFSNP",
    [SEAL_SEGMENT] = "MESHFLOG",
};

void seal_append(SealKind kind, Buffer *contents) {
    buffer_append(contents, TAGS[kind], TAG_BYTES);
    wire_put_u32(contents, STATE_FORMAT);
    wire_put_u64(contents, wire_hash(buffer_slice(contents)));
}

bool seal_check(SealKind kind, Slice sealed, Slice *contents, Error *error) {
    if (sealed.size < SEAL_BYTES) {
        return error_set(error, ERROR_MALFORMED, "is damaged: it ends early");
    }
    *contents = (Slice){sealed.data, sealed.size - SEAL_BYTES};
    const char *tag = sealed.data + contents->size;
    WireReader reader = {.rest = {tag + TAG_BYTES, SEAL_BYTES - TAG_BYTES}};
    uint32_t format = wire_get_u32(&reader);
    if (wire_get_u64(&reader) != wire_hash((Slice){sealed.data, sealed.size - CHECKSUM_BYTES})) {
        return error_set(error, ERROR_MALFORMED, "is damaged: its checksum does not match");
    }
    if (memcmp(tag, TAGS[kind], TAG_BYTES) != 0) {
        return error_set(error, ERROR_MALFORMED, "is damaged: it is another kind of file");
    }
    if (format != STATE_FORMAT) {
        return error_set(error, ERROR_INVALID, "has format %u, and this release reads format %d",
                         format, STATE_FORMAT);
    }
    return true;
}

bool seal_read_file(SealKind kind, const char *path, Buffer *contents, Error *error) {
    Slice unsealed;
    if (!file_read(path, SIZE_MAX / 2, contents, error)) {
        return false;
    }
    if (!seal_check(kind, buffer_slice(contents), &unsealed, error)) {
        return error_set(error, error->kind, "%s %s", path, error->message);
    }
    buffer_truncate(contents, unsealed.size);
    return true;
}

bool seal_write_file(SealKind kind, const char *path, Buffer *contents, Error *error) {
    seal_append(kind, contents);
    return file_replace(path, buffer_slice(contents), 0600, error);
}
