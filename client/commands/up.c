/* meshfit up: a fleet's daemons on this machine, until interrupted. */
#include "client/common/console.h"
#include "client/common/http.h"
#include "client/local/ports.h"
#include "client/local/supervisor.h"
#include "proto/base/memory.h"

#include <stdlib.h>

enum { IDLE_MS = 60000 };

static bool check_free(const Address *address, const char *name, Error *error) {
    char text[ADDRESS_TEXT_SIZE];
    if (address->port && port_state(address) == PORT_TAKEN) {
        return error_set(error, ERROR_CONFLICT,
                         "%s: %s is in use; stop the fleet that is running, or change the port",
                         name, address_text(address, text));
    }
    return true;
}

static bool is_here(const Address *address) {
    return address->port && port_state(address) != PORT_ELSEWHERE;
}

static bool check_ports(const Fleet *fleet, Error *error) {
    bool ok = check_free(&fleet->coordinator, "coordinator", error);
    for (size_t i = 0; ok && i < fleet->agent_count; i++) {
        const Member *member = &fleet->members[i];
        ok = check_free(&member->gossip, member->id, error) &&
             check_free(&member->http, member->id, error) &&
             check_free(&member->feed, member->id, error);
    }
    return ok;
}

/* Lists what it started in `started`. */
static bool start_daemons(Supervisor *supervisor, const Fleet *fleet, const char *state,
                          cJSON *started, Error *error) {
    char text[ADDRESS_TEXT_SIZE];
    cJSON *agents = cJSON_AddArrayToObject(started, "agents");
    for (size_t i = 0; i < fleet->agent_count; i++) {
        const Member *member = &fleet->members[i];
        if (!is_here(&member->http)) {
            console_note("Agent %s belongs on %s: not starting it here.", member->id,
                         member->http.host);
        } else if (supervisor_start(supervisor, fleet, member->id, state, error)) {
            cJSON_AddItemToArray(agents, cJSON_CreateString(member->id));
        } else {
            return false;
        }
    }
    if (is_here(&fleet->coordinator)) {
        char *url = mem_printf("%s://%s/", security_scheme(fleet, NULL, &fleet->coordinator),
                               address_text(&fleet->coordinator, text));
        cJSON_AddStringToObject(started, "coordinator", url);
        free(url);
        return supervisor_start(supervisor, fleet, NULL, state, error);
    }
    if (supervisor_running(supervisor) == 0) {
        return error_set(error, ERROR_INVALID,
                         "%s: no daemon has an address of this machine; start one by name with "
                         "`meshfitd agent -c FLEET --id ID`",
                         fleet->path);
    }
    return true;
}

static void announce(const Arguments *arguments, const cJSON *started) {
    int agents = cJSON_GetArraySize(json_get(started, "agents"));
    const char *url = json_get_text(started, "coordinator");
    if (cli_has(arguments, "json")) {
        console_json(started);
    } else {
        console_line("%d agent%s up%s%s. Ctrl-C stops the fleet.", agents,
                     agents == 1 ? " is" : "s are", url[0] ? ", and the dashboard is at " : "",
                     url);
    }
}

/* A fleet is made to go on without some of its daemons, so a death does not stop the rest. */
static bool keep_watch(Supervisor *supervisor, Error *error) {
    while (supervisor_running(supervisor) > 0) {
        if (supervisor_watch(supervisor, IDLE_MS, error)) {
            continue;
        }
        if (supervisor_signal(supervisor)) {
            return true;
        }
        console_note("Warning: %s; %zu still running.", error->message,
                     supervisor_running(supervisor));
    }
    return error_set(error, ERROR_SYSTEM, "every daemon has ended");
}

static bool run_up(const Arguments *arguments, Error *error) {
    Fleet *fleet = cli_fleet(arguments, error);
    if (!fleet) {
        return false;
    }
    cJSON *started = cJSON_CreateObject();
    Supervisor *supervisor =
        check_ports(fleet, error) ? supervisor_new(SUPERVISE_LASTING, error) : NULL;
    bool ok = supervisor &&
              start_daemons(supervisor, fleet, cli_text(arguments, "state"), started, error) &&
              supervisor_wait_ready(supervisor, error);
    if (ok) {
        announce(arguments, started);
        ok = keep_watch(supervisor, error);
    }
    ok = ok || (supervisor && supervisor_signal(supervisor));
    supervisor_free(supervisor);
    cJSON_Delete(started);
    fleet_free(fleet);
    return ok;
}

static const Option OPTIONS[] = {
    {"state", 0, "DIR", "holds a state folder for each daemon (default: beside the fleet file)"},
    {0},
};

const Command command_up = {
    .name = "up",
    .summary = "Run a fleet's daemons on this machine until interrupted",
    .synopsis = "-c FLEET [--state DIR]",
    .details = "Starts every daemon of the fleet whose address belongs to this machine, and prints "
               "one line once they all listen. Their logs go to stderr. If one ends later, the "
               "others go on. State is kept, so the next `up` resumes.",
    .example = "meshfit up -c fleet.json",
    .options = {FLEET_OPTIONS, OPTIONS},
    .run = run_up,
};
