/* An agent's state on disk: its log, and its snapshot. Everything here runs on the loop's thread,
 * but for the reading of the log. */
#pragma once

#include "daemon/core/core.h"
#include "daemon/node/store/committer.h"

/* How one kind of write is faring. */
typedef struct {
    uint64_t failures;
    Error error; /* ERROR_NONE unless the last one failed */
} WriteHealth;

/* Starts with `loop`, `folder`, `storage` and the callbacks set. */
typedef struct {
    Loop *loop;
    char *folder; /* owned */
    StorageConfig storage;
    void *context;
    LoopCallback on_settled; /* after records were written, or were not */
    void (*on_saved)(void *context, bool is_durable);

    RecordLog *log;
    LogSource source; /* valid from store_create() or store_read_snapshot() on */
    Committer *committer;
    WriteHealth appends;
    WriteHealth saves;
    bool is_saving;
    size_t snapshot_bytes; /* of the one that was read */
    Error lost_rows;       /* what the log lacked when it was opened, if anything */
} Store;

/* These three block. */

/* Replaces whatever is in the folder by an empty log. */
bool store_create(Store *store, Error *error);
/* `covered` is what the snapshot was saved with. */
bool store_read_snapshot(Store *store, Buffer *snapshot, uint64_t *covered, Error *error);
/* Visits each record after `covered`. Those through `committed` must be there. */
bool store_open_log(Store *store, uint64_t covered, uint64_t committed, RecordVisitor visit,
                    void *context, Error *error);
/* No write may be under way. */
void store_close(Store *store);

/* Carries out an EFFECT_SAVE, whose bytes it takes. */
void store_save(Store *store, const Effect *effect);
/* Of the records that no snapshot covers. */
uint64_t store_uncovered_bytes(const Store *store);
