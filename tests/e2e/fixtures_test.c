/* The oldest stored formats open and mean the same, also under the sanitizers. Never change a
 * fixture to make these pass. tests/upgrade covers each release. */
#include "client/feed/position.h"
#include "proto/base/file.h"
#include "proto/rows/splitter.h"
#include "tests/support/test_agent.h"

#include <math.h>
#include <stdlib.h>

TestSuite(fixtures, .timeout = 120);

enum { FILE_ROWS = 39, OWN_ROWS = 3 * FILE_ROWS, ALL_ROWS = 4 * FILE_ROWS };

/* The stored topology keeps its addresses, where nothing listens. So all that the daemons know
 * comes from their folders. */
static TestFleet start_from(const char *fixture) {
    char *source = test_own(realpath("tests/fixtures/format-1", NULL), free);
    shell_ok("cp -r '%s'/*.csv '%s/%s'/* . && mv state fleet.state && "
             "sed -i s/127.255.0.1/%s/ fleet.json",
             source, source, fixture, test_host());
    TestFleet fleet = {.count = 1};
    test_fleet_start(&fleet);
    return fleet;
}

static bool are_recorded(const cJSON *predictions) {
    const cJSON *recorded = json_get(test_parse_json(test_read("predictions.json")), "predictions");
    cr_assert_eq(cJSON_GetArraySize(predictions), FILE_ROWS + 1);
    for (int i = 1; i <= FILE_ROWS; i++) { /* the first row has no lag */
        double got = json_get_number(cJSON_GetArrayItem(predictions, i), "y");
        if (!(fabs(got - json_get_number(cJSON_GetArrayItem(recorded, i), "y")) < 1e-9)) {
            return false;
        }
    }
    return true;
}

static const cJSON *served_predictions(void) {
    return json_get(a0_post("/v1/predict", NULL, test_read("0.csv")).json, "predictions");
}

static void check_keys_and_streams(void) {
    Answer in_snapshot = a0_post("/v1/rows?stream=first", "first", test_read("0.csv"));
    Answer in_log = a0_post("/v1/rows?stream=last", "last", test_read("2.csv"));
    cr_assert_eq(json_get_count(in_snapshot.json, "accepted"), FILE_ROWS);
    cr_assert_eq(json_get_count(in_log.json, "accepted"), FILE_ROWS);
    cr_assert_eq(a0_rows(), OWN_ROWS);

    const char *row = "x1,x2,x3,side,y\n0.5,0.5,0.5,north,2\n";
    cr_assert_eq(json_get_count(a0_post("/v1/rows?stream=first", NULL, row).json, "accepted"), 1);
    cr_assert_eq(json_get_count(a0_post("/v1/rows?stream=last", NULL, row).json, "accepted"), 1);
}

static void check_kept_rows(void) {
    const char *request = test_format("{\"fleet\": %s}", test_read("fleet.json"));
    cr_assert_eq(a0_post("/v1/rebuild", NULL, request).status, 200);
    const cJSON *outcome = NULL;
    WAIT_UNTIL(cJSON_IsObject(outcome = json_get(a0_status(), "last_rebuild")));
    cr_assert_eq(json_get_count(outcome, "accepted"), OWN_ROWS + 2);
}

static void check_and_stop(TestFleet *fleet) {
    WAIT_UNTIL(are_recorded(served_predictions()));
    const cJSON *offline = shell_json("meshfit predict --model model.json 0.csv --json");
    cr_assert(are_recorded(json_get(offline, "predictions")));

    cr_assert_eq(json_get_count(a0_status(), "topology_version"), 2);
    const cJSON *topology = http_get(coordinator_url("/v1/topology")).json;
    cr_assert_eq(json_get_count(topology, "version"), 2);
    cr_assert_str_eq(test_print_json(json_get(topology, "matrix")), "[[0.75,0.25],[0.25,0.75]]");

    check_keys_and_streams();
    check_kept_rows();
    test_fleet_stop(fleet);
}

Test(fixtures, format_1_of_exact) {
    TestFleet fleet = start_from("exact");
    const cJSON *pooled = fit_model("fleet.json", "[0-3].csv");
    cr_assert_eq(json_get_count(pooled, "rows"), ALL_ROWS);
    a0_assert_model(pooled);
    check_and_stop(&fleet);
}

Test(fixtures, format_1_of_live_consensus) {
    TestFleet fleet = start_from("live");
    check_and_stop(&fleet);
}

Test(fixtures, format_1_of_lockstep_consensus) {
    TestFleet fleet = start_from("lockstep");
    check_and_stop(&fleet);
}

Test(fixtures, format_1_of_a_followed_logs_position) {
    Error error;
    Buffer bytes = {0};
    Buffer log = {0};
    Position position;
    Splitter *splitter = splitter_new(&(Dialect){0}, NULL);
    cr_assert(file_read("tests/fixtures/format-1/position", 1 << 20, &bytes, &error) &&
                  file_read("tests/fixtures/format-1/1.csv", 1 << 20, &log, &error) &&
                  position_decode(buffer_slice(&bytes), &position, &error) &&
                  splitter_restore(splitter, position.splitter, &error),
              "%s", error.message);
    cr_assert_eq(position.offset, log.size);
    cr_assert_eq(splitter_offset(splitter), log.size);

    Piece piece;
    splitter_push(splitter, slice_of("40,0.1,0.2,0.3,2,north\n"));
    cr_assert_eq(splitter_next(splitter, SIZE_MAX, &piece, &error), SPLIT_PIECE);
    cr_assert_eq(piece.first_line, 42);
    splitter_free(splitter);
    buffer_free(&log);
    buffer_free(&bytes);
}
