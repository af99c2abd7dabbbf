/* init and fit, with a table in place of their files. */
#include "client/init/placement.h"
#include "client/lib/call.h"
#include "client/lib/table.h"
#include "client/model/pooled.h"
#include "proto/base/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The table as the file at the call's `path`. */
typedef struct {
    int descriptor;
    Buffer names;
    Dialect dialect;
} TableFile;

static bool open_table(Call *call, const MeshfitTable *table, TableFile *file) {
    *file = (TableFile){.descriptor = -1};
    if (!table_check(table, &call->error)) {
        return false;
    }
    file->dialect = table_dialect(table, &file->names);
    file->descriptor = table_to_file(table, &call->error);
    snprintf(call->path, sizeof call->path, "/proc/self/fd/%d", file->descriptor);
    return file->descriptor >= 0;
}

static void close_table(TableFile *file) {
    if (file->descriptor >= 0) {
        close(file->descriptor);
    }
    buffer_free(&file->names);
}

static bool check_width(size_t width, const ModelSpec *spec, Error *error) {
    size_t outputs = size_max(spec->target_count, spec_class_count(spec));
    return (width <= MESHFIT_MAX_WIDTH && width * width <= MESHFIT_MAX_SUMS / outputs) ||
           error_set(error, ERROR_TOO_LARGE,
                     "%zu inputs, levels and features are too many to fit inside another program; "
                     "the most is %d, and fewer for over %d targets or classes",
                     width, MESHFIT_MAX_WIDTH,
                     MESHFIT_MAX_SUMS / MESHFIT_MAX_WIDTH / MESHFIT_MAX_WIDTH);
}

static cJSON *tune_as_init(const Arguments *arguments, Error *error) {
    Placement placement = {0};
    Plan plan = {0};
    cJSON *document = NULL;
    if (placement_read(arguments, &placement, error) &&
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

/* The words that name the file and its dialect, then the caller's. For free(). */
static const char **command_line(const char *path, const char *names, const char *const *flags) {
    const char *first[] = {path,        "--format=csv", "--separator=comma", "--decimal=point",
                           "--columns", names};
    size_t count = 0;
    while (flags[count]) {
        count++;
    }
    const char **words = mem_alloc(COUNT_OF(first) + count + 1, sizeof *words);
    for (size_t i = 0; i < COUNT_OF(first) + count; i++) {
        words[i] = i < COUNT_OF(first) ? first[i] : flags[i - COUNT_OF(first)];
    }
    return words;
}

static cJSON *tune_table(Call *call, const MeshfitTable *rows, const char *const *flags) {
    static const Command INIT = {
        .min_operands = 1,
        .max_operands = 1,
        .options = {PLACEMENT_OPTIONS, COLUMN_OPTIONS, LEARNING_OPTIONS, SOURCE_OPTIONS}};
    TableFile file;
    cJSON *document = NULL;
    if (open_table(call, rows, &file)) {
        const char **words = command_line(call->path, file.names.data, flags);
        Arguments *arguments = cli_parse(&INIT, (char *const *)words, &call->error);
        if (arguments && cli_has(arguments, "help")) {
            error_format(&call->error, ERROR_USAGE, "--help: see `meshfit init --help`");
        } else if (arguments) {
            document = tune_as_init(arguments, &call->error);
        }
        cli_free(arguments);
        free(words);
    }
    close_table(&file);
    return document;
}

char *meshfit_tune(const MeshfitTable *rows, const char *const *flags, MeshfitReport *report) {
    Call call;
    call_begin(&call);
    cJSON *document = call_requires(&call, flags, "flags") ? tune_table(&call, rows, flags) : NULL;
    return call_end(&call, call_json_text(document), report);
}

static Model *fit_table(Call *call, const Fleet *fleet, const FeatureMap *map,
                        const MeshfitTable *rows) {
    TableFile file;
    RowCounts counts = {0};
    cJSON *warnings = cJSON_CreateArray();
    const char *path = call->path;
    Model *model = open_table(call, rows, &file) ? pooled_model(fleet, map, &path, 1, &file.dialect,
                                                                &counts, warnings, &call->error)
                                                 : NULL;
    cJSON_Delete(warnings);
    row_counts_free(&counts);
    close_table(&file);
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
