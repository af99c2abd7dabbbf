/* meshfit retune: features from a new sample, for a fleet that is running. */
#include "client/change/rebuild.h"
#include "client/common/console.h"
#include "client/init/plan.h"
#include "proto/base/memory.h"
#include "proto/features/feature_json.h"
#include "proto/features/spec_json.h"
#include "proto/fit/learning_json.h"
#include "proto/fit/loss.h"

#include <math.h>

static bool read_choices(const Arguments *arguments, const Fleet *fleet, Plan *plan, Error *error) {
    static const char *const HOLD_OUT_NAMES[] = {"blocks", "rows", NULL};
    InitOptions *options = &plan->options;
    unsigned kind =
        method_traits(&fleet->recipe->learning)->fits_pooled ? FEATURES_AUTO : FEATURES_FOURIER;
    unsigned hold_out = HOLD_BLOCKS;
    bool ok = source_dialect(arguments, &options->dialect, error) &&
              cli_choice(arguments, "features", FEATURE_KIND_NAMES, &kind, error) &&
              cli_choice(arguments, "tune", HOLD_OUT_NAMES, &hold_out, error);
    size_t dimension = spec_dimension(&fleet->recipe->model);
    size_t count = tune_default_count((FeatureKind)kind, dimension);
    options->hold_out = (HoldOut)hold_out;
    options->tune_lambda = fleet->recipe->learning.penalty.kind == PENALTY_RIDGE;
    options->hac = HAC_GIVEN;
    options->personal = fleet->recipe->learning.personal ? PERSONAL_ON : PERSONAL_OFF;
    ok = ok && cli_size(arguments, "count", 1, FEATURE_MAX_COUNT, &count, error);
    feature_spec_free(&plan->spec.features);
    plan->spec.features = feature_spec_default((FeatureKind)kind, dimension, count,
                                               fleet->recipe->model.features.seed);
    return ok;
}

static void keep_ranges(const ColumnSpec *old, ColumnSpec *columns, size_t count) {
    for (size_t i = 0; i < count; i++) {
        columns[i].min = old[i].min;
        columns[i].max = old[i].max;
    }
}

/* The fleet with the plan's scales, features and penalty. Which rows are valid stays as it was. */
static Fleet *retuned_fleet(const Fleet *fleet, Plan *plan, Error *error) {
    ModelSpec *spec = &plan->spec;
    keep_ranges(fleet->recipe->model.inputs, spec->inputs, spec->input_count);
    keep_ranges(fleet->recipe->model.targets, spec->targets, spec->target_count);
    cJSON *document = cJSON_Duplicate(fleet->document, true);
    json_set(document, "model", spec_to_json(spec));
    if (!json_get(document, "learning")) {
        cJSON_AddObjectToObject(document, "learning");
    }
    cJSON *learning = json_get(document, "learning");
    if (plan->options.tune_lambda) {
        cJSON *tuned = learning_to_json(&plan->learning);
        json_set(learning, "penalty", cJSON_DetachItemFromObject(tuned, "penalty"));
        cJSON_Delete(tuned);
    }
    if (plan->metric) {
        json_set(learning, "metric", metric_to_json(plan->metric, spec));
    }
    Fleet *retuned = fleet_from_json(document, fleet->path, error);
    cJSON_Delete(document);
    return retuned;
}

static Fleet *retune(const Arguments *arguments, const Fleet *fleet, Error *error) {
    Plan plan = {.options.listener = CONSOLE_LISTENER,
                 .spec = spec_copy(&fleet->recipe->model),
                 .learning = fleet->recipe->learning,
                 .agent_count = fleet->agent_count,
                 .graph = GRAPH_EXPANDER,
                 .warnings = cJSON_CreateArray()};
    Fleet *retuned = NULL;
    if (read_choices(arguments, fleet, &plan, error) &&
        input_files_open(cli_operands(arguments), cli_operand_count(arguments), &plan.files,
                         error) &&
        plan_tune_on_files(&plan, error)) {
        Buffer model = {0};
        plan_describe_model(&plan, &model);
        console_note(
            "New model: %s.\nHeld-out %s while tuning: %.4g (a linear fit %.4g, the mean %.4g).",
            model.data, loss_of(&plan.spec)->score_title, plan.scores.model, plan.scores.linear,
            plan.scores.mean_only);
        buffer_free(&model);
        retuned = retuned_fleet(fleet, &plan, error);
    }
    plan_free(&plan);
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
