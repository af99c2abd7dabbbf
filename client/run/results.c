#include "client/run/results.h"

#include "client/common/confusion.h"
#include "client/common/console.h"
#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/fit/learning_json.h"
#include "proto/fit/loss.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_PRINTED_AGENTS = 16 };

void results_describe(const Run *run, Buffer *out) {
    size_t agents = run->plan.agent_count;
    buffer_printf(out, "%zu agent%s learned %" PRIu64 " rows and %s %.1f s: ", agents,
                  agents == 1 ? "" : "s", run->dataset.rows,
                  run->trial.converged ? "converged in" : "had not converged after",
                  run->trial.seconds);
    plan_describe_model(&run->plan, out);
    buffer_printf(out, ".\nErrors are %s on %zu rows that no agent saw (%s).",
                  loss_of(&run->plan.spec)->score_title, run->dataset.test.count,
                  run->test_file_count ? "from --test" : dataset_hold_out_rule(&run->plan));
    if (agents > 1 && run->dataset.owners[0] == OWNER_ALL) {
        buffer_append_text(out, "\nEvery test row counts as each agent's own. To tell them apart, "
                                "give one --test file for each agent.");
    }
    if (run->comparison.classes) {
        buffer_append_text(
            out, "\nFor classes the fleet's fit is close to the pooled one, not equal to it.");
    }
    if (run->plan.is_shuffled) {
        buffer_append_text(out, "\nEach agent's rows were shuffled. Live streams may do worse: "
                                "--in-order shows how much.");
    }
}

void results_describe_classes(const Run *run, Buffer *out) {
    const cJSON *classes = run->comparison.classes;
    buffer_printf(out, "The fleet gets %.1f%% of the rows right",
                  100 * json_get_number(classes, "accuracy"));
    double auc = json_get_number(classes, "auc");
    buffer_printf(out, isnan(auc) ? "." : ", and its AUC is %.3f.", auc);
}

void results_describe_source(const Run *run, size_t agent, Buffer *out) {
    const NameIndex *series = &run->dataset.series;
    if (series->count) {
        size_t more = (series->count - 1 - agent) / run->plan.agent_count;
        buffer_append_text(out, names_at(series, agent));
        if (more) {
            buffer_printf(out, " and %zu more series", more);
        }
        return;
    }
    if (run->plan.files.count == 1) {
        buffer_printf(out, "part %zu of %zu", agent + 1, run->plan.agent_count);
        return;
    }
    const char *name = run->plan.files.items[agent].name;
    const char *slash = strrchr(name, '/');
    /* Leave out the folder, unless that is what tells the files apart. */
    bool shares_folder = slash != NULL;
    for (size_t i = 0; shares_folder && i < run->plan.files.count; i++) {
        shares_folder =
            strncmp(run->plan.files.items[i].name, name, (size_t)(slash - name) + 1) == 0;
    }
    buffer_append_text(out, shares_folder ? slash + 1 : name);
}

const char *results_rows_heading(const Run *run, Way first) {
    if (run->comparison.classes) {
        return first == WAY_OWN ? "Log loss on each agent's own rows"
                                : "Log loss on all agents' rows";
    }
    return first == WAY_OWN ? "RMSE on each agent's own rows" : "RMSE on all agents' rows";
}

size_t results_error_columns(const Run *run) {
    size_t targets = run->plan.spec.target_count;
    bool is_one_angle = targets == 2 && !column_is_shown(&run->plan.spec.targets[1]);
    return targets > 1 && !is_one_angle ? targets + 1 : 1;
}

const char *results_error_heading(const Run *run, size_t column) {
    return column < run->plan.spec.target_count ? run->plan.spec.targets[column].name : "all";
}

static void print_agents(const Run *run) {
    static const char *const HEADINGS[] = {"AGENT", "ROWS",         "JOINED",
                                           "ALONE", "SHARED MODEL", "SOURCE"};
    const Comparison *comparison = &run->comparison;
    ConsoleTable table = {0};
    for (size_t i = 0; i < COUNT_OF(HEADINGS); i++) {
        table_cell(&table, "%s", HEADINGS[i]);
    }
    table_end_row(&table);
    for (size_t i = 0; i < size_min(comparison->agent_count, MAX_PRINTED_AGENTS); i++) {
        Buffer source = {0};
        results_describe_source(run, i, &source);
        table_cell(&table, "%s", run->trial.members[i].id);
        table_cell(&table, "%zu", run->dataset.parts[i].count);
        for (Way way = WAY_OWN; way <= WAY_FLEET_OWN; way++) {
            double rmse = comparison_of_agent(comparison, way, i);
            table_cell(&table, isnan(rmse) ? "-" : "%#.4g", rmse);
        }
        table_cell(&table, "%s", source.data);
        table_end_row(&table);
        buffer_free(&source);
    }
    table_print(&table, false);
    if (comparison->agent_count > MAX_PRINTED_AGENTS) {
        console_line("and %zu more, which --json and --report list",
                     comparison->agent_count - MAX_PRINTED_AGENTS);
    }
}

static void print_ways(const Run *run, Way first, size_t end) {
    const Comparison *comparison = &run->comparison;
    ConsoleTable table = {0};
    table_cell(&table, "%s", results_rows_heading(run, first));
    for (size_t k = 0; k < results_error_columns(run); k++) {
        table_cell(&table, "%s", results_error_heading(run, k));
    }
    table_end_row(&table);
    for (size_t way = first; way < end; way++) {
        table_cell(&table, "%s", WAY_LABELS[way]);
        for (size_t k = 0; k < results_error_columns(run); k++) {
            table_cell(&table, "%#.4g", comparison_rmse(comparison, comparison->ways, way, k));
        }
        table_end_row(&table);
    }
    table_print(&table, false);
}

void results_print(const Run *run) {
    Buffer text = {0};
    results_describe(run, &text);
    console_line("\n%s\n", text.data);
    buffer_free(&text);
    print_ways(run, WAY_OWN, WAY_FLEET);
    console_line("%s", "");
    print_agents(run);
    console_line("%s", "");
    print_ways(run, WAY_FLEET, run->comparison.way_count);
    if (run->comparison.classes) {
        results_describe_classes(run, &text);
        console_line("\n%s", text.data);
        buffer_free(&text);
        confusion_print(run->comparison.classes);
    }
}

static cJSON *ways_to_json(const Comparison *comparison, size_t target) {
    cJSON *json = cJSON_CreateObject();
    for (size_t way = 0; way < comparison->way_count; way++) {
        cJSON_AddNumberToObject(json, WAY_KEYS[way],
                                comparison_rmse(comparison, comparison->ways, way, target));
    }
    return json;
}

cJSON *results_columns(const Run *run) {
    const cJSON *chosen = json_get(run->trial.renewal, "columns");
    return chosen ? cJSON_Duplicate(chosen, true) : plan_columns_to_json(&run->plan);
}

cJSON *results_to_json(const Run *run) {
    const Comparison *comparison = &run->comparison;
    size_t all = comparison->target_count;
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "agents", comparison->agent_count);
    json_add_count(json, "rows", run->dataset.rows);
    json_add_count(json, "test_rows", run->dataset.test.count);
    json_add_count(json, "skipped", run->plan.counts.skipped);
    json_add_count(json, "rejected", run->plan.counts.rejected);
    cJSON_AddStringToObject(json, "method", METHOD_NAMES[run->plan.learning.method]);
    cJSON_AddBoolToObject(json, "shuffled", run->plan.is_shuffled);
    cJSON_AddBoolToObject(json, "converged", run->trial.converged);
    cJSON_AddNumberToObject(json, "seconds", run->trial.seconds);
    json_set(json, loss_of(&run->plan.spec)->score_name, ways_to_json(comparison, all));
    static const char *const OF_CLASSES[] = {"accuracy", "auc", "classes", "confusion"};
    for (size_t i = 0; comparison->classes && i < COUNT_OF(OF_CLASSES); i++) {
        json_set(json, OF_CLASSES[i],
                 cJSON_Duplicate(json_get(comparison->classes, OF_CLASSES[i]), true));
    }
    cJSON *targets = cJSON_AddObjectToObject(json, "targets");
    for (size_t k = 0; k < all; k++) {
        if (column_is_shown(&run->plan.spec.targets[k])) {
            json_set(targets, run->plan.spec.targets[k].name, ways_to_json(comparison, k));
        }
    }
    cJSON *agents = cJSON_AddArrayToObject(json, "by_agent");
    for (size_t i = 0; i < comparison->agent_count; i++) {
        cJSON *entry = json_append_object(agents);
        cJSON_AddStringToObject(entry, "id", run->trial.members[i].id);
        json_add_count(entry, "rows", run->dataset.parts[i].count);
        for (Way way = 0; way < COUNT_OF(comparison->by_agent); way++) {
            cJSON_AddNumberToObject(entry, WAY_KEYS[way], comparison_of_agent(comparison, way, i));
        }
    }
    json_set(json, "columns", results_columns(run));
    json_set(json, "warnings", cJSON_Duplicate(run->plan.warnings, true));
    return json;
}
