/* init and fit, with a table in place of their files. */
#include "client/init/placement.h"
#include "client/lib/call.h"
#include "client/lib/table.h"
#include "proto/base/memory.h"
#include "proto/shape/pooled.h"

#include <math.h>

static bool check_width(size_t width, const ModelSpec *spec, Error *error) {
    size_t outputs = size_max(spec->target_count, spec_class_count(spec));
    return (width <= MESHFIT_MAX_WIDTH && width * width <= MESHFIT_MAX_SUMS / outputs) ||
           error_set(error, ERROR_TOO_LARGE,
                     "%zu inputs, levels and features are too many to fit inside another program; "
                     "the most is %d, and fewer for over %d targets or classes",
                     width, MESHFIT_MAX_WIDTH,
                     MESHFIT_MAX_SUMS / MESHFIT_MAX_WIDTH / MESHFIT_MAX_WIDTH);
}

static cJSON *tune_table(const MeshfitTable *rows, const Arguments *arguments, Error *error) {
    Placement placement = {0};
    Plan plan = {.files = table_inputs(rows, error)};
    cJSON *document = NULL;
    if (plan.files.count > 0 && placement_read(arguments, &placement, error) &&
        plan_start(&plan, arguments, placement.hosts.count, error) &&
        check_width(spec_dimension(&plan.spec) + plan.spec.features.count, &plan.spec, error)) {
        plan_advise(&plan);
        document = placement_tune(&placement, &plan, "fleet.json", error);
    }
    if (document) {
        plan_judge(&plan, plan.scores, NAN);
    }
    plan_free(&plan);
    name_list_free(&placement.hosts);
    return document;
}

char *meshfit_tune(const MeshfitTable *rows, const char *const *flags, MeshfitReport *report) {
    static const Command INIT = {
        .options = {PLACEMENT_OPTIONS, COLUMN_OPTIONS, LEARNING_OPTIONS, SOURCE_OPTIONS}};
    Call call;
    call_begin(&call);
    Arguments *arguments = call_requires(&call, flags, "flags")
                               ? cli_parse(&INIT, (char *const *)flags, &call.error)
                               : NULL;
    cJSON *document = NULL;
    if (arguments && cli_has(arguments, "help")) {
        error_format(&call.error, ERROR_USAGE, "--help: see `meshfit init --help`");
    } else if (arguments) {
        document = tune_table(rows, arguments, &call.error);
    }
    cli_free(arguments);
    return call_end(&call, call_json_text(document), report);
}

static Model *fit_table(Call *call, const Fleet *fleet, const FeatureMap *map,
                        const MeshfitTable *rows) {
    Inputs inputs = table_inputs(rows, &call->error);
    RowCounts counts = {0};
    cJSON *warnings = cJSON_CreateArray();
    Model *model = inputs.count ? pooled_model(fleet, map, &inputs, &(Dialect){0},
                                               &CONSOLE_LISTENER, &counts, warnings, &call->error)
                                : NULL;
    cJSON_Delete(warnings);
    row_counts_free(&counts);
    inputs_free(&inputs);
    return model;
}

MeshfitModel *meshfit_fit(const char *fleet_json, const MeshfitTable *rows, MeshfitReport *report) {
    Call call;
    call_begin(&call);
    cJSON *document = call_parse_json(&call, fleet_json, "fleet", FLEET_MAX_BYTES);
    Fleet *fleet = document ? fleet_from_json(document, "fleet.json", &call.error) : NULL;
    FeatureMap *map = fleet ? features_new(&fleet->recipe->model, &call.error) : NULL;
    Model *model = map && check_width(features_width(map), &fleet->recipe->model, &call.error)
                       ? fit_table(&call, fleet, map, rows)
                       : NULL;
    features_release(map);
    fleet_free(fleet);
    cJSON_Delete(document);
    return call_end(&call, call_model(model), report);
}
