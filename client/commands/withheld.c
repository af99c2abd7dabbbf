#include "client/common/console.h"
#include "client/common/http.h"

#include <inttypes.h>

enum { SHOWN_ROWS = 20 };

static void add_cells(ConsoleTable *table, const cJSON *values, bool as_names) {
    const cJSON *value = NULL;
    cJSON_ArrayForEach(value, values) {
        if (as_names || cJSON_IsString(value)) {
            table_cell(table, "%s", as_names ? value->string : value->valuestring);
        } else {
            table_cell(table, "%g", value->valuedouble);
        }
    }
}

static void add_line(ConsoleTable *table, const cJSON *row, bool as_names) {
    table_cell(table, "%s", as_names ? "verdict" : json_get_text(row, "verdict"));
    if (json_get(row, "series")) {
        table_cell(table, "%s", as_names ? "series" : json_get_text(row, "series"));
    }
    add_cells(table, json_get(row, "targets"), as_names);
    add_cells(table, json_get(row, "inputs"), as_names);
    table_end_row(table);
}

static void print_text(const cJSON *json) {
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(json, "unwell_series")) {
        console_line("Series %s is %s: %s.", json_get_text(item, "series"),
                     json_get_text(item, "health"), json_get_text(item, "health_reason"));
    }
    const cJSON *rows = json_get(json, "latest");
    int count = cJSON_GetArraySize(rows);
    if (count == 0 && json_get_count(json, "withheld") == 0) {
        console_line("No row is withheld.");
        return;
    }
    console_line("%" PRIu64 " rows are withheld, and `meshfit release` can free %" PRIu64
                 " of them. The latest:",
                 json_get_count(json, "withheld"), json_get_count(json, "kept"));
    ConsoleTable table = {0};
    add_line(&table, cJSON_GetArrayItem(rows, 0), true);
    for (int i = count > SHOWN_ROWS ? count - SHOWN_ROWS : 0; i < count; i++) {
        add_line(&table, cJSON_GetArrayItem(rows, i), false);
    }
    table_print(&table, false);
}

static bool run(const Arguments *arguments, Error *error) {
    Remote *agent = remote_open_agent(arguments, error);
    cJSON *json = agent ? remote_get(agent, "/v1/withheld", error) : NULL;
    bool ok = json != NULL;
    if (ok) {
        (cli_has(arguments, "json") ? console_json : print_text)(json);
    }
    cJSON_Delete(json);
    remote_close(agent);
    return ok;
}

const Command command_withheld = {
    .name = "withheld",
    .summary = "Show the rows that an agent's guard keeps from learning",
    .synopsis = "-c FLEET --agent ID",
    .details = "Each has a verdict: wild (far from what its inputs predict), frozen (a column had "
               "stopped moving), pending (the sensor's errors have jumped, and the fleet may yet "
               "see the same) or changed (they jumped, and came back).",
    .example = "meshfit withheld -c fleet.json --agent a3",
    .options = {REMOTE_OPTIONS, NAME_OPTIONS, AGENT_OPTIONS},
    .run = run,
};
