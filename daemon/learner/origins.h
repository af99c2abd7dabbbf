/* A set of origins, each at one version, sorted by origin_compare(). */
#pragma once

#include "proto/base/wire.h"
#include "proto/fleet/report.h"

/* Of summaries held, and of forgotten origins. */
enum { MAX_ORIGINS = 8192 };

/* Starts as {0}. */
typedef struct {
    Origin *items;
    size_t count;
    size_t capacity;
} Origins;

void origin_encode(const Origin *origin, Buffer *out);
Origin origin_decode(WireReader *reader);

/* Where the origin is, or would go. */
size_t origins_position(const Origins *set, const Origin *origin);
/* NULL when absent. Versions play no part. */
const Origin *origins_find(const Origins *set, const Origin *origin);
bool origins_have_id(const Origins *set, const char *id);
/* Adds the origin, or replaces its version. Returns whether it was added. */
bool origins_put(Origins *set, const Origin *origin);
void origins_remove_at(Origins *set, size_t index);
Origins origins_copy(const Origins *set);
void origins_encode(const Origins *set, Buffer *out);
/* Fails the reader if they are out of order, or too many. */
Origins origins_decode(WireReader *reader);
void origins_free(Origins *set);
