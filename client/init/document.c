#include "client/init/document.h"

#include "proto/base/memory.h"
#include "proto/features/spec_json.h"
#include "proto/fit/learning_json.h"
#include "proto/fleet/fleet.h"
#include "proto/shape/economy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void plan_add_model(const Plan *plan, const ModelSpec *spec, cJSON *object) {
    json_set(object, "model", spec_to_json(spec));
    if (spec->intercept) {
        cJSON_DeleteItemFromObjectCaseSensitive(json_get(object, "model"), "intercept");
    }
    json_set(object, "learning", learning_to_file(&plan->learning, spec));
    cJSON_AddItemToObject(json_get(object, "learning"), "shape", plan_wishes(plan));
    if (method_traits(&plan->learning)->shares_sums) {
        json_add_count(json_get(object, "learning"), "min_new_rows", plan->learning.min_new_rows);
    }
}

cJSON *plan_document(const Plan *plan, const ModelSpec *spec, const Address *coordinator,
                     const Member *members) {
    char text[ADDRESS_TEXT_SIZE];
    cJSON *document = cJSON_CreateObject();
    json_add_count(document, "version", FLEET_VERSION);
    plan_add_model(plan, spec, document);
    if (plan->graph != graph_default(plan->agent_count)) {
        cJSON_AddStringToObject(cJSON_AddObjectToObject(document, "topology"), "graph",
                                GRAPH_NAMES[plan->graph]);
    }
    plan_add_economy(plan, document);
    cJSON_AddStringToObject(cJSON_AddObjectToObject(document, "coordinator"), "http",
                            address_text(coordinator, text));
    cJSON *agents = cJSON_AddArrayToObject(document, "agents");
    for (size_t i = 0; i < plan->agent_count; i++) {
        cJSON_AddItemToArray(agents, member_to_json(&members[i]));
    }
    return document;
}

/* The file's name without its folder and its endings, such as .csv.gz. */
static Slice file_stem(const char *path) {
    const char *slash = strrchr(path, '/');
    Slice stem = slice_of(slash ? slash + 1 : path);
    for (bool is_packed = true; is_packed;) {
        const char *dot = memrchr(stem.data, '.', stem.size);
        is_packed = dot && strcmp(dot, ".gz") == 0;
        stem.size = dot && dot > stem.data ? (size_t)(dot - stem.data) : stem.size;
        is_packed = is_packed && dot > stem.data;
    }
    return stem;
}

bool plan_check_ids(const Plan *plan, Error *error) {
    const Inputs *files = &plan->files;
    if (!plan->options.has_file_ids) {
        return true;
    }
    if (files->count != plan->agent_count) {
        return error_set(error, ERROR_USAGE,
                         "--ids files needs a file for each agent, not %zu for %zu", files->count,
                         plan->agent_count);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < files->count; i++) {
        const char *name = files->items[i].name;
        char *id = slice_strdup(file_stem(name));
        ok = member_id_check(id, error) || error_prefix(error, "--ids files: %s", name);
        for (size_t k = 0; ok && k < i; k++) {
            ok = !slice_equal(file_stem(files->items[k].name), slice_of(id)) ||
                 error_set(error, ERROR_USAGE, "--ids files: both %s and %s give the id %s",
                           files->items[k].name, name, id);
        }
        free(id);
    }
    return ok;
}

Member *plan_members(const Plan *plan) {
    Member *members = mem_alloc(plan->agent_count, sizeof *members);
    for (size_t i = 0; i < plan->agent_count; i++) {
        if (plan->options.has_file_ids) {
            Slice stem = file_stem(plan->files.items[i].name);
            snprintf(members[i].id, sizeof members[i].id, "%.*s", (int)stem.size, stem.data);
        } else {
            snprintf(members[i].id, sizeof members[i].id, "a%zu", i);
        }
    }
    return members;
}
