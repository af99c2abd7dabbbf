/* meshfit retune: features from a new sample, for a fleet that is running. */
#include "client/change/rebuild.h"
#include "client/common/console.h"
#include "client/init/plan.h"
#include "proto/base/memory.h"
#include "proto/features/feature_json.h"
#include "proto/fit/loss.h"
#include "proto/shape/shaping.h"

#include <math.h>

static cJSON *object_at(cJSON *object, const char *key) {
    if (!cJSON_IsObject(json_get(object, key))) {
        json_set(object, key, cJSON_CreateObject());
    }
    return json_get(object, key);
}

/* The fleet's recipe, with the flags among its wishes. */
static Recipe *wished_recipe(const Arguments *arguments, const Recipe *present, Error *error) {
    static const char *const HOLD_OUT_NAMES[] = {"blocks", "rows", NULL};
    unsigned kind =
        method_traits(&present->learning)->fits_pooled ? FEATURES_AUTO : FEATURES_FOURIER;
    unsigned hold_out = HOLD_BLOCKS;
    size_t count = 0;
    if (!cli_choice(arguments, "features", FEATURE_KIND_NAMES, &kind, error) ||
        !cli_choice(arguments, "tune", HOLD_OUT_NAMES, &hold_out, error) ||
        !cli_size(arguments, "count", 1, FEATURE_MAX_COUNT, &count, error)) {
        return NULL;
    }
    cJSON *document = cJSON_Duplicate(present->document, true);
    cJSON *wishes = object_at(object_at(document, "learning"), "shape");
    if (cli_has(arguments, "features") || !json_get(wishes, "features")) {
        json_set(wishes, "features", cJSON_CreateString(FEATURE_KIND_NAMES[kind]));
    }
    if (cli_has(arguments, "tune")) {
        json_set(wishes, "tune", cJSON_CreateString(HOLD_OUT_NAMES[hold_out]));
    }
    if (count) {
        json_set(wishes, "count", cJSON_CreateNumber((double)count));
    }
    Recipe *recipe = recipe_from_json(document, present->name, error);
    cJSON_Delete(document);
    return recipe;
}

static Fleet *fleet_with(const Fleet *fleet, const cJSON *recipe, Error *error) {
    const char *name = fleet->recipe->name;
    cJSON *document = cJSON_Duplicate(fleet->document, true);
    cJSON *named = json_get(json_get(document, "models"), name);
    for (const cJSON *part = recipe->child; part; part = part->next) {
        json_set(named ? named : document, part->string, cJSON_Duplicate(part, true));
    }
    Fleet *retuned = fleet_from_json(document, fleet->path, error);
    cJSON_Delete(document);
    if (retuned) {
        fleet_select(retuned, name, error);
    }
    return retuned;
}

static void note_model(const Recipe *recipe, TuneScores scores) {
    Buffer model = {0};
    plan_describe_model(&(Plan){.spec = recipe->model, .learning = recipe->learning}, &model);
    console_note(
        "New model: %s.\nHeld-out %s while tuning: %.4g (a linear fit %.4g, the mean %.4g).",
        model.data, loss_of(&recipe->model)->score_title, scores.model, scores.linear,
        scores.mean_only);
    buffer_free(&model);
}

static Fleet *retune(const Arguments *arguments, const Fleet *fleet, Error *error) {
    Dialect dialect;
    Inputs files = {0};
    Fleet *retuned = NULL;
    Recipe *wished = wished_recipe(arguments, fleet->recipe, error);
    if (wished && source_dialect(arguments, &dialect, error) &&
        input_files_open(cli_operands(arguments), cli_operand_count(arguments), &files, error)) {
        Shaping *shaping = shaping_new(wished, fleet->agent_count);
        Party *party = party_new_pooled(&files, &dialect, CONSOLE_LISTENER);
        if (shaping_run_pooled(shaping, party, error)) {
            retuned = fleet_with(fleet, shaping_recipe(shaping), error);
        }
        if (retuned) {
            note_model(retuned->recipe, shaping_scores(shaping));
        }
        party_free(party);
        shaping_free(shaping);
    }
    inputs_free(&files);
    recipe_free(wished);
    return retuned;
}

static bool run(const Arguments *arguments, Error *error) {
    double timeout_s = INFINITY;
    Fleet *fleet = cli_number(arguments, "timeout", 0, INFINITY, &timeout_s, error)
                       ? cli_fleet_for_edit(arguments, error)
                       : NULL;
    Fleet *retuned = fleet ? retune(arguments, fleet, error) : NULL;
    bool ok = retuned && rebuild_run(arguments, retuned, &(RebuildScope){.saves_fleet = true},
                                     timeout_s, error);
    if (ok && !cli_has(arguments, "dry-run")) {
        console_note("%s holds the new model. Copy it to every host that has its own.",
                     fleet->path);
    }
    fleet_free(retuned);
    fleet_free(fleet);
    return ok;
}

static const Option OPTIONS[] = {
    {"features", 0, "KIND", "as in init (default: auto, or fourier under consensus)"},
    {"count", 0, "M", "as in init"},
    {"tune", 0, "HOW", "hold out consecutive blocks (default), or rows if they are independent"},
    {"dry-run", 0, NULL, "only say what the model would be, and what would be lost"},
    {"timeout", 0, "SECONDS", "stop waiting after this long; the agents go on"},
    {0},
};

const Command command_retune = {
    .name = "retune",
    .summary = "Give a running fleet better features from a new sample, and rebuild it",
    .synopsis = "-c FLEET FILE... [--yes]",
    .details =
        "Learns scales, features and the ridge penalty from the files, as init does, writes "
        "them into the fleet file, and has every agent relearn its kept rows. Columns, valid "
        "ranges and all other settings stay. The files' rows are not fed to the fleet.\n\n"
        "The fleet file is changed only once every agent has answered. If the rebuild is cut "
        "short after that, `meshfit rebuild` takes it up again.",
    .example = "meshfit retune -c fleet.json north-2026.csv south-2026.csv",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .options = {FLEET_OPTIONS, NAME_OPTIONS, OPTIONS, CONFIRM_OPTIONS, SOURCE_OPTIONS},
    .run = run,
};
