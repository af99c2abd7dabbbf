#include "daemon/node/store/record_log.h"
#include "daemon/node/store/segment.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(record_log, .timeout = 120);

#define FIRST_SEGMENT "log-000000000001"

enum { ROW_BYTES = 16 };

/* Every byte of a record's text is its sequence, so any mix-up shows. */
static void count_record(void *context, const LogRecord *record) {
    uint64_t *last = context;
    cr_assert_eq(record->sequence, ++*last);
    cr_assert_eq(record->text.size, (size_t)record->rows * ROW_BYTES);
    cr_assert_eq(record->text.data[record->text.size - 1], (char)record->sequence);
}

static RecordLogOptions options_for(uint64_t *last, uint64_t keep_bytes) {
    return (RecordLogOptions){.folder = test_path("."),
                              .storage = {.max_log_bytes = 1 << 16, .keep_bytes = keep_bytes},
                              .covered = *last,
                              .committed = *last,
                              .visit = count_record,
                              .context = last};
}

/* Appends `count` records with one sync, and returns the position after them. */
static size_t append(RecordLog *log, size_t count, size_t rows) {
    LogRecord records[4];
    LogRecord *pointers[4];
    for (size_t i = 0; i < count; i++) {
        uint64_t sequence = record_log_stats(log).end.sequence + i;
        char *text = test_own(mem_alloc(rows, ROW_BYTES), free);
        memset(text, (int)sequence, rows * ROW_BYTES);
        records[i] = (LogRecord){
            .time_s = (double)sequence, .text = {text, rows * ROW_BYTES}, .rows = (uint32_t)rows};
        pointers[i] = &records[i];
    }
    Error error;
    cr_assert(record_log_append(log, pointers, count, &error), "%s", error.message);
    return record_log_stats(log).end.position;
}

static RecordLog *create(uint64_t keep_bytes) {
    Error error;
    RecordLogOptions options = options_for(&(uint64_t){0}, keep_bytes);
    RecordLog *log = record_log_create(&options, &error);
    cr_assert(log, "%s", error.message);
    return log;
}

static Buffer read_segment(void) {
    Buffer bytes = {0};
    Error error;
    cr_assert(file_read(test_path(FIRST_SEGMENT), 1 << 20, &bytes, &error));
    test_own(bytes.data, free);
    return bytes;
}

/* How many records a log of these bytes yields, or -1 if it is refused and left as it is. */
static int recover(Slice bytes) {
    FILE *file = fopen(test_path(FIRST_SEGMENT), "w");
    cr_assert(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
    uint64_t last = 0;
    Error error;
    RecordLogOptions options = options_for(&last, 1 << 20);
    RecordLog *log = record_log_open(&options, &error);
    Buffer after = read_segment();
    if (!log) {
        ASSERT_CONTAINS(error.message, FIRST_SEGMENT);
        cr_assert(slice_equal(buffer_slice(&after), bytes));
        return -1;
    }
    cr_assert_eq(after.size, record_log_stats(log).bytes);
    record_log_close(log);
    return (int)last;
}

Test(record_log, a_tail_cut_anywhere_yields_the_whole_records) {
    RecordLog *log = create(1 << 20);
    size_t first_end = SEGMENT_HEADER_BYTES + append(log, 1, 1);
    append(log, 1, 1);
    record_log_close(log);
    Buffer bytes = read_segment();
    for (size_t size = first_end - 2; size <= bytes.size; size++) {
        cr_assert_eq(recover((Slice){bytes.data, size}),
                     (size >= first_end) + (size == bytes.size));
    }
    cr_assert_eq(recover((Slice){bytes.data, SEGMENT_HEADER_BYTES - 1}), -1);
}

Test(record_log, a_flipped_bit_is_damage_even_in_the_last_record) {
    RecordLog *log = create(1 << 20);
    append(log, 1, 2);
    append(log, 2, 2);
    record_log_close(log);
    Buffer bytes = read_segment();
    unsigned char *data = (unsigned char *)bytes.data;
    for (size_t i = 0; i < bytes.size; i++) {
        data[i] ^= (unsigned char)(1U << i % 8);
        cr_assert_eq(recover(buffer_slice(&bytes)), -1, "byte %zu", i);
        data[i] ^= (unsigned char)(1U << i % 8);
    }
}

Test(record_log, a_blank_sector_is_a_torn_write_only_in_the_last_group) {
    RecordLog *log = create(1 << 20);
    size_t first_end = append(log, 1, 100);
    append(log, 3, 100);
    record_log_close(log);
    Buffer bytes = read_segment();
    memset(bytes.data + (first_end / 512 + 2) * 512, 0, 512);
    cr_assert_eq(recover(buffer_slice(&bytes)), 1);
    memset(bytes.data + 512, 0, 512);
    cr_assert_eq(recover(buffer_slice(&bytes)), -1);
}

Test(record_log, covered_segments_stay_up_to_the_limit_and_can_be_read) {
    enum { KEEP_BYTES = 50000, RECORDS = 120, ROWS = 100, COVERED = 102 };
    RecordLog *log = create(KEEP_BYTES);
    size_t record_bytes = append(log, 4, ROWS) / 4;
    while (record_log_stats(log).end.sequence <= RECORDS) {
        append(log, 4, ROWS);
    }
    Error error;
    record_log_hold(log, true);
    cr_assert(record_log_trim(log, COVERED - 1, 0, &error));
    cr_assert_eq(record_log_stats(log).kept.sequence, 1);
    record_log_hold(log, false);
    cr_assert(record_log_trim(log, COVERED, 0, &error));
    RecordLogStats before = record_log_stats(log);
    record_log_close(log);

    uint64_t last = COVERED;
    RecordLogOptions options = options_for(&last, KEEP_BYTES);
    log = record_log_open(&options, &error);
    cr_assert(log && last == RECORDS, "%s", error.message);
    RecordLogStats stats = record_log_stats(log);
    cr_assert_eq(stats.end.position - stats.uncovered.position, (RECORDS - COVERED) * record_bytes);
    cr_assert_eq(before.end.position - before.uncovered.position,
                 (RECORDS - COVERED) * record_bytes);
    uint64_t kept_bytes = stats.uncovered.position - stats.kept.position;
    cr_assert(kept_bytes <= KEEP_BYTES && kept_bytes > KEEP_BYTES / 2);
    cr_assert_eq(stats.rows, (uint64_t)RECORDS * ROWS);
    cr_assert_eq(stats.kept_rows, (RECORDS + 1 - stats.kept.sequence) * ROWS);
    cr_assert_eq(stats.kept_since_s, (double)stats.kept.sequence);

    last = stats.kept.sequence - 1;
    for (LogCursor cursor = log_cursor_at(stats.kept.sequence); cursor.sequence <= RECORDS;) {
        cr_assert(record_log_read(log, &cursor, RECORDS, 5000, count_record, &last, &error));
    }
    cr_assert_eq(last, RECORDS);
    record_log_close(log);

    last = 0;
    options = options_for(&last, KEEP_BYTES);
    cr_assert_null(record_log_open(&options, &error));
    ASSERT_CONTAINS(error.message, "record 1 is missing");
}
