#include "proto/base/recent_map.h"

#include "proto/base/memory.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#undef uthash_malloc
#define uthash_malloc(size) mem_alloc(size, 1)

_Static_assert(offsetof(RecentEntry, older) == offsetof(RecentEntry, hh.prev) &&
                   offsetof(RecentEntry, newer) == offsetof(RecentEntry, hh.next),
               "`older` and `newer` are uthash's own links");

enum { ENTRY_MIN_BYTES = 16 };

static RecentEntry *find(const RecentMap *map, Slice key, uint64_t hash) {
    RecentEntry *entry = NULL;
    HASH_FIND_BYHASHVALUE(hh, map->oldest, key.size ? key.data : "", key.size, (unsigned)hash,
                          entry);
    return entry;
}

static void enter(RecentMap *map, RecentEntry *entry) {
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, map->oldest, entry->key.data, entry->key.size,
                                (unsigned)entry->key_hash, entry);
    map->newest = entry;
    map->count++;
    map->bytes += entry->key.size + entry->size;
}

static RecentEntry *take_out(RecentMap *map, RecentEntry *entry) {
    map->newest = entry == map->newest ? entry->older : map->newest;
    map->count--;
    map->bytes -= entry->key.size + entry->size;
    assert((entry == map->oldest) == !entry->hh.prev);
    HASH_DEL(map->oldest, entry);
    return entry;
}

/* One allocation holds the entry, its value and its key. */
static RecentEntry *entry_new(Slice key, uint64_t hash, size_t size) {
    RecentEntry *entry = mem_alloc(sizeof *entry + size + key.size + 1, 1);
    char *value = (char *)(entry + 1);
    if (key.size) {
        memcpy(value + size, key.data, key.size);
    }
    *entry = (RecentEntry){{value + size, key.size}, value, size, .key_hash = hash};
    return entry;
}

bool recent_map_is_too_old(const RecentMap *map, const RecentEntry *entry, uint64_t now) {
    return map->max_age && now > entry->tag && now - entry->tag > map->max_age;
}

static bool is_overfull(const RecentMap *map) {
    return (map->max_count && map->count > map->max_count) ||
           (map->max_bytes && map->bytes > map->max_bytes);
}

void *recent_map_use(RecentMap *map, Slice key, uint64_t tag, size_t size) {
    while (map->oldest && recent_map_is_too_old(map, map->oldest, tag)) {
        free(take_out(map, map->oldest));
    }
    uint64_t hash = wire_hash(key);
    RecentEntry *found = find(map, key, hash);
    RecentEntry *entry = found && found->size == size ? found : entry_new(key, hash, size);
    if (found && found != entry) {
        free(take_out(map, found));
    }
    if (entry != map->newest) {
        enter(map, entry == found ? take_out(map, entry) : entry);
    }
    entry->tag = tag;
    while (map->oldest && map->oldest != entry && is_overfull(map)) {
        free(take_out(map, map->oldest));
        map->crowded_out++;
    }
    return entry->value;
}

void recent_map_put(RecentMap *map, Slice key, uint64_t tag, Slice value) {
    void *place = recent_map_use(map, key, tag, value.size);
    if (value.size) {
        memcpy(place, value.data, value.size);
    }
}

const RecentEntry *recent_map_find(const RecentMap *map, Slice key) {
    return find(map, key, wire_hash(key));
}

void recent_map_put_all(RecentMap *map, const RecentMap *other) {
    for (const RecentEntry *entry = other->oldest; entry; entry = entry->newer) {
        recent_map_put(map, entry->key, entry->tag, recent_entry_value(entry));
    }
}

void recent_map_encode(const RecentMap *map, Buffer *out) {
    wire_put_u32(out, (uint32_t)map->count);
    for (const RecentEntry *entry = map->oldest; entry; entry = entry->newer) {
        wire_put_slice(out, entry->key);
        wire_put_u64(out, entry->tag);
        wire_put_slice(out, recent_entry_value(entry));
    }
}

void recent_map_decode(RecentMap *map, WireReader *reader) {
    for (size_t left = wire_get_count(reader, ENTRY_MIN_BYTES); left > 0; left--) {
        Slice key = wire_get_slice(reader);
        uint64_t tag = wire_get_u64(reader);
        recent_map_put(map, key, tag, wire_get_slice(reader));
    }
}

void recent_map_free(RecentMap *map) {
    RecentEntry *entry = map->oldest;
    HASH_CLEAR(hh, map->oldest);
    for (RecentEntry *next; entry; entry = next) {
        next = entry->newer;
        free(entry);
    }
    *map = (RecentMap){map->max_count, map->max_bytes, .max_age = map->max_age};
}
