#include "client/common/console.h"
#include "client/common/http.h"
#include "client/common/output.h"
#include "client/common/source.h"
#include "client/init/files.h"
#include "proto/fit/learning_json.h"
#include "proto/model/model_file.h"
#include "proto/shape/pooled.h"

#include <inttypes.h>

static const Option OPTIONS[] = {
    {"output", 'o', "MODEL", "The model file to write"},
    {0},
};

static void print_json(const Fleet *fleet, const Estimate *estimate, const RowCounts *counts,
                       const cJSON *warnings, const char *output) {
    cJSON *json = row_counts_to_json(counts);
    cJSON_AddStringToObject(json, "output", output);
    json_add_hash(json, "fingerprint", fleet->recipe->fingerprint);
    json_add_count(json, "rows", estimate->rows);
    json_add_doubles(json, "lambda", estimate->lambda, estimate->target_count);
    if (estimate->warning[0]) {
        cJSON_AddStringToObject(json, "warning", estimate->warning);
    }
    json_set(json, "warnings", cJSON_Duplicate(warnings, true));
    console_json(json);
    cJSON_Delete(json);
}

static void print_table(const Fleet *fleet, const Estimate *estimate, const char *output) {
    console_line("Fitted %" PRIu64 " rows, and wrote %s.", estimate->rows, output);
    ConsoleTable table = {0};
    table_cell(&table, "target");
    table_cell(&table, "penalty");
    table_cell(&table, "lambda");
    table_cell(&table, "coefficients in use");
    table_end_row(&table);
    for (size_t t = 0; t < estimate->target_count; t++) {
        size_t used = 0;
        for (size_t j = 0; j < estimate->width; j++) {
            used += estimate->coefficients[t * estimate->width + j] != 0;
        }
        const ColumnSpec *targets = fleet->recipe->model.targets;
        table_cell(&table, "%s", targets->level_count > 2 ? targets->levels[t] : targets[t].name);
        table_cell(&table, "%s", PENALTY_NAMES[pooled_learning(fleet).penalty.kind]);
        table_cell(&table, "%.4g", estimate->lambda[t]);
        table_cell(&table, "%zu of %zu", used, estimate->width);
        table_end_row(&table);
    }
    table_print(&table, false);
}

static bool fit(const Arguments *arguments, const Fleet *fleet, const FeatureMap *map,
                const Dialect *dialect, Error *error) {
    const char *output = cli_text(arguments, "output");
    RowCounts counts = {0};
    cJSON *warnings = cJSON_CreateArray();
    Inputs files = input_files(cli_operands(arguments), cli_operand_count(arguments));
    Model *model =
        pooled_model(fleet, map, &files, dialect, &CONSOLE_LISTENER, &counts, warnings, error);
    console_clear_progress();
    inputs_free(&files);
    bool ok = model && model_save(model, output, error);
    if (ok && cli_has(arguments, "json")) {
        print_json(fleet, model->estimate, &counts, warnings, output);
    } else if (ok) {
        print_table(fleet, model->estimate, output);
    }
    model_release(model);
    row_counts_free(&counts);
    cJSON_Delete(warnings);
    return ok;
}

static bool run(const Arguments *arguments, Error *error) {
    Dialect dialect;
    if (!cli_required(arguments, "output", error) || !output_check(arguments, "output", error) ||
        !source_dialect(arguments, &dialect, error)) {
        return false;
    }
    Fleet *fleet = cli_fleet(arguments, error);
    FeatureMap *map = fleet ? features_new(&fleet->recipe->model, error) : NULL;
    bool ok = map && fit(arguments, fleet, map, &dialect, error);
    features_release(map);
    fleet_free(fleet);
    return ok;
}

const Command command_fit = {
    .name = "fit",
    .summary = "Fit the rows of all files in one process",
    .synopsis = "-c FLEET FILE... -o MODEL",
    .details = "This is the model that an exact or admm fleet reaches, under the fleet file's "
               "features and "
               "penalty; for a consensus fleet it is ridge with an automatic lambda. No daemon is "
               "needed, and memory does not grow with the rows. Each file "
               "counts as one agent's stream. With learning.hac_lags the files are read twice, for "
               "Newey-West standard errors.",
    .example = "meshfit fit -c fleet.json north.csv south.csv.gz -o model.json",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .options = {FLEET_OPTIONS, NAME_OPTIONS, OPTIONS, SOURCE_OPTIONS},
    .run = run,
};
