#include "client/watch/wait.h"
#include "client/common/console.h"
#include "client/watch/status_table.h"

#include <inttypes.h>

static const Option OPTIONS[] = {
    {"timeout", 0, "SECONDS", "Fail after this long, with the reason (default: never)"},
    {0},
};

static void print_outcome(const cJSON *status) {
    if (status_lacks_model(status)) {
        console_line("No model yet: it waits for %s.", status_lacks_model(status));
    } else {
        console_line("Converged: %d agents, %" PRIu64 " rows.",
                     cJSON_GetArraySize(json_get(status, "agents")),
                     json_get_count(status, "rows"));
    }
    uint64_t home = json_get_count(status, "rows_held_back");
    if (home) {
        console_line("%" PRIu64
                     " row%s home until there is a full batch (learning.min_new_rows). Each "
                     "agent's own predictions use its own.",
                     home, home == 1 ? " stays" : "s stay");
    }
    const cJSON *others = json_get(status, "other_models");
    const cJSON *other = NULL;
    cJSON_ArrayForEach(other, others) {
        if (status_lacks_model(other)) {
            console_line("No model %s yet: it waits for %s.", json_get_text(other, "model"),
                         status_lacks_model(other));
        }
    }
}

static bool wait_and_report(const Arguments *arguments, const Fleet *fleet,
                            const WaitOptions *options, Error *error) {
    Remote *coordinator = NULL;
    if (fleet == NULL || fleet->coordinator.port != 0) {
        coordinator = remote_open_coordinator(arguments, error);
        if (coordinator == NULL) {
            return false;
        }
    }
    cJSON *status = wait_for_convergence(coordinator, fleet, options, error);
    if (coordinator != NULL) {
        remote_close(coordinator);
    }
    if (status == NULL) {
        return false;
    }
    if (cli_has(arguments, "json")) {
        console_json(status);
    } else {
        print_outcome(status);
    }
    cJSON_Delete(status);
    return true;
}

static bool run(const Arguments *arguments, Error *error) {
    WaitOptions options = {.model = cli_text(arguments, "name")};
    if (!cli_number(arguments, "timeout", 0, 1e9, &options.timeout_s, error)) {
        return false;
    }
    Fleet *fleet = NULL;
    if (cli_has(arguments, "config") && !cli_has(arguments, "url")) {
        fleet = cli_fleet(arguments, error);
        if (fleet == NULL) {
            return false;
        }
    }
    bool converged = wait_and_report(arguments, fleet, &options, error);
    fleet_free(fleet);
    return converged;
}

const Command command_wait = {
    .name = "wait",
    .summary = "Wait until the fleet has converged on every row accepted so far",
    .synopsis = "-c FLEET [--timeout SECONDS]",
    .details = "Exits 0 once every agent is up and has learned, in every model or the one named, "
               "all rows that were acknowledged "
               "before the call; later rows do not prolong the wait. It says how many rows stay "
               "home for want of a full batch. It fails at once if the fleet "
               "has diverged. While the coordinator is away, it asks the agents directly.",
    .example = "meshfit wait -c fleet.json --timeout 60",
    .options = {OPTIONS, REMOTE_OPTIONS, NAME_OPTIONS},
    .run = run,
};
