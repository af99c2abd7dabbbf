/* `model add`, `remove` and `list`: the models of the fleet file, which `apply` then publishes. */
#include "client/common/console.h"
#include "client/common/http.h"
#include "client/common/source.h"
#include "client/init/document.h"
#include "client/init/options.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <math.h>
#include <string.h>

static cJSON *recipe_summary(const Recipe *recipe) {
    const ModelSpec *spec = &recipe->model;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "name", recipe->name);
    cJSON *targets = cJSON_AddArrayToObject(json, "targets");
    for (size_t i = 0; i < spec->target_count; i++) {
        cJSON_AddItemToArray(targets, cJSON_CreateString(spec->targets[i].name));
    }
    json_add_count(json, "inputs", spec->input_count);
    cJSON_AddStringToObject(json, "method", METHOD_NAMES[recipe->learning.method]);
    json_add_hash(json, "fingerprint", recipe->fingerprint);
    return json;
}

static void print_summary(const Recipe *recipe) {
    cJSON *json = recipe_summary(recipe);
    console_json(json);
    cJSON_Delete(json);
}

/* Saves the fleet's document, which was edited, if it still reads. For fleet_free(). */
static Fleet *save(const Fleet *fleet, Error *error) {
    Fleet *edited = fleet_from_json(fleet->document, fleet->path, error);
    if (edited && !file_replace_json(fleet->path, fleet->document, error)) {
        fleet_free(edited);
        return NULL;
    }
    return edited;
}

static bool check_room(const Fleet *fleet, const char *name, Error *error) {
    if (fleet_find_recipe(fleet, name)) {
        return error_set(error, ERROR_CONFLICT,
                         "%s has a model \"%s\" already; see `meshfit retune` and `model remove`",
                         fleet->path, name);
    }
    return fleet->recipe_count < FLEET_MAX_MODELS ||
           error_set(error, ERROR_INVALID, "a fleet has at most %d models", FLEET_MAX_MODELS);
}

static bool add_planned(const Arguments *arguments, Fleet *fleet, Plan *plan, Error *error) {
    const char *name = cli_operands(arguments)[0];
    if (!json_get(fleet->document, "models")) {
        cJSON_AddObjectToObject(fleet->document, "models");
    }
    plan_add_model(plan, &plan->spec,
                   cJSON_AddObjectToObject(json_get(fleet->document, "models"), name));
    Fleet *grown = save(fleet, error);
    if (!grown) {
        return false;
    }
    plan_judge(plan, plan->scores, NAN);
    if (cli_has(arguments, "json")) {
        print_summary(fleet_find_recipe(grown, name));
    } else {
        plan_print_model(plan);
        console_line("Added %s to %s. Next: meshfit apply -c %s", name, fleet->path, fleet->path);
    }
    fleet_free(grown);
    return true;
}

static bool run_add(const Arguments *arguments, Error *error) {
    const char *const *operands = cli_operands(arguments);
    Fleet *fleet =
        model_name_check(operands[0], error) ? cli_fleet_for_edit(arguments, error) : NULL;
    Plan plan = {0};
    bool ok =
        fleet && check_room(fleet, operands[0], error) &&
        input_files_open(operands + 1, cli_operand_count(arguments) - 1, &plan.files, error) &&
        plan_start(&plan, arguments, fleet->agent_count, error);
    if (ok) {
        plan_print_columns(&plan, cli_has(arguments, "json"));
        plan_advise(&plan);
        ok = plan_tune_on_files(&plan, error) && add_planned(arguments, fleet, &plan, error);
    }
    plan_free(&plan);
    fleet_free(fleet);
    return ok;
}

static bool run_remove(const Arguments *arguments, Error *error) {
    const char *name = cli_operands(arguments)[0];
    if (strcmp(name, DEFAULT_MODEL_NAME) == 0) {
        return error_set(error, ERROR_USAGE,
                         "the default model stays; `meshfit rebuild` changes it");
    }
    Fleet *fleet = cli_fleet_for_edit(arguments, error);
    Fleet *shrunk = NULL;
    if (fleet && fleet_select(fleet, name, error)) {
        cJSON *models = json_get(fleet->document, "models");
        cJSON_DeleteItemFromObjectCaseSensitive(models, name);
        if (!models->child) {
            cJSON_DeleteItemFromObjectCaseSensitive(fleet->document, "models");
        }
        shrunk = save(fleet, error);
    }
    bool ok = shrunk != NULL;
    if (ok && cli_has(arguments, "json")) {
        print_summary(fleet->recipe);
    } else if (ok) {
        console_line("Took %s out of %s. Next: meshfit apply -c %s", name, fleet->path,
                     fleet->path);
    }
    fleet_free(shrunk);
    fleet_free(fleet);
    return ok;
}

static void print_table(const Fleet *fleet) {
    static const char *const TITLES[] = {"MODEL", "METHOD", "INPUTS", "TARGETS"};
    ConsoleTable table = {0};
    for (size_t i = 0; i < COUNT_OF(TITLES); i++) {
        table_cell(&table, "%s", TITLES[i]);
    }
    table_end_row(&table);
    for (size_t i = 0; i < fleet->recipe_count; i++) {
        const Recipe *recipe = fleet->recipes[i];
        const ModelSpec *spec = &recipe->model;
        size_t count = spec->target_count;
        table_cell(&table, "%s", recipe->name);
        table_cell(&table, "%s", METHOD_NAMES[recipe->learning.method]);
        if (recipe_is_bare(recipe)) {
            table_cell(&table, "%s", "auto");
        } else {
            table_cell(&table, "%zu", spec->input_count);
        }
        table_cell(&table, "%s%s%s", spec->targets[0].name,
                   count > 2   ? ", ..., "
                   : count > 1 ? ", "
                               : "",
                   count > 1 ? spec->targets[count - 1].name : "");
        table_end_row(&table);
    }
    table_print(&table, false);
}

static bool run_list(const Arguments *arguments, Error *error) {
    Fleet *fleet = cli_fleet(arguments, error);
    if (!fleet) {
        return false;
    }
    if (cli_has(arguments, "json")) {
        cJSON *json = cJSON_CreateObject();
        cJSON *models = cJSON_AddArrayToObject(json, "models");
        for (size_t i = 0; i < fleet->recipe_count; i++) {
            cJSON_AddItemToArray(models, recipe_summary(fleet->recipes[i]));
        }
        console_json(json);
        cJSON_Delete(json);
    } else {
        print_table(fleet);
    }
    fleet_free(fleet);
    return true;
}

const Command command_model_add = {
    .name = "model add",
    .summary = "Add a further model on the same rows to the fleet file",
    .synopsis = "NAME -c FLEET [FILE...] --target COLS",
    .details = "Chooses and tunes a model as init does. After `meshfit apply`, every agent learns "
               "it from the rows that it has kept, and from all new ones. Other commands then "
               "take --name NAME, and routes ?model=NAME.",
    .example = "meshfit model add smog -c fleet.json air.csv --target 'PM2.5>150' --ahead 6\n"
               "meshfit model add ozone -c fleet.json air.csv --target O3 --ahead 1-24",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .options = {FLEET_OPTIONS, COLUMN_OPTIONS, LEARNING_OPTIONS, SOURCE_OPTIONS},
    .usual = "config target inputs ignore ahead lags",
    .run = run_add,
};

const Command command_model_remove = {
    .name = "model remove",
    .summary = "Take a model out of the fleet file",
    .synopsis = "NAME -c FLEET",
    .details = "After `meshfit apply`, the agents drop what they learned for it. The rows stay.",
    .example = "meshfit model remove smog -c fleet.json",
    .min_operands = 1,
    .max_operands = 1,
    .options = {FLEET_OPTIONS},
    .run = run_remove,
};

const Command command_model_list = {
    .name = "model list",
    .summary = "List the models of the fleet file",
    .synopsis = "-c FLEET",
    .example = "meshfit model list -c fleet.json",
    .options = {FLEET_OPTIONS},
    .run = run_list,
};
