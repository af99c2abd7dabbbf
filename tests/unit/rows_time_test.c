#include "proto/base/memory.h"
#include "proto/base/zone.h"
#include "proto/rows/time/timestamp.h"
#include "tests/support/test_reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

TestSuite(rows_time, .timeout = 120);

enum { JANUARY_31_AT_18 = 1706724000 }; /* of 2024, UTC */

/* Cells are separated by |. */
static const char *read_time(const char *text, TimeSpec spec, double *time_s) {
    Slice cells[SPEC_MAX_TIME_COLUMNS];
    size_t count = 0;
    for (bool more = true; more; count++) {
        cells[count] = (Slice){text, strcspn(text, "|")};
        more = text[cells[count].size] == '|';
        text += cells[count].size + 1;
    }
    return timestamp_read(cells, count, &spec, DATES_AUTO, time_s);
}

Test(rows_time, usual_spellings_give_the_same_instant) {
    static const char *const SPELLINGS[] = {"2024-01-31 18:00:00",
                                            "2024-01-31T18:00Z",
                                            "2024-01-31T23:30:00.000+05:30",
                                            "2024-01-31 13:00:00 -0500",
                                            "2024/01/31 18:00",
                                            "31/01/2024 18.00.00",
                                            "1/31/2024 6:00 PM",
                                            "31.01.24 18:00",
                                            "31 Jan 2024 18:00",
                                            "31-JAN-24 18:00",
                                            "January 31, 2024, 6:00:00 pm",
                                            "Wed, 31 Jan 2024 18:00:00 GMT",
                                            "31st January 2024 at 6 p.m.",
                                            "Wed Jan 31 18:00:00 2024",
                                            "Wed Jan 31 18:00:00 UTC 2024",
                                            "Wed Jan 31 2024 19:00:00 GMT+0100 (CET)",
                                            "31/Jan/2024:19:00:00 +0100",
                                            "2024-01-31 19:00:00 +0100 CET",
                                            "2024-01-31T19:00+01:00[Europe/Paris]",
                                            "2024-01-31T18",
                                            "2024-01-31_18-00-00",
                                            "31. 1. 2024 18:00",
                                            "2024. 01. 31. 18:00",
                                            "2024\u5E741\u670831\u65E5 18:00",
                                            "20240131T180000Z",
                                            "20240131180000",
                                            "202401311800",
                                            "2024013118",
                                            "2024013118.0",
                                            "2.024013118e9",
                                            "2024013118:00",
                                            "31 01 2024 18:00",
                                            "2024 01 31 18 00",
                                            "01 31 2024 6:00 PM",
                                            "31JAN2024:18:00:00",
                                            "2024-01-31T18.50+00:30",
                                            "2024-01-31T18,25+00:15",
                                            "2024-01-31T18.00.00",
                                            "2024-01-31 18.50+00:50",
                                            "2024-01-31 18h00",
                                            "1/31/24|6:00 p",
                                            "20240131|1800",
                                            "24|01|31|18|00",
                                            "1706724000",
                                            "1706724000000",
                                            "1706724000000000000",
                                            "31/01/2024|18.00.00",
                                            "20240131|18",
                                            "2024|1|31|18",
                                            "2024|Jan|31|17|59|60"};
    for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++) {
        double time_s = 0;
        const char *problem = read_time(SPELLINGS[i], (TimeSpec){0}, &time_s);
        cr_expect(!problem && time_s == JANUARY_31_AT_18, "%s: %f", SPELLINGS[i], time_s);
    }
    double time_s = 0;
    cr_assert_null(read_time("45322.75", (TimeSpec){.unit = TIME_DAYS}, &time_s));
    cr_assert_eq(time_s, JANUARY_31_AT_18);
    cr_assert_null(read_time("2024-01-31T18:00.5", (TimeSpec){0}, &time_s));
    cr_assert_eq(time_s, JANUARY_31_AT_18 + 30);
    cr_assert_null(read_time("20240131|0010", (TimeSpec){0}, &time_s));
    cr_assert_eq(time_s, JANUARY_31_AT_18 - 18 * 3600 + 600);
    cr_assert_null(read_time("2024013118", (TimeSpec){.unit = TIME_S}, &time_s));
    cr_assert_eq(time_s, 2024013118);
    cr_assert_null(read_time("31-01-24 18:00", (TimeSpec){.order = DATES_DMY}, &time_s));
    cr_assert_eq(time_s, JANUARY_31_AT_18);
    cr_assert_null(read_time("2024-02-01 02:00", (TimeSpec){.utc_offset_hours = 8}, &time_s));
    cr_assert_eq(time_s, JANUARY_31_AT_18);
}

Test(rows_time, impossible_and_ambiguous_times_are_refused) {
    static const char *const CASES[][2] = {{"2023-02-29", "not a time"},
                                           {"2024-01-31 25:00", "not a time"},
                                           {"2024|13|1", "not a time"},
                                           {"Mar 14 12:00:00", "not a time"},
                                           {"1e300", "not a time"},
                                           {"01/02/2024", "model.time.order"},
                                           {"01 02 2024 18:00", "model.time.order"},
                                           {"45322.75", "model.time.unit"},
                                           {"24-01-31 18:00", "may start or end with its year"},
                                           {"2024-01-31 18:00 IST", "no known zone"}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        double time_s = 0;
        const char *problem = read_time(CASES[i][0], (TimeSpec){0}, &time_s);
        ASSERT_CONTAINS(problem ? problem : "", CASES[i][1]);
    }
    cr_assert_eq(timestamp_kind(slice_of("18.00.00")), STAMP_CLOCK);
    cr_assert_eq(timestamp_kind(slice_of("18.25")), STAMP_NONE);
    cr_assert_eq(timestamp_kind(slice_of("10.1.10.12")), STAMP_NONE);
    cr_assert_eq(timestamp_kind(slice_of("10/03/2004")), STAMP_DATE);
}

Test(rows_time, the_calendar_agrees_with_the_c_library) {
    TimeSpec spec = {0};
    for (time_t instant = -2000000000; instant < 4000000000; instant += 1999993) {
        struct tm parts;
        char text[32];
        strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", gmtime_r(&instant, &parts));
        double time_s = 0;
        cr_assert(!read_time(text, spec, &time_s) && time_s == (double)instant, "%s", text);
        Moment moment = timestamp_moment(time_s, &spec);
        double season_days = 365.25 * timestamp_derive(DERIVE_SEASON, moment);
        cr_assert(floor(timestamp_derive(DERIVE_HOUR, moment)) == parts.tm_hour &&
                      timestamp_derive(DERIVE_WEEKDAY, moment) == (parts.tm_wday + 6) % 7 &&
                      fabs(remainder(season_days - parts.tm_yday, 365.25)) < 2,
                  "%s", text);
    }
}

/* Until 2100, well past the last change that the database lists. */
Test(rows_time, zones_agree_with_the_c_library) {
    static const char *const NAMES[] = {
        "Europe/Berlin",       "Europe/Dublin", "America/Santiago",  "America/Nuuk",
        "Australia/Lord_Howe", "Asia/Kolkata",  "Africa/Casablanca", "UTC"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        TimeSpec spec = {.zone = zone_find(slice_of(NAMES[i]))};
        cr_assert_not_null(spec.zone, "%s", NAMES[i]);
        setenv("TZ", NAMES[i], 1);
        tzset();
        size_t wrong = 0;
        for (time_t instant = 0; instant < 4102444800; instant += 100800 + 1800) {
            struct tm parts;
            char text[32];
            Slice cell = {text,
                          strftime(text, sizeof text, "%F %T", localtime_r(&instant, &parts))};
            Moment moment = {0};
            wrong += zone_offset_s(spec.zone, (double)instant) != (double)parts.tm_gmtoff ||
                     timestamp_read_moment(&cell, 1, &spec, DATES_AUTO, &moment) ||
                     (moment.time_s != (double)instant &&
                      moment.time_s + moment.again_s != (double)instant);
        }
        cr_expect_eq(wrong, 0, "%s: %zu", NAMES[i], wrong);
    }
    static const char *const OTHERS[] = {"", "Europe", "Europe/Atlantis", "../zoneinfo/UTC",
                                         "zone.tab"};
    for (size_t i = 0; i < COUNT_OF(OTHERS); i++) {
        cr_expect_null(zone_find(slice_of(OTHERS[i])), "%s", OTHERS[i]);
    }
    double time_s = 0;
    TimeSpec india = {.zone = zone_find(slice_of("Asia/Kolkata"))};
    cr_assert(!read_time("2024-01-31 23:30 IST", india, &time_s) && time_s == JANUARY_31_AT_18);
}

Test(rows_time, resampled_days_follow_the_clock) {
    const char *model =
        "{'inputs': [{'name': 'x'}], 'targets': [{'name': 'y'}], 'time': {'columns': "
        "['t'], 'step_seconds': 86400, 'resample': true, 'zone': 'Europe/Berlin'}}";
    const char *text = "t,x,y\n2024-03-30T23:30Z,1,1\n2024-03-31T21:30Z,3,3\n"
                       "2024-03-31T22:30Z,8,8\n2024-04-01T22:30Z,0,0\n";
    cr_assert_str_eq(test_read_text(model, text).rows, "2 > 2; 8 > 8");
}

Test(rows_time, a_time_of_day_with_points_settles_no_date) {
    const char *model = "{'inputs': [{'name': 'day', 'derive': 'weekday'}], 'targets': [{'name': "
                        "'y'}], 'time': {'columns': ['d', 't']}}";
    const char *text = "d,t,y\n01/02/2024,18.01.00,1\n01/02/2024,18.02.00,1\n";
    ASSERT_CONTAINS(test_read_text(model, text).errors, "day or the month first");
}

Test(rows_time, a_later_date_settles_the_order_of_earlier_ones) {
    const char *model = "{'inputs': [{'name': 'day', 'derive': 'weekday'}], 'targets': "
                        "[{'name': 'y'}], 'time': {'columns': ['t']}}";
    cr_assert_str_eq(test_read_text(model, "t,y\n01/02/2024,1\n13/02/2024,2\n").rows,
                     "3 > 1; 1 > 2");
    cr_assert_str_eq(test_read_text(model, "t,y\n01/02/2024,1\n02/13/2024,2\n").rows,
                     "1 > 1; 1 > 2");
    ASSERT_CONTAINS(test_read_text(model, "t,y\n01/02/2024,1\n").errors,
                    "2: t: \"01/02/2024\" may");
}

static const char FORECAST[] =
    "{'inputs': [{'name': 'now', 'column': 'y'}, {'name': 'before', 'column': 'y', 'lag': 1}, "
    "{'name': 'hour', 'derive': 'hour'}], 'targets': [{'name': 'y', 'ahead': 1}], "
    "'time': {'columns': ['t'], 'step_seconds': 3600, 'unit': 's'}}";
static const char HOURS[] =
    "t,y\n0,10\n3600,11\n7200,12\n10800,13\n"
    "18000,15\n21600,16\n25200,17\n28800,NA\n32400,19\n36000,20\n39600,21\n";

Test(rows_time, lags_cross_pieces_but_no_gap) {
    for (size_t records = 1; records <= 12; records++) {
        TestRead read = test_read_stream(FORECAST, HOURS, SIZE_MAX, records);
        cr_assert_str_eq(read.rows, "11 10 1 > 12; 12 11 2 > 13; 16 15 6 > 17; 20 19 10 > 21");
        cr_assert_str_eq(read.counts, "4/7/0");
    }
    const char *untimed = "{'inputs': [{'name': 'y', 'lag': 1}], 'targets': [{'name': 'y'}]}";
    cr_assert_str_eq(test_read_text(untimed, "n,y\n1,1\n2,2\nbad\n4,4\n5,5\n,\n7,7\n8,8\n").rows,
                     "1 > 2; 4 > 5; 7 > 8");
}

Test(rows_time, a_forecast_has_its_baseline_and_its_questions) {
    ModelSpec spec = test_spec(FORECAST);
    RowReader *reader = reader_new(&spec, &(ReadOptions){.mode = READ_BOTH});
    Rows rows = {0};
    Error error;
    Piece piece = {.text = slice_of("t,y\n0,10\n3600,11\n7200,12\n10800,13\n")};
    cr_assert(reader_read(reader, &piece, 0, NULL, &rows, &error));
    cr_assert_str_eq(test_block_text(&rows.last_readings), "> 11; > 12");
    cr_assert_str_eq(test_block_text(&rows.questions),
                     "11 10 1 > nan; 12 11 2 > nan; 13 12 3 > nan");
    rows_free(&rows);
    reader_free(reader);
    spec_free(&spec);
}

Test(rows_time, a_span_that_is_left_out_feeds_no_lag) {
    TimeSpan span = {3600, 7200, NULL};
    TestRead read = test_read_piece(FORECAST, (Piece){.text = slice_of(HOURS)},
                                    &(ReadOptions){.leave_out = &span, .leave_out_count = 1});
    cr_assert_str_eq(read.rows, "16 15 6 > 17; 20 19 10 > 21");
    cr_assert_eq(json_get_count(read.counts_json, "left_out"), 1);
}

static const char JOIN[] = "{'inputs': [{'name': 'temp.value'}, {'name': 'rh'}], 'targets': "
                           "[{'name': 'y'}], 'join': {'max_age_seconds': 30}}";

Test(rows_time, readings_join_by_last_value_up_to_an_age) {
    const char *text = "temp value=1 1700000000\nair rh=2 1700000001\nm y=3 1700000002\n"
                       "air rh=4 1700000010\nm y=5 1700000011\n"
                       "m y=6 1700000100\nm y=7 1700000200\nair rh=8 1700000201\n"
                       "temp value=9 1700000202\nair rh=0 1700000203\n";
    for (size_t records = 1; records <= 10; records += 3) {
        TestRead read = test_read_stream(JOIN, text, SIZE_MAX, records);
        cr_assert_str_eq(read.rows, "1 2 > 3; 1 4 > 5; 9 8 > 7");
        cr_assert_str_eq(read.counts, "3/1/0");
        cr_assert_eq(json_get_count(read.counts_json, "held"), 6);
    }
}

Test(rows_time, topics_name_bare_values_and_arrival_is_their_time) {
    static const struct {
        const char *topic;
        const char *text;
        double arrival_s;
        const char *rows;
    } MESSAGES[] = {{"room/temp", "{\"value\": 21.5}", 100, ""},
                    {"room/rh", "40", 101, ""},
                    {"y", "\"7\"\n", 102, "21.5 40 > 7"},
                    {"y", "8", 200, ""}};
    ModelSpec spec = test_spec(JOIN);
    RowReader *reader = reader_new(&spec, NULL);
    Rows rows = {0};
    RowHistory history = {0};
    for (size_t i = 0; i < COUNT_OF(MESSAGES); i++) {
        Piece piece = {.text = slice_of(MESSAGES[i].text), .topic = slice_of(MESSAGES[i].topic)};
        Error error;
        cr_assert(reader_read(reader, &piece, MESSAGES[i].arrival_s, &history, &rows, &error));
        cr_assert_str_eq(test_block_text(&rows.block), MESSAGES[i].rows);
    }
    row_history_free(&history);
    rows_free(&rows);
    reader_free(reader);
    spec_free(&spec);
}
