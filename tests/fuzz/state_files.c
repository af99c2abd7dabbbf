/* The files of a state folder. The first byte says what the rest is: a whole segment, or one of
 * the things that lie behind a checksum. */
#include "daemon/node/store/manifest.h"
#include "daemon/node/store/record_log.h"
#include "daemon/node/store/segment.h"
#include "proto/base/memory.h"
#include "proto/wire/kept_text.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_kept_text(Slice bytes) {
    Error error;
    KeptText kept;
    kept_text_decode(bytes, &kept, &error);
    free(kept.pieces);
}

static void count_record(void *count, const LogRecord *record) {
    ++*(size_t *)count;
    read_kept_text(record->text);
}

/* A log that opens must read back the records that it reported. */
static void open_log(const char *folder) {
    size_t recovered = 0;
    RecordLogOptions options = {.folder = folder,
                                .storage = {.max_log_bytes = 1 << 20, .keep_bytes = 1 << 20},
                                .visit = count_record,
                                .context = &recovered};
    Error error;
    RecordLog *log = record_log_open(&options, &error);
    if (!log) {
        return;
    }
    size_t reread = 0;
    for (LogCursor cursor = record_log_stats(log).uncovered; reread < recovered;) {
        if (!record_log_read(log, &cursor, recovered, 256, count_record, &reread, &error)) {
            abort();
        }
    }
    if (reread != recovered || !record_log_trim(log, recovered / 2, 0, &error)) {
        abort();
    }
    record_log_close(log);
}

static void read_segment(Slice bytes) {
    char folder[] = "/tmp/meshfit-fuzz-XXXXXX";
    if (!mkdtemp(folder)) {
        abort();
    }
    char *path = mem_printf("%s/log-000000000001", folder);
    FILE *file = fopen(path, "w");
    if (!file || fwrite(bytes.data, 1, bytes.size, file) != bytes.size || fclose(file) != 0) {
        abort();
    }
    open_log(folder);
    unlink(path);
    rmdir(folder);
    free(path);
}

static void read_record(Slice bytes) {
    Error error;
    LogRecord record;
    if (record_decode(bytes, &record, &error)) {
        Buffer frame = {0};
        FrameHeader header;
        Slice again;
        LogRecord copy;
        segment_frame_encode(&record, 0, &frame);
        if (!segment_frame_decode(buffer_slice(&frame), record.sequence, &header, &again) ||
            !record_decode(again, &copy, &error) || !slice_equal(copy.text, record.text)) {
            abort();
        }
        buffer_free(&frame);
        read_kept_text(record.text);
        record_free(&record);
    }
}

static void read_manifest(Slice bytes) {
    Error error;
    Slice contents = bytes;
    Manifest manifest = {0};
    seal_check(SEAL_MANIFEST, bytes, &contents, &error);
    manifest_decode(contents, &manifest, &error);
    manifest_free(&manifest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void (*const READERS[])(Slice) = {read_segment, read_record, read_kept_text,
                                             read_manifest};
    if (size) {
        READERS[data[0] % COUNT_OF(READERS)]((Slice){(const char *)data + 1, size - 1});
    }
    return 0;
}
