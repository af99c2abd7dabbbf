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

Test(rows_join, a_backlog_that_passes_for_live_pairs_nothing_wrongly) {
    cr_expect_str_eq(join(MODEL, "y2 x1 / y4 x2 y6 x3 y8 x4").rows, "1 > 2; 2 > 4; 3 > 6; 4 > 8");
    cr_expect_str_eq(join(MODEL, "Q y2 x1 y4 L x2 y6 x3 y8 x4").rows, "1 > 2; 3 > 6; 4 > 8");
    /* A slow input still serves many rows, also if it has once served just one. */
    cr_expect_str_eq(join(MODEL, "x1 y2 y2 / x2 y4 y4").rows, "1 > 2; 1 > 2; 2 > 4; 2 > 4");
    cr_expect_str_eq(join(MODEL, "x1 y2 / x2 y4 y4 y4 y4 y4 y4").rows,
                     "1 > 2; 2 > 4; 2 > 4; 2 > 4");
}

Test(rows_join, a_value_ends_when_its_sensor_says_that_it_has_none) {
    static const char *const ENDS[] = {"unavailable", "Unknown", "null", "nan"};
    for (size_t i = 0; i < COUNT_OF(ENDS); i++) {
        char *script = test_own(mem_printf("x1 y2 x%s y9 y9 x3 y6", ENDS[i]), free);
        cr_expect_str_eq(join(MODEL, script).rows, "1 > 2; 3 > 6", "%s", script);
    }
    cr_expect_str_eq(test_read_text(MODEL, "x,y\n1,\nNA,2\nunavailable,9\n").rows, "1 > 2");
}

Test(rows_join, a_setting_holds_and_never_goes_with_an_earlier_target) {
    const char *model = "{'inputs': [{'name': 'x'}, {'name': 's', 'on_change': true}], 'targets': "
                        "[{'name': 'y'}], 'join': {'max_age_seconds': 10}}";
    static const char *const CASES[][2] = {
        {"s7 / / x1 y2 / x2 y4", "1 7 > 2; 2 7 > 4"},
        {"s7 y2 s8 x1 / y4 x2", "1 7 > 2; 2 8 > 4"},
        {"x1 y2 s7 / x2 y4", "2 7 > 4"},
        {"R s7 L x1 y2", "1 7 > 2"},
        {"s7 y2 x1 / Q y4 s8 x2 y6 x3", "1 7 > 2; 2 7 > 4; 3 8 > 6"},
        {"s7 sunavailable x1 y2 s8 y2", "1 8 > 2"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        cr_expect_str_eq(join(model, CASES[i][0]).rows, CASES[i][1], "%s", CASES[i][0]);
    }
    const char *timed = "m s=7 100\nm s=8 905\nm x=1 900\nm y=2 901\nm y=4 905\n";
    cr_expect_str_eq(test_read_text(model, timed).rows, "1 7 > 2; 1 8 > 4");
}

Test(rows_join, a_setting_in_a_rejected_row_holds) {
    const char *model =
        "{'inputs': [{'name': 'x'}, {'name': 's', 'on_change': true}], 'targets': [{'name': 'y'}]}";
    const char *text = "x,s,y\n1,7,1\nbad,8,2\n3,,3\n4,bad,4\n5,,5\n";
    cr_assert_str_eq(test_read_stream(model, text, 1000, 1).rows, "1 7 > 1; 3 8 > 3");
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
