/* A plan, in words and as JSON. */
#include "proto/shape/plan.h"

#include "proto/features/feature_json.h"
#include "proto/features/kinds/auto.h"
#include "proto/fit/learning_json.h"

#include <inttypes.h>
#include <math.h>

const char *const ROLE_NAMES[] = {"left out", "target", "input"};

static bool is_filled(const Plan *plan, const Profile *column) {
    for (size_t i = 0; i < plan->spec.input_count; i++) {
        const ColumnSpec *input = &plan->spec.inputs[i];
        if (!isnan(input->fill) && cell_same_name(slice_of(input->name), slice_of(column->name))) {
            return true;
        }
    }
    return false;
}

uint64_t plan_rows_lost(const Plan *plan, const Profile *column, Role role) {
    if (plan_joins(plan) || plan->spec.time.resample || is_filled(plan, column) ||
        plan->verdicts[column - plan->profiles.columns].is_setting) {
        return 0;
    }
    if (role == ROLE_TARGET) {
        return plan->profiles.rows - (profile_is_text(column) ? column->texts : column->numbers);
    }
    return plan->profiles.target_rows - (profile_is_text(column) ? column->texts_beside_targets
                                                                 : column->numbers_beside_targets);
}

bool plan_takes_time_from(const Plan *plan, const Profile *column) {
    bool found = false;
    for (size_t i = 0; i < plan->spec.time.column_count; i++) {
        found |= profiles_find(&plan->profiles, plan->spec.time.columns[i]) == column;
    }
    return found;
}

cJSON *plan_columns_to_json(const Plan *plan) {
    cJSON *columns = cJSON_CreateArray();
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        Verdict verdict = plan->verdicts[i];
        cJSON *entry = json_append_object(columns);
        cJSON_AddStringToObject(entry, "name", column->name);
        cJSON_AddStringToObject(entry, "use", ROLE_NAMES[verdict.role]);
        if (plan_takes_time_from(plan, column)) {
            cJSON_AddTrueToObject(entry, "is_time");
        }
        if (verdict.role == ROLE_LEFT_OUT) {
            cJSON_AddStringToObject(entry, "reason", verdict.reason);
        } else {
            json_add_count(entry, "rows_lost", plan_rows_lost(plan, column, verdict.role));
        }
    }
    return columns;
}

static void describe_learned(const FeatureSpec *features, Buffer *out) {
    const Forest *forest = &((const AutoFeatures *)features->learned)->forest;
    if (features->count) {
        buffer_printf(out, "%zu fourier features with a width for each input%s", features->count,
                      forest->tree_count ? " and " : "");
    }
    if (forest->tree_count) {
        buffer_printf(out, "%zu leaves of %zu tree%s", forest->leaf_count, forest->tree_count,
                      forest->tree_count == 1 ? "" : "s");
    }
}

void plan_describe_model(const Plan *plan, Buffer *out) {
    const FeatureSpec *features = &plan->spec.features;
    const Learning *learning = &plan->learning;
    if (features->kind == FEATURES_LINEAR) {
        buffer_append_text(out, "linear features");
    } else if (features->kind == FEATURES_AUTO) {
        describe_learned(features, out);
    } else {
        buffer_printf(out, "%zu %s features of width %g", features->count,
                      FEATURE_KIND_NAMES[features->kind], features->lengthscale);
    }
    buffer_printf(out, ", method %s", METHOD_NAMES[learning->method]);
    if (!method_traits(learning)->fits_pooled) {
        buffer_printf(out, " (%s)", SCHEDULE_NAMES[learning->schedule]);
    } else if (learning->penalty.kind != PENALTY_NONE) {
        buffer_printf(out, ", %s penalty", PENALTY_NAMES[learning->penalty.kind]);
    }
    if (learning->penalty.rule == LAMBDA_FIXED) {
        buffer_printf(out, " %g", learning->penalty.lambda);
    }
    if (learning->personal) {
        buffer_append_text(out, ", personal models");
    }
    if (learning->hac_lags) {
        buffer_printf(out, ", standard errors robust over %zu lags", learning->hac_lags);
    }
}
