/* meshfit retune: features from a new sample, for a fleet that is running. */
#include "client/change/rebuild.h"
#include "client/change/renew.h"
#include "client/common/console.h"
#include "client/init/plan.h"
#include "proto/base/memory.h"
#include "proto/features/feature_json.h"
#include "proto/fit/loss.h"
#include "proto/shape/shaping.h"
#include "proto/shape/wishes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The flags, as keys of learning.shape. */
static cJSON *read_wishes(const Arguments *arguments, Error *error) {
    static const char *const HOLD_OUT_NAMES[] = {"blocks", "rows", NULL};
    unsigned kind = FEATURES_AUTO;
    unsigned hold_out = HOLD_BLOCKS;
    size_t count = 0;
    if (!cli_choice(arguments, "features", FEATURE_KIND_NAMES, &kind, error) ||
        !cli_choice(arguments, "tune", HOLD_OUT_NAMES, &hold_out, error) ||
        !cli_size(arguments, "count", 1, FEATURE_MAX_COUNT, &count, error)) {
        return NULL;
    }
    cJSON *wishes = cJSON_CreateObject();
    if (cli_has(arguments, "features")) {
        cJSON_AddStringToObject(wishes, "features", FEATURE_KIND_NAMES[kind]);
    }
    if (cli_has(arguments, "tune")) {
        cJSON_AddStringToObject(wishes, "tune", HOLD_OUT_NAMES[hold_out]);
    }
    if (count) {
        json_add_count(wishes, "count", count);
    }
    return wishes;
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

static Fleet *tune_on_files(const Arguments *arguments, const Fleet *fleet, const cJSON *wishes,
                            Error *error) {
    Dialect dialect;
    Inputs files = {0};
    Fleet *retuned = NULL;
    Recipe *wished = wishes_apply(fleet->recipe, wishes, error);
    if (wished && source_dialect(arguments, &dialect, error) &&
        input_files_open(cli_operands(arguments), cli_operand_count(arguments), &files, error)) {
        Shaping *shaping = shaping_new(wished, fleet->agent_count);
        Party *party = party_new_pooled(&files, &dialect, CONSOLE_LISTENER);
        if (shaping_run_pooled(shaping, party, error)) {
            retuned = fleet_with_recipe(fleet, shaping_recipe(shaping), error);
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

static bool retune_from_files(const Arguments *arguments, const Fleet *fleet, const cJSON *wishes,
                              double timeout_s, Error *error) {
    Fleet *retuned = tune_on_files(arguments, fleet, wishes, error);
    bool ok = retuned && rebuild_run(arguments, retuned, &(RebuildScope){.saves_fleet = true},
                                     timeout_s, error);
    fleet_free(retuned);
    return ok;
}

static bool confirm_loss(const Arguments *arguments, const Fleet *fleet, Error *error) {
    cJSON *status = NULL;
    remote_close(remote_open_any_agent(fleet, &status, error));
    bool ok = status && (!cJSON_IsTrue(json_get(json_get(status, "renewal"), "has_retired")) ||
                         console_confirm(arguments,
                                         "The rows of retired agents would leave the model. Renew "
                                         "without them?",
                                         error));
    cJSON_Delete(status);
    return ok;
}

static bool renew(const Arguments *arguments, const Fleet *fleet, const cJSON *wishes,
                  double timeout_s, Error *error) {
    if (cli_has(arguments, "dry-run")) {
        return error_set(error, ERROR_USAGE, "--dry-run needs a FILE; a renewal has its own trial");
    }
    cJSON *report = NULL;
    if (!confirm_loss(arguments, fleet, error) ||
        !renew_now(fleet, wishes, timeout_s, &report, error)) {
        return false;
    }
    if (cli_has(arguments, "json")) {
        console_json(report);
    } else {
        bool is_new = strcmp(json_get_text(report, "outcome"), "renewed") == 0;
        console_line("%s version %" PRIu64 ": %s. Rows: %" PRIu64 ", at %" PRIu64 " agents.",
                     is_new ? "Renewed to" : "Kept", json_get_count(report, "version"),
                     json_get_text(report, "reason"), json_get_count(report, "rows"),
                     json_get_count(report, "agents"));
    }
    cJSON_Delete(report);
    return true;
}

static bool run(const Arguments *arguments, Error *error) {
    double timeout_s = INFINITY;
    bool has_files = cli_operand_count(arguments) > 0;
    cJSON *wishes = cli_number(arguments, "timeout", 0, INFINITY, &timeout_s, error)
                        ? read_wishes(arguments, error)
                        : NULL;
    Fleet *fleet = wishes ? (has_files ? cli_fleet_for_edit : cli_fleet)(arguments, error) : NULL;
    bool ok = fleet &&
              (has_files ? retune_from_files : renew)(arguments, fleet, wishes, timeout_s, error);
    fleet_free(fleet);
    cJSON_Delete(wishes);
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
    .summary = "Give a running fleet better features, from its kept rows or from a sample",
    .synopsis = "-c FLEET [FILE...] [--yes]",
    .details =
        "With no FILE, the agents renew the model now from the rows that they keep. The new "
        "version takes over if it wins its trial. The fleet file stays as it is.\n\n"
        "With files, it learns scales, levels, features and the ridge penalty from them, as init "
        "does, writes those into the fleet file, and has every agent relearn its kept rows. The "
        "files' rows are not fed to the fleet. If that is cut short, `meshfit rebuild` takes it "
        "up again.",
    .example = "meshfit retune -c fleet.json\n"
               "meshfit retune -c fleet.json north-2026.csv south-2026.csv",
    .max_operands = SIZE_MAX,
    .options = {FLEET_OPTIONS, NAME_OPTIONS, OPTIONS, CONFIRM_OPTIONS, SOURCE_OPTIONS},
    .run = run,
};
