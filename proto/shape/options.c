#include "proto/shape/options.h"

#include "proto/base/memory.h"
#include "proto/fit/settings_check.h"

#include <stdlib.h>
#include <string.h>

bool init_options_check(const InitOptions *options, bool has_classes, Error *error) {
    if (has_classes && (options->targets.count > 1 || options->horizon_count > 1)) {
        return error_set(
            error, ERROR_USAGE,
            "a model of classes has one target and one --ahead; see `meshfit model add`");
    }
    if (has_classes && options->transform != TRANSFORM_NONE) {
        return error_set(error, ERROR_USAGE, "--transform: classes have no logarithm");
    }
    Learning learning = options->learning; /* with a stand-in for what tuning will choose */
    if (options->tune_lambda) {
        learning.penalty = (Penalty){PENALTY_RIDGE, LAMBDA_FIXED, .lambda = 1};
    }
    learning.hac_lags += options->hac == HAC_AUTO;
    learning.personal = options->personal == PERSONAL_ON;
    Objection objection = settings_check(&learning, has_classes);
    if (objection.key) {
        char *flag = mem_strdup(objection.key);
        for (char *joint; (joint = strchr(flag, '_'));) {
            *joint = '-';
        }
        error_format(error, ERROR_USAGE, "--%s: %s", flag, objection.sentence);
        free(flag);
    }
    return !objection.key;
}

void init_options_free(InitOptions *options) {
    NameList *lists[] = {&options->targets,      &options->inputs, &options->ignored,
                         &options->categorical,  &options->fills,  &options->missing,
                         &options->time_columns, &options->lagged, &options->later};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        name_list_free(lists[i]);
    }
    free(options->series.column);
}
