#include "client/change/handover.h"
#include "client/change/models.h"
#include "client/change/topology_diff.h"
#include "client/common/console.h"
#include "client/common/http.h"
#include "proto/base/memory.h"
#include "proto/fleet/topology_json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* A coordinator that has just started must first hear from its agents. */
enum { RETRY_S = 10, SOLVE_TIMEOUT_S = 300 };

static Topology *fetch_topology(Remote *coordinator, const Fleet *fleet, Error *error) {
    Request request = {.path = "/v1/topology", .retry_s = RETRY_S};
    cJSON *json = remote_call_json(coordinator, &request, error);
    Topology *topology = json ? topology_from_json(json, json_get_count(json, "version"),
                                                   fleet->members, fleet->agent_count, error)
                              : NULL;
    cJSON_Delete(json);
    return topology;
}

/* If-Match keeps this from replacing any other topology than the one that was shown. */
static cJSON *publish(Remote *coordinator, const Fleet *fleet, uint64_t shown_version,
                      Error *error) {
    cJSON *wanted =
        topology_to_json(fleet->topology, (StepContext){.batch = fleet->recipe->learning.batch});
    Buffer body = {0};
    json_print(wanted, false, &body);
    char *condition = mem_printf("If-Match: \"%" PRIu64 "\"", shown_version);
    Request request = {
        .method = "PUT",
        .path = "/v1/topology",
        .content_type = "application/json",
        .header = condition,
        .body = buffer_slice(&body),
        .timeout_s = SOLVE_TIMEOUT_S,
        .retry_s = RETRY_S,
    };
    cJSON *answer = remote_call_json(coordinator, &request, error);
    free(condition);
    buffer_free(&body);
    cJSON_Delete(wanted);
    return answer;
}

static void print_result(const Arguments *arguments, const cJSON *result) {
    if (cli_has(arguments, "json")) {
        console_json(result);
        return;
    }
    console_line("%s: the topology has version %" PRIu64 ".",
                 cJSON_IsTrue(json_get(result, "applied")) ? "Applied"
                 : json_get(result, "changes")->child      ? "Not applied"
                                                           : "Nothing to change",
                 json_get_count(result, "version"));
}

static bool apply_changes(const Arguments *arguments, Remote *coordinator, Fleet *fleet,
                          const Topology *current, Error *error) {
    cJSON *result = cJSON_CreateObject();
    cJSON *changes = topology_diff(current, fleet->topology);
    json_set(result, "changes", changes);
    bool has_new_topology = changes->child != NULL;
    ModelChanges models = {0};
    bool ok = model_changes_find(fleet, &models, changes, error);
    const cJSON *change = NULL;
    cJSON_ArrayForEach(change, changes) {
        console_note("  %s", change->valuestring);
    }
    bool is_wanted = changes->child && !cli_has(arguments, "dry-run");
    model_changes_note_losses(fleet, &models);
    bool asks = models.removed.count > 0 || isatty(STDIN_FILENO);
    ok = ok && (!is_wanted || !asks || console_confirm(arguments, "Apply this?", error));
    uint64_t version = current->version;
    if (ok && is_wanted && has_new_topology) {
        cJSON *published = handover_await(coordinator, fleet, current, error)
                               ? publish(coordinator, fleet, current->version, error)
                               : NULL;
        ok = published != NULL;
        version = json_get_count(published, "version");
        cJSON_Delete(published);
    }
    ok = ok && (!is_wanted || model_changes_publish(fleet, &models, error));
    cJSON_AddBoolToObject(result, "applied", is_wanted);
    json_add_count(result, "version", version);
    if (ok) {
        print_result(arguments, result);
    }
    model_changes_free(&models);
    cJSON_Delete(result);
    return ok;
}

static bool run(const Arguments *arguments, Error *error) {
    Fleet *fleet = cli_fleet(arguments, error);
    Remote *coordinator = fleet ? remote_open_fleet_coordinator(fleet, error) : NULL;
    Topology *current = coordinator ? fetch_topology(coordinator, fleet, error) : NULL;
    bool ok = current && apply_changes(arguments, coordinator, fleet, current, error);
    topology_release(current);
    remote_close(coordinator);
    fleet_free(fleet);
    return ok;
}

static const Option OPTIONS[] = {{"dry-run", 0, NULL, "only show what would change"}, {0}};

const Command command_apply = {
    .name = "apply",
    .summary = "Publish the fleet file's members, weights and models to the running fleet",
    .synopsis = "-c FLEET [--dry-run] [--yes]",
    .details = "Lists what will change. It asks at a terminal, and always before it removes a "
               "model. The coordinator gets the new topology, "
               "and the agents get the models that were added or removed. No agent restarts. A "
               "changed model needs `meshfit rebuild`.",
    .example = "meshfit apply -c fleet.json",
    .options = {FLEET_OPTIONS, OPTIONS, CONFIRM_OPTIONS},
    .run = run,
};
