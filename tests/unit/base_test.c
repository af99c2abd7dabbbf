#include "proto/base/file.h"
#include "proto/base/json_read.h"
#include "proto/base/random.h"
#include "proto/base/text.h"
#include "proto/base/wire.h"
#include "tests/support/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(base, .timeout = 120);

Test(base, every_double_survives_json) {
    Random random = random_new(1, 0);
    for (int i = 0; i < 2000; i++) {
        double value = random_normal(&random) * pow(10, 600 * random_uniform(&random) - 300);
        const char *text = test_print_json(test_own_json(cJSON_CreateNumber(value)));
        cr_assert(test_parse_json(text)->valuedouble == value, "%a became %s", value, text);
    }
}

Test(base, json_is_valid_whatever_the_text_holds) {
    cJSON *json = test_own_json(cJSON_CreateObject());
    cJSON_AddStringToObject(json, "a\"\\", "\n\xff\xc2\xb5\xed\xa0\x80");
    cJSON_AddNumberToObject(json, "n", INFINITY);
    cr_assert_str_eq(test_print_json(json),
                     "{\"a\\\"\\\\\":\"\\u000a\\ufffd\xc2\xb5\\ufffd\\ufffd\\ufffd\",\"n\":null}");
}

Test(base, json_errors_name_the_place) {
    Error error;
    cr_assert_null(json_parse(slice_of("{\n  \"a\": [1, 2,]\n}"), &error));
    ASSERT_CONTAINS(error.message, "line 2, column 14");
    cr_assert_null(json_parse(slice_of("{} {}"), &error));
    ASSERT_CONTAINS(error.message, "line 1, column 4");
    cr_assert_null(json_parse((Slice){"\xff\xfe{\0}\0", 6}, &error));
    ASSERT_CONTAINS(error.message, "UTF-16");
    cr_assert_not_null(test_own_json(json_parse(slice_of("\xef\xbb\xbf{ }\r\n"), &error)));
}

Test(base, json_nesting_is_bounded) {
    const size_t depth = JSON_MAX_DEPTH + 2;
    char text[2 * (JSON_MAX_DEPTH + 2)];
    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    Error error;
    cr_assert_null(json_parse((Slice){text, sizeof text}, &error));
    ASSERT_CONTAINS(error.message, "limit of 64");
}

Test(base, the_first_reading_error_sticks) {
    Error error;
    JsonNode root = json_root(test_json("{'a': [1, 'x'], 'b': -1}"), "top", &error);
    double values[2];
    json_doubles(json_member(root, "a"), values, 2);
    cr_assert_eq(json_count(json_member(root, "b"), 7, 0, 9), 7);
    cr_assert_str_eq(error.message, "top.a[1]: expected a number, found \"x\"");
}

Test(base, a_short_wire_message_fails_and_reads_zeros) {
    Buffer bytes = {0};
    wire_put_text(&bytes, "id");
    wire_put_u32(&bytes, 1000);
    WireReader reader = {.rest = buffer_slice(&bytes)};
    char text[3];
    wire_get_text(&reader, text, sizeof text);
    cr_assert_str_eq(text, "id");
    cr_assert_eq(wire_get_count(&reader, 8), 0);
    cr_assert_eq(wire_get_u64(&reader), 0);
    cr_assert_not(wire_finished(&reader));
    buffer_free(&bytes);
}

Test(base, control_characters_are_not_printable) {
    Buffer text = {0};
    text_append_printable(&text, slice_of("a\033[2J\xc2\x9b\xc3\xa9\xc0\x80"));
    cr_assert_str_eq(text.data, "a?[2J??\xc3\xa9??");
    buffer_free(&text);
}

Test(base, replacing_a_linked_file_keeps_the_link) {
    Error error;
    cr_assert_eq(symlink(test_write("real", slice_of("old")), test_path("link")), 0);
    cr_assert(file_replace(test_path("link"), slice_of("new"), 0600, &error));
    cr_assert_str_eq(test_read("real"), "new");
    struct stat status;
    cr_assert_eq(stat(test_path("real"), &status), 0);
    cr_assert_eq(status.st_mode & 0777, 0600);
}

Test(base, a_secret_is_the_first_line) {
    Error error;
    const char *path = test_write("token", slice_of("\n new \r\nold\n"));
    cr_assert_str_eq(test_own(file_read_secret(path, &error), free), "new");
    cr_assert_null(file_read_secret(test_write("token", slice_of(" \n")), &error));
    ASSERT_CONTAINS(error.message, "empty");
    path = test_write("token", slice_of("\uFEFFsaved on Windows\r\n"));
    cr_assert_str_eq(test_own(file_read_secret(path, &error), free), "saved on Windows");
    cr_assert_null(file_read_json(test_write("latin", slice_of("[1,\n\"S\xFCr\"]")), 99, &error));
    ASSERT_CONTAINS(error.message, "latin: line 2: not UTF-8");
}
