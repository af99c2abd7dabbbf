#include "client/model/choice.h"

#include "client/common/console.h"
#include "client/common/http.h"
#include "proto/shape/shaping.h"

const Option MODEL_OPTIONS[] = {
    {"model", 'm', "MODEL", "A model file, in place of an agent"},
    NAME_OPTION,
    {"personal", 0, "on|off", "off takes the fleet's model, without the agent's own correction"},
    {0},
};

static Model *fetch_model(const Arguments *arguments, Error *error) {
    Remote *agent = remote_open_agent(arguments, error);
    if (!agent) {
        return NULL;
    }
    cJSON *json = remote_get(agent, "/v1/model", error);
    remote_close(agent);
    Model *model = json ? model_from_json(json, error) : NULL;
    if (json && cJSON_GetArraySize(json_get(json_get(json, "model"), "inputs")) == 0) {
        error_format(error, ERROR_UNAVAILABLE,
                     "the agent has no model yet: the fleet makes its first once one agent has %d "
                     "rows with a target",
                     SHAPING_FIRST_ROWS);
    } else if (json && !model) {
        error_format_prefix(error, "the agent's model");
    }
    cJSON_Delete(json);
    return model;
}

Model *model_choose(const Arguments *arguments, Error *error) {
    const char *path = cli_text(arguments, "model");
    bool names_agent = cli_has(arguments, "url") || cli_has(arguments, "agent");
    if (path ? names_agent || cli_has(arguments, "name")
             : !names_agent && !cli_has(arguments, "config")) {
        error_format(error, ERROR_USAGE,
                     "name one model: --model MODEL, -c FLEET --agent ID, or --url URL");
        return NULL;
    }
    static const char *const SWITCH[] = {"off", "on", NULL};
    unsigned is_personal = true;
    if (!cli_choice(arguments, "personal", SWITCH, &is_personal, error)) {
        return NULL;
    }
    Model *model = path ? model_load(path, error) : fetch_model(arguments, error);
    if (model && estimate_warning(model->estimate)) {
        console_note("warning: %s", estimate_warning(model->estimate));
    }
    return model && !is_personal ? model_without_personal(model) : model;
}

bool model_level(const Arguments *arguments, const Model *model, double *level, Error *error) {
    *level = 0;
    if (!cli_has(arguments, "level")) {
        return true;
    }
    if (!cli_number(arguments, "level", 0, 1, level, error) || *level == 0 || *level == 1) {
        return error_set(error, ERROR_USAGE, "--level must lie between 0 and 1, such as 0.95");
    }
    return model_check_level(model, *level, error);
}
