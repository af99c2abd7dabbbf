#include "client/common/console.h"
#include "client/common/http.h"
#include "client/watch/status_table.h"
#include "proto/base/clock.h"

#include <stdio.h>
#include <unistd.h>

static const Option OPTIONS[] = {
    {"watch", 'w', NULL, "Show the report anew until interrupted; with --json, a line each time"},
    {"interval", 0, "SECONDS", "The pause between reports under --watch (default 1)"},
    {0},
};

/* A coordinator that is away for a while is shown as such, and does not end the watch. */
static bool watch(Remote *remote, bool as_json, double interval_s, Error *error) {
    bool redraws = !as_json && isatty(STDOUT_FILENO);
    for (;;) {
        cJSON *status =
            remote_call_json(remote, &(Request){.path = "/v1/status", .timeout_s = 5}, error);
        if (status == NULL && error->kind != ERROR_UNAVAILABLE) {
            return false;
        }
        if (redraws) {
            fputs("\033[H\033[J", stdout);
            fflush(stdout);
        }
        if (status == NULL) {
            console_note("No report: %s", error->message);
        } else if (as_json) {
            Buffer line = {0};
            json_print(status, false, &line);
            puts(line.data);
            buffer_free(&line);
        } else {
            status_table_print(status, false);
            putchar('\n');
        }
        cJSON_Delete(status);
        if (fflush(stdout) != 0 || ferror(stdout)) {
            return error_errno(error, "cannot write the report");
        }
        clock_sleep_ms((uint64_t)(1000 * interval_s));
    }
}

static bool show(Remote *remote, bool as_json, Error *error) {
    cJSON *status = remote_get(remote, "/v1/status", error);
    if (status == NULL) {
        return false;
    }
    bool is_fleet = json_get(status, "converged") != NULL;
    if (as_json) {
        console_json(status);
    } else if (is_fleet) {
        status_table_print(status, false);
    }
    cJSON_Delete(status);
    return as_json || is_fleet ||
           error_set(error, ERROR_INVALID, "that is an agent, whose own status needs --json");
}

static bool run(const Arguments *arguments, Error *error) {
    double interval_s = 1;
    if (!cli_number(arguments, "interval", 0.05, 86400, &interval_s, error)) {
        return false;
    }
    Remote *remote = remote_open_coordinator(arguments, error);
    if (remote == NULL) {
        return false;
    }
    bool as_json = cli_has(arguments, "json");
    bool shown = cli_has(arguments, "watch") ? watch(remote, as_json, interval_s, error)
                                             : show(remote, as_json, error);
    remote_close(remote);
    return shown;
}

const Command command_status = {
    .name = "status",
    .summary = "Show the coordinator's report on the fleet",
    .synopsis = "-c FLEET [--watch]",
    .details = "Says whether the fleet has converged, and if not, why; then gives each agent's "
               "state, rows, running error and links. The exit code is 0 either way: scripts "
               "should use `meshfit wait`.",
    .example = "meshfit status -c fleet.json --watch",
    .options = {OPTIONS, REMOTE_OPTIONS, NAME_OPTIONS},
    .run = run,
};
