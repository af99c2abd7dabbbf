#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "tests/support/test_reader.h"

TestSuite(rows_repeats, .timeout = 120);

#define PLAIN "'inputs': [{'name': 'x'}], 'targets': [{'name': 'y'}]"
#define LAGGED "'inputs': [{'name': 'x', 'lag': 3}], 'targets': [{'name': 'y'}]"
#define TIMED "'time': {'columns': ['t'], 'unit': 's'"

Test(rows_repeats, only_the_same_series_time_and_values_repeat) {
    static const char *const CASES[][3] = {
        {"{" PLAIN ", " TIMED "}}", "t,x,y\n1,1,2\n1,1,3\n2,1,2\n1,1.0,2\n\"1\", 1,3\n", "3/2/0"},
        {"{" PLAIN "}", "t,x,y\n1,1,2\n1,1,2\n", "2/0/0"},
        {"{" PLAIN ", " TIMED "}}", "t,x,y\n,1,2\n,1,2\n", "2/0/0"},
        {"{" PLAIN "}", "m x=1,y=2 1706724000\nm y=2,x=1 1706724000000\nm x=1,y=2\nm x=1,y=2\n",
         "3/1/0"},
        /* Without a series, any column or tag may tell devices apart. */
        {"{" PLAIN ", " TIMED "}}", "t,id,x,y\n1,a,1,2\n1,b,1,2\n1,c,1,2\n1,b,1,2\n1,a,1,2\n",
         "3/2/0"},
        {"{" PLAIN "}", "m,id=a x=1,y=2 9\nm,id=b x=1,y=2 9\nn,id=b x=1,y=2 9\n", "3/0/0"},
        {"{" PLAIN ", " TIMED "}, 'series': {'column': 'id'}}",
         "t,id,try,x,y\n1,a,1,1,2\n1,b,1,1,2\n1,a,2,1,2\n", "2/1/0"},
        {"{" PLAIN ", " TIMED "}}",
         "{\"t\":1,\"x\":1,\"y\":2}\n{\"y\":2,\"x\":1,\"t\":1,\"via\":5}\n", "1/1/0"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        cr_expect_str_eq(test_read_text(CASES[i][0], CASES[i][1]).counts, CASES[i][2], "%s",
                         CASES[i][1]);
        cr_expect_str_eq(test_read_stream(CASES[i][0], CASES[i][1], 1000, 1).counts, CASES[i][2],
                         "%s", CASES[i][1]);
    }
}

Test(rows_repeats, a_row_that_lacked_its_lags_is_learned_once_it_has_them) {
    const char *text = "t,x,y\n3,3,3\n4,4,4\n5,5,5\n6,6,6\n"
                       "0,0,0\n1,1,1\n2,2,2\n3,3,3\n4,4,4\n5,5,5\n6,6,6\n7,7,7\n4,4,4\n";
    TestRead read = test_read_stream("{" LAGGED ", " TIMED ", 'step_seconds': 1}}", text, 1000, 2);
    cr_assert_str_eq(read.rows, "3 > 6; 0 > 3; 1 > 4; 2 > 5; 4 > 7");
}

Test(rows_repeats, a_repeat_is_still_answered) {
    Piece piece = {.text = slice_of("t,x,y\n1,5,\n1,5,\n")};
    TestRead read =
        test_read_piece("{" PLAIN ", " TIMED "}}", piece, &(ReadOptions){.mode = READ_BOTH});
    cr_assert_str_eq(read.questions, "5 > nan; 5 > nan");
}

/* Rows `first` to `end`, as one request to an agent that is restarted after each. */
static void send_rows(const ModelSpec *spec, Buffer *stored, const char *stream, size_t first,
                      size_t end, RowBlock *learned) {
    RecentMap known = spec_series_table(spec);
    SeenRows seen = {0};
    WireReader saved = {.rest = buffer_slice(stored)};
    recent_map_decode(&known, &saved);
    seen_decode(&seen, &saved);
    Buffer text = {0};
    for (size_t i = first; i < end; i++) {
        buffer_printf(&text,
                      spec->join_max_age_s > 0 ? "{\"t\":%zu,\"y\":%zu}\n{\"t\":%zu,\"x\":%zu}\n"
                                               : "{\"t\":%zu,\"y\":%zu,\"u\":%zu,\"x\":%zu}\n",
                      10 * i, i, 10 * i + 1, i);
    }
    RowReader *reader = reader_new(spec, NULL);
    RowHistory history = row_history_resume(spec, &known, slice_of(stream));
    history.seen = &seen;
    Rows rows = {0};
    Error error;
    cr_assert(
        reader_read(reader, &(Piece){.text = buffer_slice(&text)}, 0, &history, &rows, &error));
    block_append(learned, &rows.block);
    recent_map_put_all(&known, &history.changed);
    seen_add_all(&seen, &history.taken);
    buffer_truncate(stored, 0);
    recent_map_encode(&known, stored);
    seen_encode(&seen, stored);
    rows_free(&rows);
    row_history_free(&history);
    reader_free(reader);
    buffer_free(&text);
    seen_free(&seen);
    recent_map_free(&known);
}

Test(rows_repeats, senders_that_go_back_teach_what_one_pass_does) {
    enum { ROWS = 60 };
    static const char *const MODELS[] = {
        "{" PLAIN ", " TIMED "}}",
        "{" LAGGED ", " TIMED ", 'step_seconds': 10}}",
        "{" LAGGED ", " TIMED ", 'step_seconds': 10}, 'series': {'column': 'id'}}",
        "{" LAGGED ", " TIMED ", 'step_seconds': 30, 'resample': true}}",
        "{" LAGGED ", " TIMED ", 'step_seconds': 10}, 'join': {'max_age_seconds': 2}}",
        "{" PLAIN ", " TIMED "}, 'join': {'max_age_seconds': 2}}",
    };
    for (size_t trial = 0; trial < 40 * COUNT_OF(MODELS); trial++) {
        ModelSpec spec = test_spec(MODELS[trial % COUNT_OF(MODELS)]);
        Random random = random_new(trial, 0);
        RowBlock once = block_new(1, 1);
        RowBlock retried = block_new(1, 1);
        Buffer stored = {0};
        send_rows(&spec, &stored, "http", 0, ROWS, &once);
        buffer_free(&stored);
        /* On one stream from anywhere, or on a new one each time from the start. */
        bool is_anew = trial / COUNT_OF(MODELS) % 2;
        for (size_t sent = 0, turn = 0; sent < ROWS; turn++) {
            size_t first = is_anew ? 0 : random_below(&random, sent + 1);
            size_t end = first + 1 + random_below(&random, sent + 8 - first);
            end = size_min(end, ROWS);
            send_rows(&spec, &stored, is_anew ? test_format("s%zu", turn) : "http", first, end,
                      &retried);
            sent = size_max(sent, end);
        }
        cr_assert_gt(once.count, 10);
        cr_assert_str_eq(test_block_text(&retried), test_block_text(&once), "trial %zu", trial);
        buffer_free(&stored);
        block_free(&once);
        block_free(&retried);
        spec_free(&spec);
    }
}

Test(rows_repeats, the_memory_reaches_exactly_as_far_as_it_says) {
    enum { EXTRA = 1000 };
    SeenRows seen = {0};
    Random random = random_new(1, 0);
    for (uint32_t i = 0; i < SEEN_MAX_ROWS + EXTRA; i++) {
        seen_add(&seen, random_bits(&random), i);
    }
    cr_assert_eq(seen.capacity, SEEN_MAX_ROWS);
    random = random_new(1, 0);
    size_t wrong = 0;
    for (uint32_t i = 0; i < SEEN_MAX_ROWS + 2 * EXTRA; i++) {
        const uint32_t *tag = seen_find(&seen, random_bits(&random));
        wrong += i >= EXTRA && i < SEEN_MAX_ROWS + EXTRA ? !tag || *tag != i : tag != NULL;
    }
    cr_assert_eq(wrong, 0);
    seen_free(&seen);
}
