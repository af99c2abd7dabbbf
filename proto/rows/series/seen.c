/* Each row links to the one before it in its bucket, as in zlib's window. A link that leads past
 * the oldest row ends the chain, so nothing is ever deleted. */
#include "proto/rows/series/seen.h"

#include "proto/base/memory.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 4 };

typedef struct SeenRow {
    uint64_t key;
    uint32_t tag;
    uint32_t older; /* the number of a row */
} SeenRow;

/* The table outgrows the cache. Its marks end most searches before they load a row. */
typedef struct SeenBucket {
    uint32_t newest; /* the number of a row */
    uint32_t marks;  /* of its keys since it was last empty */
} SeenBucket;

static uint32_t mark_of(uint64_t key) {
    return UINT32_C(1) << (key >> 59);
}

/* `age` is 0 for the newest. */
static const SeenRow *row_aged(const SeenRows *seen, size_t age) {
    return &seen->rows[(seen->last - age) & (seen->capacity - 1)];
}

const uint32_t *seen_find(const SeenRows *seen, uint64_t key) {
    if (seen->count == 0) {
        return NULL;
    }
    const SeenBucket *bucket = &seen->buckets[key & (seen->capacity - 1)];
    if (!(bucket->marks & mark_of(key))) {
        return NULL;
    }
    uint32_t age = seen->last - bucket->newest;
    for (uint32_t least = 0; age >= least && age < seen->count;) {
        const SeenRow *row = row_aged(seen, age);
        if (row->key == key) {
            return &row->tag;
        }
        least = age + 1;
        age = seen->last - row->older;
    }
    return NULL;
}

void seen_expect(const SeenRows *seen, uint64_t key) {
    if (seen && seen->count > 0) {
        __builtin_prefetch(&seen->buckets[key & (seen->capacity - 1)]);
    }
}

bool seen_overlaps(const SeenRows *seen, const SeenRows *few) {
    for (size_t age = 0; age < few->count; age++) {
        if (seen_find(seen, row_aged(few, age)->key)) {
            return true;
        }
    }
    return false;
}

size_t seen_bytes(const SeenRows *seen) {
    return seen->capacity * (sizeof *seen->rows + sizeof *seen->buckets);
}

static void append(SeenRows *seen, uint64_t key, uint32_t tag) {
    SeenBucket *bucket = &seen->buckets[key & (seen->capacity - 1)];
    uint32_t marks = seen->last - bucket->newest < seen->count ? bucket->marks : 0;
    seen->last++;
    seen->rows[seen->last & (seen->capacity - 1)] = (SeenRow){key, tag, bucket->newest};
    *bucket = (SeenBucket){seen->last, marks | mark_of(key)};
    seen->count += seen->count < seen->capacity;
}

static void append_all(SeenRows *seen, const SeenRows *more) {
    for (size_t age = more->count; age-- > 0;) {
        append(seen, row_aged(more, age)->key, row_aged(more, age)->tag);
    }
}

static void make_room(SeenRows *seen, size_t added) {
    size_t needed = size_min(seen->count + added, SEEN_MAX_ROWS);
    if (needed <= seen->capacity) {
        return;
    }
    SeenRows smaller = *seen;
    *seen = (SeenRows){.capacity = FIRST_CAPACITY};
    while (seen->capacity < needed) {
        seen->capacity *= 2;
    }
    seen->rows = mem_alloc(seen->capacity, sizeof *seen->rows);
    seen->buckets = mem_alloc(seen->capacity, sizeof *seen->buckets);
    append_all(seen, &smaller);
    seen_free(&smaller);
}

void seen_add(SeenRows *seen, uint64_t key, uint32_t tag) {
    make_room(seen, 1);
    append(seen, key, tag);
}

void seen_add_all(SeenRows *seen, const SeenRows *more) {
    make_room(seen, more->count);
    append_all(seen, more);
}

void seen_clear(SeenRows *seen) {
    seen->count = 0;
}

void seen_free(SeenRows *seen) {
    free(seen->rows);
    free(seen->buckets);
    *seen = (SeenRows){0};
}

void seen_encode(const SeenRows *seen, Buffer *out) {
    wire_put_u32(out, (uint32_t)seen->count);
    for (size_t age = seen->count; age-- > 0;) {
        wire_put_u64(out, row_aged(seen, age)->key);
        wire_put_u32(out, row_aged(seen, age)->tag);
    }
}

void seen_decode(SeenRows *seen, WireReader *reader) {
    size_t count = wire_get_count(reader, sizeof(uint64_t) + sizeof(uint32_t));
    make_room(seen, count);
    for (; count > 0; count--) {
        uint64_t key = wire_get_u64(reader);
        append(seen, key, wire_get_u32(reader));
    }
}
