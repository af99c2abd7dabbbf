/* A bounded map of byte strings that drops what was put longest ago. It holds idempotency keys
 * with their answers, and streams with their histories. */
#pragma once

#include "proto/base/wire.h"

typedef struct {
    uint64_t key_hash;
    uint64_t tag;
    size_t key_size;
    size_t value_size;
    char *bytes; /* the key, then the value */
} LedgerEntry;

/* Starts with its two limits set. The newest entry stays even if it alone passes max_bytes. */
typedef struct {
    size_t max_count;
    size_t max_bytes;
    LedgerEntry *entries; /* oldest first */
    size_t count;
    size_t capacity;
    size_t bytes;
} Ledger;

void ledger_put(Ledger *ledger, Slice key, uint64_t tag, Slice value);
void ledger_remove(Ledger *ledger, Slice key);
/* `value` is valid until the ledger changes. */
bool ledger_get(const Ledger *ledger, Slice key, uint64_t *tag, Slice *value);
/* Puts every entry of `other`, in its order. */
void ledger_put_all(Ledger *ledger, const Ledger *other);
void ledger_encode(const Ledger *ledger, Buffer *out);
void ledger_decode(Ledger *ledger, WireReader *reader);
void ledger_free(Ledger *ledger);
