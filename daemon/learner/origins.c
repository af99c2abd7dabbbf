#include "daemon/learner/origins.h"

#include "proto/base/memory.h"
#include "proto/wire/frame.h"

#include <stdlib.h>
#include <string.h>

enum { ORIGIN_MIN_BYTES = 29 };
/* Counts travel in JSON, whose numbers hold 53 bits. */
static const uint64_t MAX_COUNT = UINT64_C(1) << 53;

void origin_encode(const Origin *origin, Buffer *out) {
    wire_put_text(out, origin->id);
    wire_put_u64(out, origin->incarnation);
    wire_put_u64(out, origin->generation);
    wire_put_u64(out, origin->rows);
}

Origin origin_decode(WireReader *reader) {
    Origin origin = {0};
    wire_get_id(reader, origin.id);
    origin.incarnation = wire_get_u64(reader);
    origin.generation = wire_get_u64(reader);
    origin.rows = wire_get_u64(reader);
    reader->failed |= origin.generation > MAX_COUNT || origin.rows > MAX_COUNT;
    return origin;
}

size_t origins_position(const Origins *set, const Origin *origin) {
    size_t low = 0;
    size_t high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (origin_compare(&set->items[middle], origin) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

const Origin *origins_find(const Origins *set, const Origin *origin) {
    size_t index = origins_position(set, origin);
    bool found = index < set->count && origin_compare(&set->items[index], origin) == 0;
    return found ? &set->items[index] : NULL;
}

bool origins_have_id(const Origins *set, const char *id) {
    for (size_t i = 0; i < set->count; i++) {
        if (strcmp(set->items[i].id, id) == 0) {
            return true;
        }
    }
    return false;
}

bool origins_put(Origins *set, const Origin *origin) {
    size_t index = origins_position(set, origin);
    bool is_new = index == set->count || origin_compare(&set->items[index], origin) != 0;
    if (is_new) {
        set->items = mem_reserve(set->items, &set->capacity, set->count + 1, sizeof *origin);
        memmove(&set->items[index + 1], &set->items[index],
                (set->count++ - index) * sizeof *origin);
    }
    set->items[index] = *origin;
    return is_new;
}

void origins_remove_at(Origins *set, size_t index) {
    memmove(&set->items[index], &set->items[index + 1], (--set->count - index) * sizeof(Origin));
}

Origins origins_copy(const Origins *set) {
    return (Origins){mem_copy(set->items, set->count, sizeof(Origin)), set->count, set->count};
}

void origins_encode(const Origins *set, Buffer *out) {
    wire_put_u32(out, (uint32_t)set->count);
    for (size_t i = 0; i < set->count; i++) {
        origin_encode(&set->items[i], out);
    }
}

Origins origins_decode(WireReader *reader) {
    size_t count = wire_get_count(reader, ORIGIN_MIN_BYTES);
    reader->failed |= count > MAX_ORIGINS;
    if (reader->failed || count == 0) {
        return (Origins){0};
    }
    Origins set = {mem_alloc(count, sizeof(Origin)), count, count};
    for (size_t i = 0; i < count; i++) {
        set.items[i] = origin_decode(reader);
        reader->failed |= i > 0 && origin_compare(&set.items[i - 1], &set.items[i]) >= 0;
    }
    return set;
}

void origins_free(Origins *set) {
    free(set->items);
    *set = (Origins){0};
}
