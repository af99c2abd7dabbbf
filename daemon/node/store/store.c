#include "daemon/node/store/store.h"

#include "daemon/io/disk.h"
#include "daemon/io/log.h"
#include "daemon/node/store/seal.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    Store *store;
    Effect effect;
    bool is_durable;
    Error error;
} Save;

/* Logs only changes, since a full disk fails every write. */
static void note_health(WriteHealth *health, const char *what, const Error *failure) {
    if (failure && health->error.kind == ERROR_NONE) {
        log_error("%s fails: %s", what, failure->message);
    } else if (!failure && health->error.kind != ERROR_NONE) {
        log_info("%s works again", what);
    }
    health->failures += failure != NULL;
    health->error = failure ? *failure : (Error){0};
}

static char *snapshot_path(const Store *store) {
    return mem_printf("%s/snapshot", store->folder);
}

/* Only a snapshot lets the log shrink, so the log must leave room for the next, which may have
 * grown. */
static void reserve_for_snapshot(RecordLog *log, uint64_t last_bytes) {
    record_log_reserve(log, 2 * last_bytes);
}

static void run_save(void *context) {
    Save *save = context;
    RecordLog *log = save->store->log;
    Effect *effect = &save->effect;
    char *path = snapshot_path(save->store);
    wire_put_u64(&effect->bytes, effect->covered);
    reserve_for_snapshot(log, effect->bytes.size);
    save->is_durable = seal_write_file(SEAL_SNAPSHOT, path, &effect->bytes, &save->error);
    buffer_free(&effect->bytes);
    free(path);
    Error error;
    if (save->is_durable && !record_log_trim(log, effect->covered, effect->erased, &error)) {
        log_warning("%s", error.message);
    }
}

static void finish_save(void *context) {
    Save *save = context;
    Store *store = save->store;
    save->error.kind = ERROR_UNAVAILABLE;
    note_health(&store->saves, "saving the state", save->is_durable ? NULL : &save->error);
    store->is_saving = false;
    store->on_saved(store->context, save->is_durable);
    free(save);
}

void store_save(Store *store, const Effect *effect) {
    Save save = {.store = store, .effect = *effect};
    store->is_saving = true;
    loop_work(store->loop, run_save, finish_save, mem_copy(&save, 1, sizeof save));
}

uint64_t store_uncovered_bytes(const Store *store) {
    RecordLogStats stats = record_log_stats(store->log);
    return stats.end.position - stats.uncovered.position;
}

static bool read_log(void *context, LogCursor *cursor, uint64_t last, size_t max_bytes,
                     RecordVisitor visit, void *visitor, Error *error) {
    return record_log_read(((Store *)context)->log, cursor, last, max_bytes, visit, visitor, error);
}

static uint64_t hold_log(void *context) {
    RecordLog *log = ((Store *)context)->log;
    record_log_hold(log, true);
    return record_log_stats(log).kept.sequence;
}

static void release_log(void *context) {
    record_log_hold(((Store *)context)->log, false);
}

static void cut_log(void *context) {
    Error error;
    if (!record_log_cut(((Store *)context)->log, &error)) {
        log_warning("%s", error.message);
    }
}

/* A save comes well before the log or the disk is full of records that have been learned. */
static void make_source(Store *store) {
    uint64_t disk_bytes = disk_space(store->folder).total_bytes;
    store->source = (LogSource){
        store,       read_log, hold_log,
        release_log, cut_log,  u64_min(store->storage.max_log_bytes / 4, disk_bytes / 8)};
}

static void on_written(void *context, const Error *failure) {
    note_health(&((Store *)context)->appends, "writing the log", failure);
}

static void on_settled(void *context) {
    const Store *store = context;
    store->on_settled(store->context);
}

static bool attach_log(Store *store) {
    if (store->log) {
        store->committer = committer_new(store->loop, store->log,
                                         (CommitterEvents){store, on_written, on_settled});
    }
    return store->log != NULL;
}

bool store_create(Store *store, Error *error) {
    if (file_remove_tree(store->folder, error) && file_make_folder(store->folder, 0700, error)) {
        make_source(store);
        store->log = record_log_create(
            &(RecordLogOptions){.folder = store->folder, .storage = store->storage}, error);
    }
    return attach_log(store);
}

bool store_read_snapshot(Store *store, Buffer *snapshot, uint64_t *covered, Error *error) {
    char *path = snapshot_path(store);
    bool is_read = seal_read_file(SEAL_SNAPSHOT, path, snapshot, error);
    free(path);
    if (is_read) {
        size_t size = snapshot->size - size_min(snapshot->size, sizeof *covered);
        *covered =
            wire_get_u64(&(WireReader){.rest = {snapshot->data + size, snapshot->size - size}});
        buffer_truncate(snapshot, size);
        store->snapshot_bytes = size;
        make_source(store);
    }
    return is_read;
}

bool store_open_log(Store *store, uint64_t covered, uint64_t committed, RecordVisitor visit,
                    void *context, Error *error) {
    RecordLogOptions options = {store->folder, store->storage, covered, committed, visit, context};
    store->log = record_log_open(&options, error);
    if (!attach_log(store)) {
        return false;
    }
    reserve_for_snapshot(store->log, store->snapshot_bytes);
    RecordLogStats stats = record_log_stats(store->log);
    if (stats.torn_bytes) {
        log_warning("cut %" PRIu64 " bytes of an unfinished write off the log", stats.torn_bytes);
    }
    if (stats.missing_rows) {
        error_format(&store->lost_rows, ERROR_MALFORMED,
                     "the log in %s was cut short: %" PRIu64
                     " acknowledged rows are missing from it",
                     store->folder, stats.missing_rows);
        log_error("%s", store->lost_rows.message);
    }
    return true;
}

void store_close(Store *store) {
    committer_free(store->committer);
    record_log_close(store->log);
    free(store->folder);
}
