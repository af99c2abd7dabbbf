#include "client/common/console.h"
#include "client/common/http.h"

static const Option OPTIONS[] = {
    {"wait", 0, "SECONDS", "go on trying for this long (default 0)"},
    {0},
};

static bool run(const Arguments *arguments, Error *error) {
    Request request = {.path = "/healthz", .timeout_s = 3};
    if (!cli_number(arguments, "wait", 0, 86400, &request.retry_s, error)) {
        return false;
    }
    Remote *remote = cli_has(arguments, "agent") ? remote_open_agent(arguments, error)
                                                 : remote_open_coordinator(arguments, error);
    Buffer body = {0};
    bool ok = remote && remote_call(remote, &request, &body, error);
    if (ok) {
        console_line("%s", cli_has(arguments, "json") ? "{\"healthy\": true}" : "healthy");
    }
    buffer_free(&body);
    remote_close(remote);
    return ok;
}

const Command command_ping = {
    .name = "ping",
    .summary = "Check that one daemon answers",
    .synopsis = "(-c FLEET [--agent ID] | --url URL) [--wait SECONDS]",
    .details = "Asks for /healthz, and exits with 0 if the daemon is healthy. Without --agent it "
               "asks the coordinator. The containers' health checks run this.",
    .example = "meshfit ping -c fleet.json --agent a0 --wait 10",
    .options = {REMOTE_OPTIONS, AGENT_OPTIONS, OPTIONS},
    .run = run,
};
