#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "tests/support/test_fleet.h"

#include <math.h>
#include <string.h>

TestSuite(init_command, .timeout = 120);

#define SMALL " --count 16 -o fleet.json"

/* An hourly log with a column of every kind that init must tell apart. `gas` is -200 in every
 * twentieth row, and `temp` is missing in every fiftieth. */
static void write_log(const char *name, unsigned site) {
    static const char *const WINDS[] = {"N", "S", "E"};
    Random random = random_new(site, 0);
    Buffer text = {0};
    buffer_append_text(&text, "No,stamp,year,site,remark,rare,wind,temp,gas,power_raw,power\n");
    for (unsigned i = 0; i < 600; i++) {
        double temp = 15 + 5 * random_normal(&random);
        double gas = i % 20 == 7 ? -200 : 2 + random_uniform(&random);
        size_t wind = random_below(&random, 3);
        double power = 4 * sin(temp / 4) + (double)wind + 0.1 * random_normal(&random);
        buffer_printf(&text, "%u,2024-03-%02u %02u:00,2024,s%u,note %u,%s,%s,%s,%.3f,%.3f,%.3f\n",
                      i + 1, 1 + i / 24, i % 24, site, i * 7,
                      i % 3   ? ""
                      : i % 2 ? "1"
                              : "2",
                      WINDS[wind], i % 50 ? test_format("%.2f", temp) : "NA", gas,
                      random_uniform(&random), power);
    }
    test_write(name, buffer_slice(&text));
    buffer_free(&text);
}

static const cJSON *named(const cJSON *list, const char *name) {
    const cJSON *item = list ? list->child : NULL;
    while (item && strcmp(json_get_text(item, "name"), name) != 0) {
        item = item->next;
    }
    cr_assert_not_null(item, "nothing is named %s", name);
    return item;
}

static cJSON *written(const char *key) {
    return json_get(test_parse_json(test_read("fleet.json")), key);
}

Test(init_command, says_what_it_kept_and_left_out_and_why) {
    write_log("a.csv", 1);
    write_log("b.csv", 2);
    cJSON *answer =
        shell_json("meshfit init a.csv b.csv --target power --missing -200 --json" SMALL);
    const cJSON *columns = json_get(answer, "columns");
    const char *reasons[][2] = {
        {"No", "a counter"},     {"stamp", "a time"},
        {"year", "a time"},      {"site", "constant within each file"},
        {"remark", "free text"}, {"rare", "over half missing"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        cr_assert_str_eq(json_get_text(named(columns, reasons[i][0]), "reason"), reasons[i][1]);
    }
    cr_assert_eq(json_get_number(named(columns, "temp"), "rows_lost"), 0);
    cr_assert_eq(json_get_number(named(columns, "gas"), "rows_lost"), 0);
    cr_assert_eq(json_get_number(answer, "rows"), 1200);
    cr_assert_lt(json_get_number(json_get(answer, "rmse"), "model"),
                 json_get_number(json_get(answer, "rmse"), "linear"));
    const cJSON *warnings = json_get(answer, "warnings");
    cr_assert_eq(cJSON_GetArraySize(warnings), 1);
    ASSERT_CONTAINS(warnings->child->valuestring, "power_raw is named like the target power");

    const cJSON *inputs = json_get(written("model"), "inputs");
    cr_assert_eq(cJSON_GetArraySize(inputs), 4);
    cr_assert(cJSON_Compare(json_get(named(inputs, "wind"), "levels"), test_json("['E', 'N', 'S']"),
                            true));
    cr_assert_float_eq(json_get_number(named(inputs, "temp"), "center"), 15, 0.5);
    cr_assert_float_eq(json_get_number(named(inputs, "temp"), "scale"), 5, 0.5);
    cr_assert_eq(cJSON_GetArraySize(written("agents")), 2);
}

Test(init_command, declares_a_sentinel_that_was_not_declared) {
    write_log("a.csv", 1);
    Outcome outcome = shell("meshfit init a.csv --target power" SMALL);
    cr_assert_eq(outcome.status, 0);
    ASSERT_CONTAINS(outcome.err, "other values of gas (30 cells)");
    ASSERT_CONTAINS(outcome.err, "-200 is a sentinel, so it counts as missing");
    ASSERT_CONTAINS(outcome.out, "a counter");
}

Test(init_command, points_out_columns_that_mix_text_and_numbers) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    shell_ok("awk -F, -v OFS=, '{ $4 = NR == 1 ? \"gear\" : NR %% 3 ? \"N\" : NR %% 2 } "
             "NR == 9 { $1 = \"ERR\" } 1' a.csv > b.csv");
    Outcome outcome = shell("meshfit init b.csv --target y" SMALL);
    ASSERT_CONTAINS(outcome.err, "\"ERR\" stands among the numbers of x1");
    ASSERT_CONTAINS(outcome.err, "b.csv: line 9");
    ASSERT_CONTAINS(outcome.err, "gear is mostly text");
    shell_ok("meshfit init b.csv --target y --categorical gear --missing ERR" SMALL);
    cr_assert(cJSON_Compare(json_get(named(json_get(written("model"), "inputs"), "gear"), "levels"),
                            test_json("['0', '1', 'N']"), true));
}

Test(init_command, points_out_a_file_that_gives_no_row) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    shell_ok("sed '2,$s/^[^,]*/NA/' a.csv > b.csv");
    shell_ok("sed '2,$s/[^,]*$/NA/' a.csv > c.csv");
    Outcome outcome = shell("meshfit init a.csv a.csv c.csv --target y" SMALL);
    cr_assert_eq(outcome.status, 0);
    ASSERT_CONTAINS(outcome.err, "No row of c.csv can be used");
    ASSERT_CONTAINS(shell("meshfit init a.csv b.csv --target y" SMALL).err,
                    "b.csv: x1 has had its stand-in in all of 100 rows");
}

Test(init_command, leaves_out_a_column_that_one_file_lacks) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    shell_ok("head -51 a.csv | cut -d, -f2- > b.csv");
    cJSON *answer = shell_json("meshfit init a.csv b.csv --target y --json" SMALL);
    cr_assert_str_eq(json_get_text(named(json_get(answer, "columns"), "x1"), "reason"),
                     "not in every file");
    cr_assert_eq(json_get_count(answer, "rows"), 150);
}

Test(init_command, explains_mixed_units_commas_in_names_and_unclear_long_tables) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    ASSERT_CONTAINS(
        shell("sed '2s/,/ F,/; 3,$s/,/ C,/' a.csv | meshfit init - --target y" SMALL).err,
        "mixes the units F and C");
    shell_ok("sed '1s/y/\"y, kW\"/' a.csv > b.csv");
    ASSERT_CONTAINS(shell("meshfit init b.csv --target 'y, kW'" SMALL).err, "each comma as \\,");
    shell_ok("meshfit init b.csv --target 'y\\, kW'" SMALL);
    test_write("c.csv",
               slice_of("time,name,low,high\n2024-01-31 18:00,x,3,4\n2024-01-31 18:00,y,4,5\n"
                        "2024-01-31 19:00,x,5,6\n"));
    ASSERT_CONTAINS(shell("meshfit init c.csv --target y" SMALL).err, "a value of \"name\"");
}

Test(init_command, points_out_the_state_of_an_earlier_fleet) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    ASSERT_CONTAINS(shell("mkdir fleet.state && meshfit init a.csv --target y" SMALL).err,
                    "fleet.state holds what an earlier fleet learned");
}

Test(init_command, what_its_sample_lacks_is_no_limit) {
    write_log("a.csv", 1);
    shell_ok("meshfit init a.csv --target power --inputs temp" SMALL);
    shell_ok("printf 'temp,power\\n10,1\\n90,2\\n900,1\\n12,5000\\n11,1\\n' > new.csv");
    shell_ok("meshfit fit -c fleet.json new.csv -o model.json");
    cr_assert_eq(json_get_count(test_parse_json(test_read("model.json")), "rows"), 5);
}

Test(init_command, a_pipe_and_an_untidy_copy_give_the_same_fleet) {
    test_write("a.csv", slice_of(test_rows(1, 300)));
    shell_ok("meshfit init a.csv --target y" SMALL);
    const char *clean = test_read("fleet.json");
    shell_ok("rm fleet.json; gzip < a.csv | meshfit init - --target y" SMALL);
    cr_assert_str_eq(test_read("fleet.json"), clean);
    shell_ok(
        "rm fleet.json; (echo 'Export of plant 7'; tr ',.' ';,' < a.csv) | sed 's/$/\\r/' > b.csv");
    shell_ok("meshfit init b.csv --target y" SMALL);
    cr_assert_str_eq(test_read("fleet.json"), clean);
}

Test(init_command, a_forecast_finds_the_time_and_its_step) {
    write_log("a.csv", 1);
    shell_ok("meshfit init a.csv --target power --inputs temp,wind --ahead 2 --lags 1,24 "
             "--derive hour --fill temp=15" SMALL);
    const cJSON *model = written("model");
    const cJSON *inputs = json_get(model, "inputs");
    cr_assert_eq(json_get_number(json_get(model, "time"), "step_seconds"), 3600);
    cr_assert_eq(json_get_number(named(json_get(model, "targets"), "power"), "ahead"), 2);
    cr_assert_str_eq(json_get_text(named(inputs, "power_now"), "column"), "power");
    cr_assert_eq(json_get_number(named(inputs, "power_lag24"), "lag"), 24);
    cr_assert_str_eq(json_get_text(named(inputs, "hour_cos"), "derive"), "hour_cos");
    cr_assert_eq(json_get_number(named(inputs, "temp"), "fill"), 15);
    shell_ok("meshfit fit -c fleet.json a.csv -o model.json");
    cr_assert_eq(json_get_count(test_parse_json(test_read("model.json")), "rows"), 600 - 24 - 2);
}

Test(init_command, no_forecast_runs_from_one_device_to_another) {
    write_log("a.csv", 1);
    write_log("b.csv", 2);
    Outcome outcome =
        shell("paste -d '\\n' a.csv b.csv | meshfit init - --target power --ahead 1" SMALL);
    cr_assert_eq(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "600 of 1199 rows repeat the time before");
    shell_ok("cat a.csv b.csv | meshfit init - --target power --ahead 1" SMALL);
}

Test(init_command, a_joined_forecast_steps_with_its_target) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    shell_ok("awk -F, 'NR > 1 { t = 1700000000 + 60 * NR; print \"air x1=\" $1, t; "
             "print \"wind x2=\" $2, t + 1; print \"meter y=\" $3, t + 2 }' a.csv > points");
    cJSON *answer = shell_json("meshfit init points --target y --join 10s --ahead 1 --json" SMALL);
    cr_assert_eq(json_get_count(answer, "rows"), 99);
    cr_assert_eq(json_get_number(json_get(written("model"), "time"), "step_seconds"), 60);
    cr_assert_eq(cJSON_GetArraySize(json_get(written("model"), "inputs")), 3);
}

Test(init_command, a_time_in_small_numbers_needs_its_unit_only_for_cycles) {
    shell_ok("meshfit simulate --rows 200 | sed 100d > a.csv");
    cJSON *answer = shell_json("meshfit init a.csv --target y --ahead 1 --json" SMALL);
    cr_assert_eq(json_get_count(answer, "rows"), 199 - 2, "no forecast crosses the gap");
    const char *cycles = "meshfit init a.csv --target y --ahead 1 --derive weekday" SMALL;
    ASSERT_CONTAINS(shell("%s", cycles).err, "time starts at 0, which does not show its unit");
    shell_ok("%s --time-unit days", cycles);
    cr_assert_eq(json_get_number(json_get(written("model"), "time"), "step_seconds"), 86400);
}

Test(init_command, every_feature_kind_is_tuned_to_near_the_noise) {
    static const char *const KINDS[] = {"fourier", "elm", "layers"};
    test_write("a.csv", slice_of(test_rows(1, 600)));
    test_write("test.csv", slice_of(test_rows(2, 600)));
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        shell_ok("meshfit init a.csv --target y --features %s --count 40 -o fleet.json && "
                 "meshfit fit -c fleet.json a.csv -o model.json",
                 KINDS[i]);
        double rmse =
            json_get_number(shell_json("meshfit score --model model.json test.csv --json"), "rmse");
        cr_assert_lt(rmse, 0.12, "%s: %g", KINDS[i], rmse);
    }
}

Test(init_command, warns_when_a_simpler_model_does_as_well) {
    shell_ok(
        "meshfit simulate --rows 1500 --function linear --correlation 0 --shared 0 > line.csv");
    ASSERT_CONTAINS(shell("meshfit init line.csv --target y" SMALL).err, "not beat a linear fit");
    test_write("a.csv", slice_of(test_rows(1, 600)));
    ASSERT_CONTAINS(shell("meshfit init a.csv --target x1 --inputs x2" SMALL).err,
                    "not beat the mean");
}

static uint64_t lags_chosen_for(double correlation) {
    shell_ok("meshfit simulate --rows 4000 --function linear --correlation %g | "
             "meshfit init - --target y --features linear --method exact -o fleet.json",
             correlation);
    return json_get_count(written("learning"), "hac_lags");
}

Test(init_command, picks_lags_only_for_dependent_errors) {
    cr_assert_gt(lags_chosen_for(0.9), 20);
    cr_assert_eq(lags_chosen_for(0), 0);
}

Test(init_command, a_flag_that_needs_exact_chooses_it_and_says_what_members_will_see) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    const char *init = "meshfit init a.csv --target y --features linear -o fleet.json";
    cr_assert_null(strstr(shell("%s", init).err, "each other's sums"));
    shell_ok("jq -e '(.learning.method or .learning.min_new_rows) | not' fleet.json");
    static const char *const FLAGS[] = {"--method exact", "--penalty lasso", "--hac-lags 3"};
    for (size_t i = 0; i < sizeof FLAGS / sizeof *FLAGS; i++) {
        ASSERT_CONTAINS(shell("%s %s", init, FLAGS[i]).err, "members will see each other's sums");
        shell_ok("jq -e '.learning | .method == \"exact\" and .min_new_rows == 1' fleet.json");
    }
}

Test(init_command, learning_flags_reach_the_file) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    shell_ok("meshfit init a.csv --target y --penalty power --exponent 1.2 --lambda 0.01 "
             "--half-life 2h --no-intercept --agents 40" SMALL);
    cr_assert(cJSON_Compare(json_get(written("learning"), "penalty"),
                            test_json("{'kind': 'power', 'lambda': 0.01, 's': 1.2}"), true));
    cr_assert_eq(json_get_number(json_get(written("learning"), "half_life"), "seconds"), 7200);
    cr_assert(cJSON_IsFalse(json_get(written("model"), "intercept")));
    shell_ok("meshfit topology check fleet.json --json > absent && "
             "jq '.topology.graph = \"expander\"' fleet.json > other.json && "
             "meshfit topology check other.json --json | cmp - absent");
    shell_ok("meshfit init a.csv --target y --method consensus --schedule lockstep --batch 8 "
             "--graph star --base-port 9000" SMALL);
    cr_assert_str_eq(json_get_text(written("learning"), "schedule"), "lockstep");
    cr_assert_eq(json_get_number(written("learning"), "batch"), 8);
    cr_assert_str_eq(json_get_text(written("topology"), "graph"), "star");
    cr_assert_str_eq(json_get_text(cJSON_GetArrayItem(written("agents"), 1), "http"),
                     "127.0.0.1:9005");
}

Test(init_command, hosts_get_an_agent_each_and_credentials) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    shell_ok("meshfit init a.csv --target y --hosts pi1.invalid,pi2.invalid" SMALL);
    cr_assert(cJSON_Compare(cJSON_GetArrayItem(written("agents"), 1),
                            test_json("{'id': 'a1', 'gossip': 'pi2.invalid:7401', 'http': "
                                      "'pi2.invalid:7402', 'feed': 'pi2.invalid:7403', 'listen': "
                                      "'0.0.0.0'}"),
                            true));
    shell_ok("meshfit keygen -c fleet.json && test -s secrets/token && test -s secrets/tls/ca.pem");
    shell_ok("test -s secrets/feed-token && test ! -e fleet.secrets");
}

Test(init_command, mistakes_are_named_and_write_nothing) {
    static const struct {
        const char *flags;
        int status;
        const char *message;
    } CASES[] = {
        {"", 2, "--target is required"},
        {"--target watts", 1, "no column \"watts\"; the columns are No, stamp"},
        {"--target wind --half-life 9 --hac-lags 2", 2, "holds classes: --h"},
        {"--target power --inputs power", 2, "add --ahead"},
        {"--target power --inputs stamp", 1, "--derive"},
        {"--target power --ignore tmep", 1, "no column \"tmep\""},
        {"--target power --ignore wind,temp,gas,power_raw", 1, "no column is left"},
        {"--target power --method consensus --penalty lasso", 2,
         "--penalty: a penalty needs the method"},
        {"--target power --ahead 1 --time remark", 1, "line 2: remark: \"note 0\" is not a time"},
        {"--target power --half-life soon", 2, "--half-life"},
        {"--target power --fill wind=W", 2, "one of its levels"},
        {"--target power --base-port 65530", 2, "beyond 65535"},
        {"--target power -o a.csv", 2, "one of the files to read"},
    };
    write_log("a.csv", 1);
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Outcome outcome = shell("meshfit init a.csv -o fleet.json %s", CASES[i].flags);
        cr_assert_eq(outcome.status, CASES[i].status, "%s: %s", CASES[i].flags, outcome.err);
        ASSERT_CONTAINS(outcome.err, CASES[i].message);
    }
    ASSERT_CONTAINS(shell("echo x,y | meshfit init - --target y -o fleet.json").err,
                    "standard input: ");
    ASSERT_CONTAINS(
        shell("sed 's/,S,/,S\\xfcd,/' a.csv | meshfit init - --target power -o fleet.json").err,
        "wind: \"S?d\" is not UTF-8");
    shell_ok("test ! -e fleet.json");
}
