/* A bounded map of byte strings that drops what was used longest ago. It holds idempotency keys
 * with their answers, and whatever is kept for each stream or series. */
#pragma once

#include "proto/base/wire.h"

#include <stdlib.h>

/* As in memory.h. Its own way is exit(), which would run the handlers of a library's host. */
#define uthash_fatal(message) abort()
#include <uthash.h>

typedef struct RecentEntry {
    Slice key;   /* a NUL follows it */
    void *value; /* aligned for any number */
    size_t size; /* of the value */
    uint64_t tag;
    uint64_t key_hash;
    union {
        UT_hash_handle hh;
        struct { /* uthash's order of adding, with types */
            void *table;
            struct RecentEntry *older;
            struct RecentEntry *newer;
        };
    };
} RecentEntry;

/* Starts with its limits set, of which 0 is none. The newest entry always stays. */
typedef struct {
    size_t max_count;
    size_t max_bytes;
    uint64_t max_age; /* where tags are times: how far one may lie before the newest entry's */
    RecentEntry *oldest;
    RecentEntry *newest;
    size_t count;
    size_t bytes;
    uint64_t crowded_out; /* entries dropped for want of room */
} RecentMap;

/* Makes the key's entry the newest, and returns its value, to change in place. That is all zeros if
 * the key is new, was too old, or had a value of another size. Valid until the entry goes. */
void *recent_map_use(RecentMap *map, Slice key, uint64_t tag, size_t size);
/* `value` must not lie in this map. */
void recent_map_put(RecentMap *map, Slice key, uint64_t tag, Slice value);
/* NULL when absent. It changes nothing, so several threads may look at once. */
const RecentEntry *recent_map_find(const RecentMap *map, Slice key);
/* Whether the next use, with the tag `now`, would drop the entry for its age. */
bool recent_map_is_too_old(const RecentMap *map, const RecentEntry *entry, uint64_t now);
/* Puts every entry of `other`, in its order. */
void recent_map_put_all(RecentMap *map, const RecentMap *other);
void recent_map_encode(const RecentMap *map, Buffer *out);
/* Adds to what the map holds. */
void recent_map_decode(RecentMap *map, WireReader *reader);
/* Leaves it empty, with its limits. */
void recent_map_free(RecentMap *map);

static inline Slice recent_entry_value(const RecentEntry *entry) {
    return entry ? (Slice){entry->value, entry->size} : (Slice){"", 0};
}
