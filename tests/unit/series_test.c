#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "tests/support/test_reader.h"

#include <stdio.h>
#include <string.h>

TestSuite(series, .timeout = 120);

#define LAGGED "'inputs': [{'name': 'before', 'column': 'y', 'lag': 1}], 'targets': [{'name': 'y'}]"
#define STEPPED "'time': {'columns': ['t'], 'unit': 's', 'step_seconds': 10"

/* An agent's side of reading, without the agent. */
typedef struct {
    ModelSpec spec;
    RecentMap known;
    double now_s;
    size_t changed; /* memories, by the last read */
} Host;

static Host host_new(const char *model) {
    Host host = {.spec = test_spec(model)};
    host.known = spec_series_table(&host.spec);
    return host;
}

static void host_free(Host *host) {
    recent_map_free(&host->known);
    spec_free(&host->spec);
}

/* "SERIES: 1 > 2; ", for each row. */
static const char *host_read(Host *host, const char *stream, const char *topic, const char *text) {
    RowReader *reader = reader_new(&host->spec, NULL);
    RowHistory history = row_history_resume(&host->spec, &host->known, slice_of(stream));
    Piece piece = {.text = slice_of(text), .topic = slice_of(topic)};
    Rows rows = {0};
    Error error;
    cr_assert(reader_read(reader, &piece, host->now_s, &history, &rows, &error), "%s",
              error.message);
    host->changed = history.changed.count;
    recent_map_put_all(&host->known, &history.changed);
    Buffer bytes = {0};
    for (size_t i = 0; i < rows.block.count; i++) {
        RowBlock row = block_view(&rows.block, i, 1);
        buffer_printf(&bytes, "%s: %s; ", block_series(&row, 0), test_block_text(&row));
    }
    const char *described = test_format("%s", buffer_slice(&bytes).data);
    buffer_free(&bytes);
    rows_free(&rows);
    row_history_free(&history);
    reader_free(reader);
    return described;
}

Test(series, a_column_a_tag_and_a_topic_level_name_the_same_device) {
    Host host = host_new("{" LAGGED ", 'series': {'column': 'id', 'topic_level': 2}}");
    cr_assert_str_eq(host_read(&host, "file", "", "id,y\na,1\nb,10\na,2\n"), "a: 1 > 2; ");
    cr_assert_str_eq(host_read(&host, "http", "", "air,id=b y=11\n"), "b: 10 > 11; ");
    cr_assert_eq(host.changed, 1);
    cr_assert_str_eq(host_read(&host, "mqtt", "gw/a/air", "{\"y\": 3}"), "a: 2 > 3; ");
    cr_assert_str_eq(host_read(&host, "c", "", "y\n20\n"), "");
    cr_assert_str_eq(host_read(&host, "mqtt", "gw/c", "{\"y\": 21}"), "c: 20 > 21; ");
    host_free(&host);
}

Test(series, each_joins_its_own_readings) {
    Host host = host_new("{'inputs': [{'name': 'x'}], 'targets': [{'name': 'y'}], "
                         "'join': {'max_age_seconds': 5}, 'series': {'topic_level': 1}}");
    host_read(&host, "mqtt", "a/x", "1");
    host_read(&host, "mqtt", "b/x", "2");
    cr_assert_str_eq(host_read(&host, "mqtt", "a/y", "3"), "a: 1 > 3; ");
    cr_assert_str_eq(host_read(&host, "mqtt", "b/y", "4"), "b: 2 > 4; ");
    host_free(&host);
}

Test(series, rows_sent_again_are_skipped_and_break_no_lag) {
    const char *model = "{" LAGGED ", " STEPPED "}, 'series': {'column': 'id'}}";
    TestRead read = test_read_stream(
        model, "id,t,y\na,10,1\na,20,2\na,30,3\na,20,2\na,30,3\na,40,4\na,0,7\na,10,8\n", 9, 1);
    cr_assert_str_eq(read.rows, "1 > 2; 2 > 3; 3 > 4; 7 > 8");
    cr_assert_eq(json_get_count(json_get(json_get(read.counts_json, "columns"), "t"), "repeated"),
                 2);
}

Test(series, a_name_that_is_too_long_or_no_text_rejects_its_row_only) {
    TestRead read = test_read_text("{" LAGGED ", 'series': {'column': 'id'}}",
                                   test_format("id,y\na,1\n%064d,5\n\xFF,6\na,2\n", 0));
    cr_assert_str_eq(read.rows, "1 > 2");
    ASSERT_CONTAINS(read.errors, "63 bytes");
    ASSERT_CONTAINS(read.errors, "not UTF-8");
}

Test(series, the_idle_and_the_least_recent_are_forgotten) {
    Host host = host_new("{" LAGGED ", 'series': {'column': 'id', 'max': 2, 'idle_seconds': 100}}");
    host_read(&host, "", "", "id,y\na,1\nb,10\n");
    cr_assert_str_eq(host_read(&host, "", "", "id,y\na,2\nc,20\n"), "a: 1 > 2; ");
    host.now_s = 100;
    cr_assert_str_eq(host_read(&host, "", "", "id,y\nb,11\nc,21\n"), "c: 20 > 21; ");
    cr_assert_eq(host.known.count, 2);
    host.now_s = 201;
    cr_assert_str_eq(host_read(&host, "", "", "id,y\nc,22\n"), "");
    cr_assert_eq(host.known.count, 1);
    host_free(&host);
}

Test(series, a_stream_takes_over_only_from_one_that_it_continues) {
    Host host = host_new("{" LAGGED ", " STEPPED ", 'warm_start': true}}");
    host_read(&host, "mqtt", "", "t,y\n0,9\n");
    host_read(&host, "file", "", "t,y\n10,1\n20,2\n");
    cr_assert_str_eq(host_read(&host, "mqtt", "", "t,y\n30,3\n"), ": 2 > 3; ");
    cr_assert_str_eq(host_read(&host, "other", "", "t,y\n20,50\n"), "");
    cr_assert_str_eq(host_read(&host, "mqtt", "", "t,y\n40,4\n"), ": 3 > 4; ");
    cr_assert_str_eq(host_read(&host, "other", "", "t,y\n50,51\n"), "");
    host_free(&host);

    host = host_new("{" LAGGED ", " STEPPED ", 'warm_start': false}}");
    host_read(&host, "file", "", "t,y\n10,1\n20,2\n");
    cr_assert_str_eq(host_read(&host, "mqtt", "", "t,y\n30,3\n"), "");
    host_free(&host);
}

Test(series, a_held_reading_bridges_short_gaps_and_the_fill_long_ones) {
    const char *model = "{'inputs': [{'name': 'x', 'hold': 2, 'fill': 99}, {'name': 'before', "
                        "'column': 'y', 'lag': 1, 'hold': 2, 'fill': 98}], "
                        "'targets': [{'name': 'y'}], " STEPPED "}}";
    const char *text = "t,x,y\n0,1,5\n10,,6\n20,,\n30,,8\n40,2,9\n60,,10\n110,,11\n120,,12\n";
    for (size_t records = 1; records < 9; records += 7) {
        cr_assert_str_eq(test_read_stream(model, text, 100, records).rows,
                         "1 5 > 6; 99 6 > 8; 2 8 > 9; 2 9 > 10; 99 11 > 12");
    }
}

Test(series, the_table_agrees_with_a_list_in_order_of_use) {
    enum { KEYS = 40, LIMIT = 25 };
    RecentMap map = {.max_count = LIMIT};
    uint64_t last_use[KEYS] = {0};
    Random random = random_new(1, 0);
    for (uint64_t now = 1; now < 5000; now++) {
        size_t key = random_below(&random, KEYS);
        size_t newer = 0;
        for (size_t other = 0; other < KEYS; other++) {
            newer += last_use[other] > last_use[key];
        }
        char name[8];
        snprintf(name, sizeof name, "%zu", key);
        uint64_t *value = recent_map_use(&map, slice_of(name), now, sizeof *value);
        cr_assert(*value == (newer < LIMIT ? last_use[key] : 0) && map.count <= LIMIT);
        *value = last_use[key] = now;
    }
    recent_map_free(&map);
}
