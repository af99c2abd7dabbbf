#include "proto/base/memory.h"
#include "tests/support/test_fleet.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(run_command, .timeout = 120);

enum { MAX_CHILDREN = 16 };

typedef struct {
    pid_t ids[MAX_CHILDREN];
    size_t count;
} Children;

static char first_line_of(const char *path, char *line, int size) {
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, size, file)) {
        line[0] = '\0';
    }
    if (file) {
        fclose(file);
    }
    return line[0];
}

/* In the order in which they were started. */
static Children children_of(const Process *process) {
    char line[256];
    int id = process_id(process);
    first_line_of(test_format("/proc/%d/task/%d/children", id, id), line, sizeof line);
    Children children = {0};
    for (char *rest = line; children.count < MAX_CHILDREN; children.count++) {
        children.ids[children.count] = (pid_t)strtol(rest, &rest, 10);
        if (children.ids[children.count] == 0) {
            break;
        }
    }
    return children;
}

/* An orphan that has ended may stay a zombie, where the first process does not reap. */
static size_t count_alive(const Children *children) {
    size_t alive = 0;
    for (size_t i = 0; i < children->count; i++) {
        char line[512];
        alive += first_line_of(test_format("/proc/%d/stat", children->ids[i]), line, sizeof line) &&
                 !strstr(line, ") Z ");
    }
    return alive;
}

static double rmse_of(const cJSON *answer, const char *way) {
    return json_get_number(json_get(answer, "rmse"), way);
}

Test(run_command, an_exact_fleet_reaches_the_pooled_fit_and_its_model_scores_the_same) {
    shell_ok("meshfit simulate --objects 3 --rows 700 -o data && "
             "meshfit simulate --rows 500 --seed 2 > test.csv && mkdir tmp");
    cJSON *answer = shell_json("TMPDIR=tmp meshfit run data/*.csv --target y --count 64 "
                               "--method exact --test test.csv -o model.json --json");
    cr_assert(cJSON_IsTrue(json_get(answer, "converged")));
    cr_assert_eq(json_get_count(answer, "agents"), 3);
    cr_assert_eq(json_get_count(answer, "rows"), 2100);
    cr_assert_float_eq(rmse_of(answer, "worst_agent"), rmse_of(answer, "pooled"), 1e-8);
    cr_assert_lt(rmse_of(answer, "fleet"), rmse_of(answer, "alone"));
    cr_assert_lt(rmse_of(answer, "fleet"), rmse_of(answer, "linear"));
    cr_assert_lt(rmse_of(answer, "linear"), rmse_of(answer, "mean_only"));
    cJSON *score = shell_json("meshfit score --model model.json test.csv --json");
    cr_assert_float_eq(json_get_number(score, "rmse"), rmse_of(answer, "fleet"), 1e-10);
    ASSERT_CONTAINS(shell_ok("meshfit predict --model model.json test.csv --level 0.9"), "y_lower");
    shell_ok("rmdir tmp");
}

Test(run_command, two_consensus_runs_at_once_converge_to_the_same_model) {
    test_write("a.csv", slice_of(test_rows(1, 1503)));
    const char *command = "meshfit run a.csv --target y --count 32 --agents 3 --method consensus";
    Process *other = process_start("%s --json", command);
    const char *text = shell_ok("%s", command);
    ASSERT_CONTAINS(text, "3 agents learned 1203 rows and converged");
    ASSERT_CONTAINS(text, "(lockstep)");
    ASSERT_CONTAINS(text, "An agent alone");
    cJSON *answer = test_parse_json(process_wait(other).out);
    cr_assert_lt(rmse_of(answer, "worst_agent"), 0.2);
    cr_assert_lt(rmse_of(answer, "pooled"), 0.12);
    ASSERT_CONTAINS(text, test_format("%#.4g", rmse_of(answer, "mean_only")));
}

/* Its steps follow the newest rows, while a full fit weighs all rows alike. */
Test(run_command, consensus_beats_a_full_fit_only_after_a_drift_and_says_when_it_does_not) {
    shell_ok("meshfit simulate --objects 2 --rows 1500 --drift 1 --drift-at 750 -o drift && "
             "meshfit simulate --seed 2 --drift 1 > after.csv && "
             "meshfit simulate --objects 2 --rows 1500 -o still");
    const char *flags = "--target y --count 32 --method consensus --in-order --json";
    cJSON *drift = shell_json("meshfit run drift/*.csv --test after.csv %s", flags);
    cr_assert_lt(rmse_of(drift, "worst_agent"), rmse_of(drift, "pooled"));
    cr_assert_eq(cJSON_GetArraySize(json_get(drift, "warnings")), 0);
    cJSON *still = shell_json("meshfit run still/*.csv %s", flags);
    cr_assert_gt(rmse_of(still, "fleet"), rmse_of(still, "alone"));
    ASSERT_CONTAINS(test_print_json(json_get(still, "warnings")), "a full fit of one agent's rows");
}

Test(run_command, consensus_learns_sorted_rows_better_for_shuffling_them_and_says_so) {
    test_write("a.csv", slice_of(test_rows(1, 3000)));
    test_write("test.csv", slice_of(test_rows(2, 500)));
    shell_ok("(head -n 1 a.csv && tail -n +2 a.csv | LC_ALL=C sort -g) > sorted.csv");
    const char *command = "meshfit run sorted.csv --test test.csv --target y --inputs x1,x2 "
                          "--count 32 --agents 1 --method consensus";
    cJSON *shuffled = shell_json("%s --json", command);
    cJSON *ordered = shell_json("%s --json --in-order", command);
    cr_assert(cJSON_IsTrue(json_get(shuffled, "shuffled")));
    cr_assert(cJSON_IsFalse(json_get(ordered, "shuffled")));
    cr_assert_lt(rmse_of(shuffled, "fleet"), 0.13);
    cr_assert_gt(rmse_of(ordered, "fleet"), 1.5 * rmse_of(shuffled, "fleet"));
    ASSERT_CONTAINS(shell_ok("%s", command), "rows were shuffled");
    cJSON *fading = shell_json("%s --json --half-life 100", command);
    cr_assert(cJSON_IsFalse(json_get(fading, "shuffled")));
}

Test(run_command, held_out_rows_do_not_change_the_model) {
    test_write("a.csv", slice_of(test_rows(1, 500)));
    shell_ok("awk -F, -v OFS=, 'NR > 1 && NR %% 5 == 1 { $1 *= 2; $3 += 3 } 1' a.csv > b.csv");
    const char *flags = "--target y --count 16 --agents 1 --tune rows --json";
    cJSON *clean = shell_json("meshfit run a.csv %s -o a.json", flags);
    cJSON *spoiled = shell_json("meshfit run b.csv %s -o b.json", flags);
    cr_assert_lt(rmse_of(clean, "fleet"), 0.2);
    cr_assert_gt(rmse_of(spoiled, "fleet"), 2);
    cr_assert_str_eq(test_read("a.json"), test_read("b.json"));
}

Test(run_command, a_forecast_is_scored_beside_the_last_reading) {
    Buffer text = {0};
    buffer_append_text(&text, "time,shift,level\n");
    for (int i = 0; i < 1000; i++) {
        buffer_printf(&text, "%d,%s,%.6f\n", 60 * i, i % 7 < 3 ? "day" : "night", sin(i / 2.0));
    }
    test_write("a.csv", buffer_slice(&text));
    buffer_free(&text);
    cJSON *answer = shell_json("meshfit run a.csv --target level --ahead 1 --lags 1 --agents 2 "
                               "--method exact --features linear -o model.json --json");
    cr_assert_float_eq(rmse_of(answer, "last_reading"), M_SQRT2 * sin(0.25), 0.005);
    cr_assert_lt(rmse_of(answer, "worst_agent"), 1e-4);
    cJSON *score = shell_json("meshfit score --model model.json a.csv --json");
    cr_assert_lt(json_get_number(score, "rmse"), 1e-4);
}

Test(run_command, the_report_is_one_page_in_which_names_stay_text) {
    test_write("a.csv", slice_of(test_rows(1, 300)));
    shell_ok("sed '1s/.*/x1,<script>x,<b>\\&y/' a.csv | tee '<i>.csv' > b.csv");
    shell_ok("meshfit run '<i>.csv' b.csv --target '<b>&y' --count 16 --report page.html");
    const char *page = test_read("page.html");
    const char *wanted[] = {"Predicted against actual", "Residuals",         "Disagreement",
                            "&#60;b&#62;&#38;y",        "&#60;script&#62;x", "&#60;i&#62;.csv"};
    const char *unwanted[] = {"<script", "<b>", "<i>", "src=", "nan", "?"};
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        ASSERT_CONTAINS(page, wanted[i]);
    }
    for (size_t i = 0; i < COUNT_OF(unwanted); i++) {
        cr_assert_null(strstr(page, unwanted[i]), "%s", unwanted[i]);
    }
}

Test(run_command, a_step_that_diverges_is_reported_and_saves_nothing) {
    test_write("a.csv", slice_of(test_rows(1, 1000)));
    Outcome outcome = shell("meshfit run a.csv --target y --count 32 --agents 2 --method consensus "
                            "--step 1 -o model.json");
    cr_assert_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "diverged under learning.step 1");
    ASSERT_CONTAINS(shell("meshfit init a.csv --target y --count 32 --method consensus --step 1 "
                          "-o fleet.json")
                        .err,
                    "--step 1 diverges on these rows");
    shell_ok("test ! -e model.json");
}

/* A run with so many rounds to go that it is still under way when the test acts. Its children are
 * the janitor of its folder, two agents and the coordinator. */
static Process *start_long_run(Children *children) {
    shell_ok("mkdir -p tmp && meshfit simulate --rows 150000 --factors 1 > long.csv");
    Process *run = process_start("env TMPDIR=tmp meshfit run long.csv --target y --agents 2 "
                                 "--features linear --method consensus --batch 1");
    WAIT_UNTIL(strstr(process_log(run), "Started 2 agents"));
    *children = children_of(run);
    cr_assert_eq(count_alive(children), 4);
    return run;
}

Test(run_command, ctrl_c_leaves_nothing_behind) {
    Children children;
    Process *run = start_long_run(&children);
    cr_assert_eq(process_stop(run, SIGINT).status, 128 + SIGINT);
    cr_assert_eq(count_alive(&children), 0);
    shell_ok("rmdir tmp");
}

Test(run_command, nor_does_sigkill) {
    Children children;
    process_stop(start_long_run(&children), SIGKILL);
    WAIT_UNTIL(count_alive(&children) == 0);
    shell_ok("rmdir tmp");
}

Test(run_command, a_daemon_that_dies_is_named_with_its_log) {
    Children children;
    Process *run = start_long_run(&children);
    kill(children.ids[2], SIGKILL);
    Outcome outcome = process_wait(run);
    cr_assert_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "The log of agent a1 ends:");
    ASSERT_CONTAINS(outcome.err, "agent a1 was ended by signal 9");
    cr_assert_eq(count_alive(&children), 0);
    shell_ok("rmdir tmp");
}

Test(run_command, the_daemon_is_the_one_beside_the_client) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    shell_ok("mkdir bin && cp \"$(command -v meshfit)\" bin/");
    const char *command = "bin/meshfit run a.csv --target y --features linear";
    ASSERT_CONTAINS(shell("%s", command).err, "bin/meshfitd: No such file");
    test_write("bin/meshfitd", slice_of("#!/bin/sh\necho threads $OPENBLAS_NUM_THREADS; exit 3\n"));
    Outcome outcome = shell("chmod +x bin/meshfitd; OPENBLAS_NUM_THREADS=8 %s", command);
    ASSERT_CONTAINS(outcome.err, "threads 1");
    ASSERT_CONTAINS(outcome.err, "exited with status 3");
}

TestSuite(up_command, .timeout = 120);

static Process *start_up(void) {
    Process *up = process_start("meshfit up -c fleet.json --state state 1>&2");
    WAIT_UNTIL(strstr(process_log(up), "2 agents are up"));
    return up;
}

Test(up_command, runs_a_fleet_that_outlives_a_death_and_resumes) {
    test_fleet_new(2, "{}");
    test_write("a.csv", slice_of(test_rows(1, 200)));
    Process *up = start_up();
    Children children = children_of(up);
    cr_assert_eq(children.count, 3);
    shell_ok("meshfit feed -c fleet.json --agent a0 a.csv && meshfit wait -c fleet.json");

    Outcome second = shell("meshfit up -c fleet.json");
    cr_assert_eq(second.status, 1);
    ASSERT_CONTAINS(second.err, ":7400 is in use");

    kill(children.ids[2], SIGKILL);
    WAIT_UNTIL(strstr(process_log(up), "the coordinator was ended by signal 9"));
    cr_assert_eq(json_get_count(http_get(agent_url(1, "/v1/model")).json, "rows"), 200);
    cr_assert_eq(process_stop(up, SIGINT).status, 0);
    cr_assert_eq(count_alive(&children), 0);

    up = start_up();
    children = children_of(up);
    cr_assert_eq(json_get_count(http_get(agent_url(0, "/v1/status")).json, "rows"), 200);
    shell_ok("test -d state/agent-a0");
    process_stop(up, SIGKILL);
    WAIT_UNTIL(count_alive(&children) == 0);
}

static double agent_rmse(const cJSON *answer, int agent, const char *way) {
    return json_get_number(cJSON_GetArrayItem(json_get(answer, "by_agent"), agent), way);
}

Test(run_command, lowers_the_batch_for_files_that_cannot_fill_one_and_says_so) {
    shell_ok("meshfit simulate --objects 2 --rows 100 -o data");
    const char *run = "meshfit run data/*.csv --target y --json --count";
    cr_assert_null(strstr(shell("%s 8", run).err, "min_new_rows"));
    ASSERT_CONTAINS(shell("%s 64", run).err, "lowers learning.min_new_rows to 40");
    cJSON *answer = shell_json("%s 64", run);
    cr_assert_float_eq(rmse_of(answer, "worst_agent") / rmse_of(answer, "pooled"), 1, 0.02);
}

Test(run_command, test_files_pair_up_with_the_agents) {
    shell_ok("meshfit simulate --objects 2 --rows 400 -o data && "
             "meshfit simulate --rows 300 --seed 2 > a.csv && "
             "meshfit simulate --rows 100 --seed 3 --drift 1 > b.csv");
    cJSON *answer =
        shell_json("meshfit run data/*.csv --target y --count 16 --personal off --test a.csv "
                   "--test b.csv --method exact -o model.json --json");
    double a = json_get_number(shell_json("meshfit score -m model.json a.csv --json"), "rmse");
    double b = json_get_number(shell_json("meshfit score -m model.json b.csv --json"), "rmse");
    cr_assert_float_eq(agent_rmse(answer, 0, "fleet_own"), a, 1e-10);
    cr_assert_float_eq(agent_rmse(answer, 1, "fleet_own"), b, 1e-10);
    cr_assert_float_eq(rmse_of(answer, "own"), sqrt((3 * a * a + b * b) / 4), 1e-10);
}

Test(run_command, a_held_out_row_is_the_own_row_of_the_part_around_it) {
    shell_ok(
        "(echo x,y; seq 400 | awk '{ x = $1 * 37 %% 101; print x \",\" ($1 <= 200 ? x : -x) }')"
        " > a.csv");
    cJSON *answer =
        shell_json("meshfit run a.csv --target y --inputs x --features linear --personal off "
                   "--agents 2 --tune rows --penalty none --json");
    cr_assert_lt(rmse_of(answer, "alone_own"), 0.1 * rmse_of(answer, "fleet_own"));
    cr_assert_gt(rmse_of(answer, "alone"), rmse_of(answer, "fleet"));
    ASSERT_CONTAINS(test_print_json(json_get(answer, "warnings")), "--personal on");
}
