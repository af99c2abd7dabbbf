/* The last rows that a reader has taken, by their hashes, so that it knows one that comes again. */
#pragma once

#include "proto/base/wire.h"

enum { SEEN_MAX_ROWS = 1 << 18 };

/* Starts as {0}, and grows to 24 bytes for each row that it holds. */
typedef struct {
    struct SeenRow *rows; /* a ring, in the order taken */
    struct SeenBucket *buckets;
    size_t capacity; /* of both; a power of two */
    size_t count;
    uint32_t last; /* the number of the newest row; they count from 1, and wrap */
} SeenRows;

/* The tag that the key was last added with, or NULL. It changes nothing, so several threads may
 * look. */
const uint32_t *seen_find(const SeenRows *seen, uint64_t key);
/* Starts to load what seen_find() will look at. */
void seen_expect(const SeenRows *seen, uint64_t key);
/* Whether it holds any of `few`. */
bool seen_overlaps(const SeenRows *seen, const SeenRows *few);
size_t seen_bytes(const SeenRows *seen);
/* When it is full, the oldest row is forgotten. */
void seen_add(SeenRows *seen, uint64_t key, uint32_t tag);
void seen_add_all(SeenRows *seen, const SeenRows *more);
/* Forgets every row, and keeps the memory. */
void seen_clear(SeenRows *seen);
void seen_free(SeenRows *seen);

void seen_encode(const SeenRows *seen, Buffer *out);
/* Adds to what it holds. */
void seen_decode(SeenRows *seen, WireReader *reader);
