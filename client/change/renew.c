#include "client/change/renew.h"

#include "client/common/console.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <string.h>

enum { POLL_MS = 25, RETRY_S = 30 };

Remote *remote_open_any_agent(const Fleet *fleet, cJSON **status, Error *error) {
    for (size_t i = 0; i < fleet->agent_count; i++) {
        Remote *remote = remote_open(fleet, &fleet->members[i].http, error);
        *status = remote ? remote_get(remote, "/v1/status", error) : NULL;
        if (*status) {
            return remote;
        }
        remote_close(remote);
        if (error->kind != ERROR_UNAVAILABLE) {
            return NULL;
        }
    }
    error_format_prefix(error, "no agent answers");
    return NULL;
}

/* While it goes on, the error is ERROR_UNAVAILABLE and says where it stands. */
static bool has_ended(const cJSON *status, uint64_t ended_before, Error *error) {
    const cJSON *renewal = json_get(status, "renewal");
    const cJSON *rebuild = json_get(status, "rebuild");
    if (strcmp(json_get_text(renewal, "state"), "held_up") == 0) {
        return error_set(error, ERROR_CONFLICT,
                         "nothing was changed: the agents that %s reaches have under half of the "
                         "fleet's rows",
                         json_get_text(status, "id"));
    }
    if (json_get_count(renewal, "ended") == ended_before) {
        const char *state = json_get_text(renewal, "state");
        return strcmp(state, "running") == 0 || strcmp(state, "due") == 0 || cJSON_IsObject(rebuild)
                   ? error_set(error, ERROR_UNAVAILABLE, "the agents are tuning on their rows")
                   : error_set(error, ERROR_CONFLICT,
                               "the model changed meanwhile; run this command again");
    }
    if (*json_get_text(rebuild, "error")) {
        return error_set(error, ERROR_CONFLICT, "%s", json_get_text(rebuild, "error"));
    }
    return !cJSON_IsObject(rebuild) || error_set(error, ERROR_UNAVAILABLE, "the new version is %s",
                                                 json_get_text(rebuild, "state"));
}

static cJSON *await_end(Remote *remote, uint64_t ended_before, double timeout_s, Error *error) {
    for (double deadline_s = clock_seconds() + timeout_s;; clock_sleep_ms(POLL_MS)) {
        cJSON *status =
            remote_call_json(remote, &(Request){.path = "/v1/status", .retry_s = RETRY_S}, error);
        bool is_over = status && has_ended(status, ended_before, error);
        cJSON *last =
            is_over ? cJSON_Duplicate(json_get(json_get(status, "renewal"), "last"), true) : NULL;
        bool goes_on = status && !is_over && error->kind == ERROR_UNAVAILABLE;
        cJSON_Delete(status);
        if (!goes_on) {
            return last;
        }
        if (clock_seconds() > deadline_s) {
            error_format_prefix(error, "the renewal goes on past the timeout");
            return NULL;
        }
        console_progress("%s", error->message);
    }
}

bool renew_now(const Fleet *fleet, const cJSON *wishes, double timeout_s, cJSON **report,
               Error *error) {
    cJSON *status = NULL;
    Remote *remote = remote_open_any_agent(fleet, &status, error);
    cJSON *body = wishes ? cJSON_Duplicate(wishes, true) : cJSON_CreateObject();
    cJSON *begun = remote ? remote_send(remote, "POST", "/v1/renew", body, error) : NULL;
    *report = begun ? await_end(remote, json_get_count(begun, "ended"), timeout_s, error) : NULL;
    cJSON_Delete(begun);
    cJSON_Delete(body);
    cJSON_Delete(status);
    remote_close(remote);
    return *report != NULL;
}

Fleet *fleet_with_recipe(const Fleet *fleet, const cJSON *recipe, Error *error) {
    static const char *const PARTS[] = {"model", "learning"};
    const char *name = fleet->recipe->name;
    cJSON *document = cJSON_Duplicate(fleet->document, true);
    cJSON *named = json_get(json_get(document, "models"), name);
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        json_set(named ? named : document, PARTS[i],
                 cJSON_Duplicate(json_get(recipe, PARTS[i]), true));
    }
    Fleet *changed = fleet_from_json(document, fleet->path, error);
    cJSON_Delete(document);
    if (changed) {
        fleet_select(changed, name, error);
    }
    return changed;
}

Fleet *fleet_as_it_runs(const Fleet *fleet, Error *error) {
    cJSON *status = NULL;
    Remote *remote = remote_open_any_agent(fleet, &status, error);
    cJSON *recipe = remote ? remote_get(remote, "/v1/recipe", error) : NULL;
    Fleet *running = recipe ? fleet_with_recipe(fleet, recipe, error) : NULL;
    cJSON_Delete(recipe);
    cJSON_Delete(status);
    remote_close(remote);
    return running;
}
