/* Bare values with no time, live and out of a broker's queue. y is always twice x. */
#include "proto/base/memory.h"
#include "tests/support/test_reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(rows_join, .timeout = 120);

static const char MODEL[] =
    "{'inputs': [{'name': 'x'}], 'targets': [{'name': 'y'}], 'join': {'max_age_seconds': 10}}";

typedef struct {
    const char *rows;
    uint64_t late;
} Joined;

/* The words of `script`: x3 is a message; / lets a minute pass; L, Q and R make what follows live,
 * queued for an hour, or retained. */
static Joined join(const char *model, const char *script) {
    ModelSpec spec = test_spec(model);
    RowReader *reader = reader_new(&spec, NULL);
    RowHistory history = {0};
    RowBlock block = block_new(spec.input_count, spec.target_count);
    Rows rows = {0};
    Joined joined = {0};
    double now_s = 1e9;
    double delay_s = 0;
    char *words = test_own(mem_strdup(script), free);
    char *rest = NULL;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (!word[1]) {
            now_s += *word == '/' ? 60 : 0;
            delay_s = *word == '/' ? delay_s : *word == 'L' ? 0 : *word == 'Q' ? 3600 : INFINITY;
            continue;
        }
        Piece piece = {.text = slice_of(word + 1), .topic = {word, 1}, .delay_s = delay_s};
        Error error;
        cr_assert(reader_read(reader, &piece, now_s, &history, &rows, &error));
        block_append(&block, &rows.block);
        for (size_t i = 0; i < rows.counts.column_count; i++) {
            joined.late += rows.counts.columns[i].counts[REASON_LATE];
        }
    }
    joined.rows = test_block_text(&block);
    block_free(&block);
    rows_free(&rows);
    row_history_free(&history);
    reader_free(reader);
    spec_free(&spec);
    return joined;
}

Test(rows_join, a_backlog_makes_right_rows_or_none) {
    static const struct {
        const char *script;
        Joined expected;
    } CASES[] = {
        {"y2 x1 / Q y4 x2 y6 x3 L / y8 x4", {"1 > 2; 2 > 4; 3 > 6; 4 > 8", 0}},
        {"x1 y2 / Q x2 y4 x3 y6 L / x4 y8", {"1 > 2; 2 > 4; 3 > 6; 4 > 8", 0}},
        {"Q y2 x1 y4 x2", {"1 > 2; 2 > 4", 0}},
        /* The outage begins in the middle of a row. */
        {"x1 / Q y2 x2 y4", {"1 > 2; 2 > 4", 0}},
        {"x1 y2 / x2 / Q y4 x3 y6", {"1 > 2; 3 > 6", 1}},
        /* Readings are lost. */
        {"x1 y2 / Q y4 x3 y6 x4 x5 y10", {"1 > 2; 3 > 6; 5 > 10", 1}},
        {"y2 x1 / Q x2 y6 x3 y8 y10 x5", {"1 > 2; 3 > 6; 5 > 10", 1}},
        /* The queue's last reading may be old. */
        {"x1 y2 / Q x2 L y6", {"1 > 2", 1}},
        /* The senders do not take turns. */
        {"x1 y2 / y4 x2 / Q x3 y6 y8 x4", {"1 > 2; 2 > 4", 4}},
        {"R x9 y2 L y4 x2", {"2 > 4", 2}},
        {"R m{\"x\":1,\"y\":2} L y4", {"1 > 2", 0}},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Joined joined = join(MODEL, CASES[i].script);
        cr_expect_str_eq(joined.rows, CASES[i].expected.rows, "%s: %s", CASES[i].script,
                         joined.rows);
        cr_expect_eq(joined.late, CASES[i].expected.late, "%s", CASES[i].script);
    }
}

Test(rows_join, a_wait_within_the_age_changes_nothing) {
    const char *model = "{'inputs': [{'name': 'x'}], 'targets': [{'name': 'y'}], 'join': "
                        "{'max_age_seconds': 7200}}";
    cr_assert_str_eq(join(model, "x1 / Q y2 y2 y2").rows, "1 > 2; 1 > 2; 1 > 2");
}

Test(rows_join, late_readings_keep_a_time_of_their_own) {
    Piece piece = {.text = slice_of("m x=1 100\nm y=2 105\nm y=2 106\nm y=9 200\n"),
                   .delay_s = INFINITY};
    cr_assert_str_eq(test_read_piece(MODEL, piece, NULL).rows, "1 > 2; 1 > 2");
}

Test(rows_join, no_hour_is_derived_from_a_late_arrival) {
    const char *model = "{'inputs': [{'name': 'h', 'derive': 'hour'}], 'targets': [{'name': 'y'}]}";
    Piece piece = {.text = slice_of("m y=1\nm y=2 7200\n"), .delay_s = 3600};
    TestRead read = test_read_piece(model, piece, NULL);
    cr_assert_str_eq(read.rows, "2 > 2");
    cr_assert_str_eq(read.counts, "1/1/0");
}
