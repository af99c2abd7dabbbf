#include "proto/shape/columns/ballot.h"

#include "proto/base/memory.h"
#include "proto/features/spec_json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* To two digits of the spread. */
static double blurred(const Profile *column, double value) {
    double spread = sketch_quantile(&column->sketch, 0.75) - sketch_quantile(&column->sketch, 0.25);
    return spread > 0 && isfinite(spread) ? tune_round_beside(value, spread, 2) : value;
}

/* A class is a name for rows and no reading, and a row of an unknown one could not be learned. */
static cJSON *common_levels(const Plan *plan, const Profile *column) {
    cJSON *levels = cJSON_CreateArray();
    for (size_t i = 0; i < column->levels.count; i++) {
        if (!plan->options.is_shared || column->is_target ||
            column->level_counts[i] >= SAMPLE_LEAST_SHARED) {
            cJSON_AddItemToArray(levels, cJSON_CreateString(column->levels.items[i]));
        }
    }
    return levels;
}

static void add_column(const Plan *plan, size_t index, cJSON *columns) {
    const Profile *column = &plan->profiles.columns[index];
    Verdict verdict = plan->verdicts ? plan->verdicts[index] : (Verdict){0};
    bool is_open = verdict.role != ROLE_LEFT_OUT || verdict.is_undecided || column->wants_levels;
    cJSON *entry = json_append_object(columns);
    cJSON_AddStringToObject(entry, "name", column->name);
    cJSON_AddStringToObject(entry, "use", ROLE_NAMES[verdict.role]);
    if (verdict.role == ROLE_LEFT_OUT && verdict.reason) {
        cJSON_AddStringToObject(entry, "reason",
                                plan_takes_time_from(plan, column) ? "the time of each row"
                                                                   : verdict.reason);
    }
    if (verdict.is_undecided) {
        cJSON_AddTrueToObject(entry, "is_undecided");
    }
    if (is_open && profile_is_text(column)) {
        json_set(entry, "levels", common_levels(plan, column));
    } else if (is_open && column->numbers >= SAMPLE_LEAST_SHARED) {
        cJSON_AddNumberToObject(entry, "typical",
                                blurred(column, sketch_quantile(&column->sketch, 0.5)));
    }
}

static bool has_given_fill(const Plan *plan, const Profile *column) {
    bool is_given = false;
    for (size_t i = 0; i < plan->options.fills.count; i++) {
        const char *pair = plan->options.fills.items[i];
        const char *equals = strrchr(pair, '=');
        is_given |= equals &&
                    cell_same_name((Slice){pair, (size_t)(equals - pair)}, slice_of(column->name));
    }
    return is_given;
}

static double order_above(double value) {
    return value > 0 ? pow(10, ceil(log10(value))) : 0;
}

/* Bounds that shut out codes stay. Other glitches are the guard's business. */
static void blur_column(const Plan *plan, const Profile *profile, ColumnSpec *column) {
    if (!plan->verdicts[profile - plan->profiles.columns].has_codes) {
        column->min = -INFINITY;
        column->max = INFINITY;
        column->skips_outside = false;
    }
    column->floor = isfinite(column->floor) ? -order_above(-column->floor) : column->floor;
    column->shift = order_above(column->shift);
    if (isnan(column->fill) || has_given_fill(plan, profile)) {
        return;
    }
    if (!column->level_count) {
        column->fill =
            profile->numbers >= SAMPLE_LEAST_SHARED ? blurred(profile, column->fill) : NAN;
    }
}

/* Its lists of levels are empty, since levels go with the columns. */
static cJSON *draft_to_json(const Plan *plan) {
    ModelSpec spec = spec_copy(&plan->spec);
    for (size_t i = 0; plan->options.is_shared && i < spec.input_count + spec.target_count; i++) {
        ColumnSpec *column =
            i < spec.input_count ? &spec.inputs[i] : &spec.targets[i - spec.input_count];
        const char *source = column_spec_source(column);
        const Profile *profile = source ? profiles_find(&plan->profiles, source) : NULL;
        if (profile) {
            blur_column(plan, profile, column);
        }
    }
    cJSON *json = spec_to_json(&spec);
    cJSON_DeleteItemFromObjectCaseSensitive(json, "features");
    for (cJSON *input = json_get(json, "inputs")->child; input; input = input->next) {
        if (json_get(input, "levels")) {
            const Profile *profile = profiles_find(&plan->profiles, ballot_source(input));
            json_set(input, "levels", cJSON_CreateArray());
            cJSON *levels = common_levels(plan, profile);
            if (!has_given_fill(plan, profile) &&
                !ballot_lists(levels, json_get_text(input, "fill"))) {
                cJSON_DeleteItemFromObjectCaseSensitive(input, "fill");
            }
            cJSON_Delete(levels);
        }
    }
    spec_free(&spec);
    return json;
}

cJSON *ballot_new(const Plan *plan, bool has_draft) {
    cJSON *ballot = cJSON_CreateObject();
    cJSON *columns = cJSON_AddArrayToObject(ballot, "columns");
    for (size_t i = 0; i < plan->profiles.count; i++) {
        add_column(plan, i, columns);
    }
    if (has_draft) {
        json_set(ballot, "model", draft_to_json(plan));
    }
    return ballot;
}

const char *ballot_source(const cJSON *column) {
    return json_get_text(column, json_get(column, "column") ? "column" : "name");
}

bool ballot_lists(const cJSON *names, const char *name) {
    for (const cJSON *item = names ? names->child : NULL; item; item = item->next) {
        if (cJSON_IsString(item) && cell_same_name(slice_of(item->valuestring), slice_of(name))) {
            return true;
        }
    }
    return false;
}

static void check_entries(JsonNode array, size_t most) {
    json_array(json_require(array), most);
    for (const cJSON *entry = json_ok(array) ? array.json->child : NULL; entry;
         entry = entry->next) {
        JsonNode node = array;
        node.json = entry;
        json_text(json_require(json_member(node, "name")), "");
        json_array(json_member(node, "levels"), SPEC_MAX_LEVELS);
        json_array(json_member(node, "classes"), SPEC_MAX_CLASSES);
    }
}

bool ballot_check(const cJSON *ballot, Error *error) {
    JsonNode root = json_root(ballot, "", error);
    json_object(json_require(root), "columns model");
    check_entries(json_member(root, "columns"), ROWS_MAX_COLUMNS);
    JsonNode model = json_member(root, "model");
    if (model.json) {
        check_entries(json_member(model, "inputs"), SPEC_MAX_INPUTS);
        check_entries(json_member(model, "targets"), SPEC_MAX_TARGETS);
    }
    return json_ok(root);
}
