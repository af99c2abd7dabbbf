#include "daemon/agent/ledger.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { ENTRY_MIN_BYTES = 16 };

static Slice key_of(const LedgerEntry *entry) {
    return (Slice){entry->bytes, entry->key_size};
}

static Slice value_of(const LedgerEntry *entry) {
    return (Slice){entry->bytes + entry->key_size, entry->value_size};
}

static size_t find(const Ledger *ledger, Slice key) {
    uint64_t hash = wire_hash(key);
    for (size_t i = ledger->count; i-- > 0;) {
        if (ledger->entries[i].key_hash == hash && slice_equal(key_of(&ledger->entries[i]), key)) {
            return i;
        }
    }
    return ledger->count;
}

/* Removes entries [first, first + count). */
static void remove_range(Ledger *ledger, size_t first, size_t count) {
    LedgerEntry *entries = ledger->entries + first;
    for (size_t i = 0; i < count; i++) {
        ledger->bytes -= entries[i].key_size + entries[i].value_size;
        free(entries[i].bytes);
    }
    ledger->count -= count;
    memmove(entries, entries + count, (ledger->count - first) * sizeof *entries);
}

void ledger_remove(Ledger *ledger, Slice key) {
    size_t index = find(ledger, key);
    if (index < ledger->count) {
        remove_range(ledger, index, 1);
    }
}

static void drop_oldest(Ledger *ledger) {
    size_t dropped = 0;
    size_t bytes = ledger->bytes;
    while (dropped + 1 < ledger->count &&
           (ledger->count - dropped > ledger->max_count || bytes > ledger->max_bytes)) {
        bytes -= ledger->entries[dropped].key_size + ledger->entries[dropped].value_size;
        dropped++;
    }
    if (dropped) {
        remove_range(ledger, 0, dropped);
    }
}

void ledger_put(Ledger *ledger, Slice key, uint64_t tag, Slice value) {
    if (key.size == 0) {
        return;
    }
    LedgerEntry entry = {wire_hash(key), tag, key.size, value.size,
                         mem_alloc(key.size + value.size, 1)};
    memcpy(entry.bytes, key.data, key.size);
    if (value.size) {
        memcpy(entry.bytes + key.size, value.data, value.size);
    }
    ledger_remove(ledger, key_of(&entry));
    ledger->entries =
        mem_reserve(ledger->entries, &ledger->capacity, ledger->count + 1, sizeof entry);
    ledger->entries[ledger->count++] = entry;
    ledger->bytes += key.size + value.size;
    drop_oldest(ledger);
}

bool ledger_get(const Ledger *ledger, Slice key, uint64_t *tag, Slice *value) {
    size_t index = find(ledger, key);
    if (index == ledger->count) {
        return false;
    }
    *tag = ledger->entries[index].tag;
    *value = value_of(&ledger->entries[index]);
    return true;
}

void ledger_put_all(Ledger *ledger, const Ledger *other) {
    for (size_t i = 0; i < other->count; i++) {
        const LedgerEntry *entry = &other->entries[i];
        ledger_put(ledger, key_of(entry), entry->tag, value_of(entry));
    }
}

void ledger_encode(const Ledger *ledger, Buffer *out) {
    wire_put_u32(out, (uint32_t)ledger->count);
    for (size_t i = 0; i < ledger->count; i++) {
        wire_put_slice(out, key_of(&ledger->entries[i]));
        wire_put_u64(out, ledger->entries[i].tag);
        wire_put_slice(out, value_of(&ledger->entries[i]));
    }
}

void ledger_decode(Ledger *ledger, WireReader *reader) {
    for (size_t left = wire_get_count(reader, ENTRY_MIN_BYTES); left > 0; left--) {
        Slice key = wire_get_slice(reader);
        uint64_t tag = wire_get_u64(reader);
        ledger_put(ledger, key, tag, wire_get_slice(reader));
    }
}

void ledger_free(Ledger *ledger) {
    for (size_t i = 0; i < ledger->count; i++) {
        free(ledger->entries[i].bytes);
    }
    free(ledger->entries);
    *ledger = (Ledger){.max_count = ledger->max_count, .max_bytes = ledger->max_bytes};
}
