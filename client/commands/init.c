/* meshfit init: a fleet file, from sample rows or from nothing. */
#include "client/common/console.h"
#include "client/common/output.h"
#include "client/init/placement.h"
#include "proto/base/file.h"
#include "proto/fit/loss.h"
#include "proto/fleet/fleet.h"
#include "proto/shape/economy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void print_json(const Plan *plan, const char *path) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "fleet", path);
    json_add_count(json, "agents", plan->agent_count);
    json_add_count(json, "rows", plan->counts.accepted);
    json_add_count(json, "skipped", plan->counts.skipped);
    json_add_count(json, "rejected", plan->counts.rejected);
    json_set(json, "columns", plan_columns_to_json(plan));
    cJSON *rmse = cJSON_AddObjectToObject(json, loss_of(&plan->spec)->score_name);
    cJSON_AddNumberToObject(rmse, "model", plan->scores.model);
    cJSON_AddNumberToObject(rmse, "linear", plan->scores.linear);
    cJSON_AddNumberToObject(rmse, "mean_only", plan->scores.mean_only);
    if (plan->options.is_metered && plan->files.count) {
        DailyBytes bytes = plan_daily_bytes(plan);
        cJSON *daily = cJSON_AddObjectToObject(json, "bytes_per_day");
        json_add_count(daily, "idle", (uint64_t)bytes.idle);
        json_add_count(daily, "row_a_minute", (uint64_t)bytes.busy);
    }
    json_set(json, "warnings", cJSON_Duplicate(plan->warnings, true));
    console_json(json);
    cJSON_Delete(json);
}

static void print_summary(const Plan *plan, const Placement *placement, const char *path) {
    plan_print_model(plan);
    if (plan->options.is_metered && plan->files.count) {
        DailyBytes bytes = plan_daily_bytes(plan);
        console_line(
            "Expect an agent to send and receive about %.1f MB a day when idle, and %.1f MB "
            "with a row a minute once it has %d rows; more before that.",
            bytes.idle / 1e6, bytes.busy / 1e6, ECONOMY_ROWS);
    }
    console_line("Wrote %s, for %zu agent%s. Next: meshfit %s -c %s", path, plan->agent_count,
                 plan->agent_count == 1 ? "" : "s", placement->hosts.count ? "keygen" : "up", path);
}

static void warn_of_old_state(Plan *plan, const char *path) {
    char *folder = fleet_state_folder(&(Fleet){.path = (char *)path}, NULL, NULL);
    *strrchr(folder, '/') = '\0';
    if (access(folder, F_OK) == 0) {
        plan_warn(plan,
                  "%s holds what an earlier fleet learned, and agents go on with that "
                  "model. Remove it to start afresh, or see `meshfit rebuild --help`.",
                  folder);
    }
    free(folder);
}

static bool run_init(const Arguments *arguments, Error *error) {
    const char *path = cli_required(arguments, "output", error);
    bool as_json = cli_has(arguments, "json");
    Placement placement = {0};
    Plan plan = {0};
    bool ok = path && output_check(arguments, "output", error) &&
              placement_read(arguments, &placement, error) &&
              plan_start(&plan, arguments, placement.hosts.count, error);
    if (ok) {
        plan_print_columns(&plan, as_json);
        plan_advise(&plan);
        cJSON *document = placement_tune(&placement, &plan, path, error);
        ok = document && file_replace_json(path, document, error);
        cJSON_Delete(document);
    }
    if (ok) {
        plan_judge(&plan, plan.scores, NAN);
        warn_of_old_state(&plan, path);
        as_json ? print_json(&plan, path) : print_summary(&plan, &placement, path);
    }
    plan_free(&plan);
    name_list_free(&placement.hosts);
    return ok;
}

static const Option OPTIONS[] = {
    {"output", 'o', "FLEET", "the fleet file to write"},
    {0},
};

const Command command_init = {
    .name = "init",
    .summary = "Write a fleet file, from sample rows or from nothing",
    .synopsis = "[FILE...] --target COLS -o FLEET",
    .details =
        "With no files, the agents choose the columns and learn the features from their own rows. "
        "With files, init does so now. Either way the agents renew the model as rows come.\n"
        "\n"
        "Without --inputs it leaves out times, `year`, counters, totals that only rise, free text, "
        "columns that are "
        "constant within each file and columns that are over half missing. Text with few "
        "levels becomes a category. It prints each choice with its reason, and how many "
        "rows each input costs.",
    .example =
        "meshfit init --target power --hosts pi1,pi2,pi3 -o fleet.json\n"
        "meshfit init north.csv south.csv --target power -o fleet.json\n"
        "meshfit init air.csv --target pm25 --ahead 1 --lags 1,2 --derive hour -o next.json\n"
        "meshfit init air.csv --target pm25 --missing -200 --hosts pi1,pi2 -o fleet.json",
    .min_operands = 0,
    .max_operands = SIZE_MAX,
    .options = {OPTIONS, PLACEMENT_OPTIONS, COLUMN_OPTIONS, LEARNING_OPTIONS, SOURCE_OPTIONS},
    .usual = "output target inputs ignore ahead hosts mqtt topic",
    .run = run_init,
};
