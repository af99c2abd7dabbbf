#include "client/change/models.h"

#include "client/change/rebuild.h"
#include "client/change/renew.h"
#include "client/common/console.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static void note(NameList *list, const char *verb, const char *name, cJSON *lines) {
    char *line = mem_printf("%s the model %s", verb, name);
    cJSON_AddItemToArray(lines, cJSON_CreateString(line));
    free(line);
    name_list_add(list, name);
}

bool model_changes_find(const Fleet *fleet, ModelChanges *changes, cJSON *lines, Error *error) {
    const char *token_file = fleet->security.token_file;
    if (token_file && access(token_file, F_OK) != 0) {
        console_note("Models are left as they are: changing them takes the owner's token.");
        return true;
    }
    cJSON *status = NULL;
    Remote *remote = remote_open_any_agent(fleet, &status, error);
    if (!remote) {
        return fleet->recipe_count == 1;
    }
    NameList running = {0};
    const cJSON *name = NULL;
    cJSON_ArrayForEach(name, json_get(status, "models")) {
        if (cJSON_IsString(name)) {
            name_list_add(&running, name->valuestring);
        }
    }
    for (size_t i = 0; i < fleet->recipe_count; i++) {
        if (!name_list_has(&running, fleet->recipes[i]->name)) {
            note(&changes->added, "add", fleet->recipes[i]->name, lines);
        }
    }
    for (size_t i = 0; i < running.count; i++) {
        if (!fleet_find_recipe(fleet, running.items[i])) {
            note(&changes->removed, "remove", running.items[i], lines);
        }
    }
    name_list_free(&running);
    cJSON_Delete(status);
    remote_close(remote);
    return true;
}

/* What a rebuild of that model would lose there. An agent that does not answer has no say. */
static uint64_t count_unkept(const Fleet *fleet, const Member *member, const char *name) {
    Error ignored;
    Remote *remote = remote_open(fleet, &member->http, &ignored);
    if (!remote) {
        return 0;
    }
    remote_set_model(remote, name);
    cJSON *request = cJSON_CreateObject();
    cJSON_AddTrueToObject(request, "dry_run");
    cJSON *answer =
        cJSON_AddItemToObject(request, "fleet", remote_get(remote, "/v1/recipe", &ignored))
            ? remote_send(remote, "POST", "/v1/rebuild", request, &ignored)
            : NULL;
    uint64_t lost = json_get_count(answer, "lost_rows");
    cJSON_Delete(answer);
    cJSON_Delete(request);
    remote_close(remote);
    return lost;
}

void model_changes_note_losses(const Fleet *fleet, const ModelChanges *changes) {
    for (size_t i = 0; i < changes->removed.count; i++) {
        uint64_t lost = 0;
        for (size_t k = 0; k < fleet->agent_count; k++) {
            lost += count_unkept(fleet, &fleet->members[k], changes->removed.items[i]);
        }
        if (lost) {
            console_note("The model %s has learned %" PRIu64 " rows that are no longer kept, so "
                         "adding it again would not bring it back.",
                         changes->removed.items[i], lost);
        }
    }
}

static bool add(Fleet *fleet, const char *name, Error *error) {
    RebuildPlan plan = {0};
    bool ok = fleet_select(fleet, name, error) &&
              rebuild_plan(fleet, &(RebuildScope){0}, &plan, error) &&
              rebuild_start(&plan, error) && rebuild_await(&plan, INFINITY, error);
    rebuild_plan_free(&plan);
    Error none;
    fleet_select(fleet, DEFAULT_MODEL_NAME, &none);
    return ok || error_prefix(error, "model %s", name);
}

static bool remove_model(const Fleet *fleet, const char *name, Error *error) {
    Buffer path = {0};
    buffer_append_text(&path, "/v1/model");
    query_add(&path, "model", name);
    bool is_heard = false;
    for (size_t i = 0; i < fleet->agent_count; i++) {
        Remote *remote = remote_open(fleet, &fleet->members[i].http, error);
        cJSON *answer =
            remote ? remote_call_json(remote, &(Request){"DELETE", .path = path.data}, error)
                   : NULL;
        is_heard |= answer != NULL;
        cJSON_Delete(answer);
        remote_close(remote);
    }
    buffer_free(&path);
    return is_heard || error_prefix(error, "model %s", name);
}

bool model_changes_publish(Fleet *fleet, const ModelChanges *changes, Error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < changes->removed.count; i++) {
        ok = remove_model(fleet, changes->removed.items[i], error);
    }
    for (size_t i = 0; ok && i < changes->added.count; i++) {
        ok = add(fleet, changes->added.items[i], error);
    }
    return ok;
}

void model_changes_free(ModelChanges *changes) {
    name_list_free(&changes->added);
    name_list_free(&changes->removed);
}
