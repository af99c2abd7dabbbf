#include "tests/support/test_agent.h"

#include "proto/base/memory.h"
#include "proto/base/random.h"

#include <criterion/parameterized.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

TestSuite(agent_storage, .timeout = 120);

enum { BATCHES = 3, BATCH_ROWS = 800 };

/* One batch fills a segment, and calls for a save. */
#define SMALL_LOG "{'storage': {'max_log_bytes': 65536, 'keep_bytes': 131072}}"

static const char *batch(size_t index) {
    return test_rows(index + 1, BATCH_ROWS);
}

static cJSON *fit_batches(void) {
    for (size_t i = 0; i < BATCHES; i++) {
        test_write(test_format("batch%zu.csv", i), slice_of(batch(i)));
    }
    return fit_model("fleet.json", "batch*.csv");
}

/* Returns how many tries were refused. */
static size_t deliver(size_t index) {
    const char *key = test_format("batch%zu", index);
    size_t refusals = 0;
    for (Answer answer; (answer = a0_post("/v1/rows", key, batch(index))).status != 200;) {
        cr_assert_eq(answer.status, 503, "%s", answer.body);
        cr_assert_lt(++refusals, 1000, "%s", answer.body);
        clock_sleep_ms(10);
    }
    return refusals;
}

static bool start_faulty(TestFleet *fleet, size_t first, size_t count) {
    return a0_start_as(fleet, test_format("env FAIL_AT=%zu FAIL_COUNT=%zu "
                                          "%s/../tests/meshfitd-faulty agent -c fleet.json --id a0",
                                          first, count, getenv("MESHFIT_BIN")));
}

static bool met_fault(const TestFleet *fleet) {
    return strstr(process_log(fleet->agents[0]), "injected") != NULL;
}

typedef struct {
    size_t count; /* of calls in a row that fail; beyond 1, so does the cleaning up */
    size_t first; /* every second call from this one, which keeps each test short */
} Sweep;

ParameterizedTestParameters(agent_storage, each_write_sync_and_rename_may_fail) {
    static Sweep sweeps[] = {{1, 1}, {1, 2}, {3, 1}, {3, 2}};
    return cr_make_param_array(Sweep, sweeps, COUNT_OF(sweeps));
}

/* From an empty folder through three batches. */
ParameterizedTest(const Sweep *sweep, agent_storage, each_write_sync_and_rename_may_fail) {
    TestFleet fleet = test_fleet_new(1, SMALL_LOG);
    const cJSON *expected = fit_batches();
    size_t refusals = 0;
    size_t first = sweep->first;
    for (bool was_met = true; was_met; first += 2) {
        shell_ok("rm -rf fleet.state");
        bool started = start_faulty(&fleet, first, sweep->count);
        if (!started) {
            cr_assert(met_fault(&fleet) && process_wait(fleet.agents[0]).status == 1);
            test_fleet_start_agent(&fleet, 0);
        }
        for (size_t i = 0; i < BATCHES; i++) {
            refusals += deliver(i);
        }
        cr_assert_eq(a0_rows(), (uint64_t)BATCHES * BATCH_ROWS);
        was_met = !started || met_fault(&fleet);
        a0_crash(&fleet);
        a0_assert_model(expected);
        process_stop(fleet.agents[0], SIGKILL);
    }
    cr_assert(first > 30 && refusals >= 4, "%zu calls, %zu refusals", first, refusals);
}

static bool rebuild_is_over(void) {
    const cJSON *rebuild = json_get(a0_status(), "rebuild");
    return cJSON_IsNull(rebuild) || strcmp(json_get_text(rebuild, "state"), "failed") == 0;
}

Test(agent_storage, each_step_of_a_rebuild_may_fail) {
    TestFleet fleet = test_fleet_new(1, NULL);
    const cJSON *expected = fit_batches();
    const char *request = test_format("{\"fleet\": %s}", test_read("fleet.json"));
    test_fleet_start_agent(&fleet, 0);
    deliver(0);
    test_fleet_stop(&fleet);
    shell_ok("mv fleet.state before");
    size_t first = 1;
    for (bool was_met = true; was_met; first++) {
        shell_ok("rm -rf fleet.state && cp -r before fleet.state");
        if (!start_faulty(&fleet, first, 1)) {
            cr_assert(met_fault(&fleet));
            continue;
        }
        Answer answer = a0_post("/v1/rebuild", NULL, request);
        cr_assert(answer.status == 200 || answer.status == 503, "%s", answer.body);
        deliver(1);
        WAIT_UNTIL(rebuild_is_over());
        deliver(2);
        was_met = met_fault(&fleet);
        a0_crash(&fleet);
        WAIT_UNTIL(rebuild_is_over());
        cr_assert_eq(a0_rows(), (uint64_t)BATCHES * BATCH_ROWS);
        a0_assert_model(expected);
        process_stop(fleet.agents[0], SIGKILL);
    }
    cr_assert_gt(first, 15, "%zu calls", first);
}

static void unmount(void *path) {
    umount2(path, MNT_DETACH);
}

static void mount_small_disk(const char *size) {
    const char *disk = test_path("fleet.state");
    mkdir(disk, 0700);
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", disk, "tmpfs", 0, size) != 0) {
        cr_skip_test("mounting a small disk needs root");
    }
    test_own((void *)disk, unmount);
}

Test(agent_storage, a_full_disk_refuses_rows_until_space_returns) {
    TestFleet fleet = test_fleet_new(1, NULL);
    const cJSON *expected = fit_batches();
    mount_small_disk("size=1m");
    test_fleet_start_agent(&fleet, 0);
    deliver(0);
    cr_assert_neq(shell("head -c 2000000 /dev/zero > fleet.state/ballast").status, 0);
    Answer answer = a0_post("/v1/rows", "batch1", batch(1));
    cr_assert_eq(answer.status, 503);
    ASSERT_CONTAINS(answer.body, "No space left");
    const cJSON *counts = a0_stream(batch(1));
    ASSERT_CONTAINS(test_print_json(json_get(counts, "error")), "No space left");
    cr_assert_eq(json_get_count(counts, "accepted"), 0);
    ASSERT_CONTAINS(test_print_json(json_get(a0_status(), "warnings")), "No space left");

    a0_crash(&fleet);
    a0_model(BATCH_ROWS);
    cr_assert_eq(a0_post("/v1/rows", "batch1", batch(1)).status, 503);
    shell_ok("rm fleet.state/ballast");
    cr_assert_eq(deliver(1) + deliver(2), 0);
    a0_assert_model(expected);
    test_fleet_stop(&fleet);
}

Test(agent_storage, a_lower_keep_bytes_frees_a_full_disk) {
    TestFleet fleet = test_fleet_new(1, SMALL_LOG);
    const cJSON *expected = fit_batches();
    mount_small_disk("size=1m");
    test_fleet_start_agent(&fleet, 0);
    deliver(0);
    deliver(1);
    a0_model(2 * (uint64_t)BATCH_ROWS);
    test_fleet_stop(&fleet);
    cr_assert_neq(shell("head -c 2000000 /dev/zero > fleet.state/ballast").status, 0);
    fleet = test_fleet_new(1, "{'storage': {'keep_bytes': 0}}");
    test_fleet_start_agent(&fleet, 0);
    deliver(2);
    a0_assert_model(expected);
    test_fleet_stop(&fleet);
}

Test(agent_storage, a_lower_keep_bytes_frees_a_disk_that_kept_rows_have_filled) {
    const char *model =
        "'model': {'inputs': [{'name': 'x1'}, {'name': 'x2'}],"
        " 'targets': [{'name': 'y'}], 'features': {'kind': 'fourier', 'count': 256}}";
    TestFleet fleet = test_fleet_new(1, test_format("{%s}", model));
    mount_small_disk("size=6m");
    test_fleet_start_agent(&fleet, 0);
    const char *rows = batch(0);
    uint64_t taken = 0;
    while (a0_post("/v1/rows", NULL, rows).status == 200) {
        taken += BATCH_ROWS;
    }
    ASSERT_CONTAINS(test_print_json(json_get(a0_status(), "warnings")), "storage.keep_bytes");
    a0_model(taken);
    process_stop(fleet.agents[0], SIGKILL);

    fleet = test_fleet_new(1, test_format("{%s, 'storage': {'keep_bytes': 1000000}}", model));
    test_fleet_start_agent(&fleet, 0);
    cr_assert_lt(atoi(shell_ok("du -sk fleet.state")), 3500);
    for (uint64_t more = 0; more < 2 * taken; more += BATCH_ROWS) {
        WAIT_UNTIL(a0_post("/v1/rows", NULL, rows).status == 200);
    }
    a0_model(3 * taken);
    test_fleet_stop(&fleet);
}

Test(agent_storage, other_files_in_the_state_folder_are_left_alone) {
    TestFleet fleet = test_fleet_new(1, NULL);
    test_fleet_start_agent(&fleet, 0);
    test_write(A0_STATE "/notes.tmp", slice_of("mine"));
    a0_crash(&fleet);
    cr_assert_str_eq(test_read(A0_STATE "/notes.tmp"), "mine");
    test_fleet_stop(&fleet);
}

Test(agent_storage, kills_during_a_feed_lose_and_repeat_nothing) {
    TestFleet fleet = test_fleet_new(1, "{'storage': {'max_log_bytes': 200000, 'keep_bytes': 0}}");
    test_write("rows.csv", slice_of(test_rows(1, 30000)));
    test_fleet_start_agent(&fleet, 0);
    Process *feed = process_start("meshfit feed -c fleet.json --agent a0 --rate 20000 rows.csv");
    Random random = random_new(1, 0);
    for (uint64_t kills = 1; kills <= 5; kills++) {
        WAIT_UNTIL(a0_rows() >= 4000 * kills);
        clock_sleep_ms(random_below(&random, 20));
        a0_crash(&fleet);
    }
    cr_assert_eq(process_wait(feed).status, 0, "%s", process_log(feed));
    cr_assert_eq(a0_rows(), 30000);
    a0_assert_model(fit_model("fleet.json", "rows.csv"));
    test_fleet_stop(&fleet);
}

Test(agent_storage, damage_is_refused_by_name_and_left_as_it_is) {
    static const char *const FILES[] = {"manifest", "generation-1/snapshot",
                                        "generation-1/log-000000000001"};
    static const char *const HARMS[] = {
        "printf '\\252\\125' | dd bs=1 seek=100 conv=notrunc status=none of=",
        "truncate -s 100 ",
        "rm ",
    };
    TestFleet fleet = test_fleet_new(1, NULL);
    test_fleet_start_agent(&fleet, 0);
    deliver(0);
    ASSERT_CONTAINS(shell(A0_COMMAND).err, "in use by another process");
    test_fleet_stop(&fleet);
    shell_ok("cp -r fleet.state intact");
    for (size_t i = 0; i < COUNT_OF(FILES) * COUNT_OF(HARMS); i++) {
        const char *file = FILES[i / COUNT_OF(HARMS)];
        shell_ok("rm -r fleet.state && cp -r intact fleet.state && %s" A0_STATE "/%s",
                 HARMS[i % COUNT_OF(HARMS)], file);
        const char *digest = a0_state_digest();
        cr_assert_not(a0_start_as(&fleet, A0_COMMAND), "%s", file);
        bool is_last = i + 1 == COUNT_OF(FILES) * COUNT_OF(HARMS);
        ASSERT_CONTAINS(process_log(fleet.agents[0]), is_last ? "record 2 is missing" : file);
        ASSERT_CONTAINS(process_log(fleet.agents[0]), "Move " A0_STATE " away");
        cr_assert_str_eq(a0_state_digest(), digest);
    }
}
