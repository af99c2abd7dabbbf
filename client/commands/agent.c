/* `agent add` and `agent retire`: edits of the fleet file, which `apply` then publishes. */
#include "client/change/membership.h"
#include "client/common/console.h"
#include "client/common/http.h"
#include "client/init/subscription.h"
#include "client/keys/key_files.h"
#include "client/keys/keys.h"
#include "proto/base/file.h"
#include "proto/fleet/tls_names.h"

#include <stdlib.h>

static void print_member(const Member *member) {
    cJSON *json = member_to_json(member);
    console_json(json);
    cJSON_Delete(json);
}

/* A retired agent of that id may have left a certificate, for another host or from an authority
 * since replaced. One is kept only where this machine cannot sign. */
static bool certify(const Fleet *fleet, const Member *member, Error *error) {
    const char *tls_dir = fleet->security.tls_dir;
    char *signer = tls_authority_path(tls_dir, ".key");
    bool ok = keys_make_member(tls_dir, member->id, member->http.host, key_file_exists(signer),
                               NULL, error) &&
              keys_hand_out_to(fleet, member->id, NULL, error);
    free(signer);
    return ok;
}

static void note_obstacles(const Fleet *fleet, const Member *member) {
    const SecurityConfig *security = &fleet->security;
    if (host_is_loopback(member->gossip.host)) {
        return;
    }
    if (!security->insecure && !(security->tls_dir && security->token_file)) {
        console_note("%s will not listen beyond loopback without credentials; `meshfit keygen` "
                     "makes them, and every daemon then has to restart.",
                     member->id);
    }
    for (size_t i = 0; i < fleet->agent_count; i++) {
        if (host_is_loopback(fleet->members[i].gossip.host)) {
            console_note("%s has a loopback address, which no other host can reach.",
                         fleet->members[i].id);
            return;
        }
    }
}

static bool save_newcomer(const Arguments *arguments, const Fleet *fleet, Error *error) {
    const Member *member = &fleet->members[fleet->agent_count - 1];
    const char *tls_dir = fleet->security.tls_dir;
    subscription_extend(json_get(fleet->document, "agents"));
    if ((tls_dir && !certify(fleet, member, error)) ||
        !file_replace_json(fleet->path, fleet->document, error)) {
        return false;
    }
    char address[ADDRESS_TEXT_SIZE];
    if (cli_has(arguments, "json")) {
        print_member(member);
    } else {
        console_line("Added %s to %s, with HTTP at %s.", member->id, fleet->path,
                     address_text(&member->http, address));
    }
    note_obstacles(fleet, member);
    console_note("Next: copy the fleet file%s to its host, start it with `meshfitd agent`, and run "
                 "`meshfit apply`.",
                 tls_dir ? " and its .credentials file" : "");
    return true;
}

static bool run_add(const Arguments *arguments, Error *error) {
    NameList peers = cli_list(arguments, "peers");
    Newcomer newcomer = {
        .id = cli_operands(arguments)[0],
        .host = cli_required(arguments, "host", error),
        .peers = peers.items,
        .peer_count = peers.count,
    };
    bool ok = newcomer.host &&
              cli_count(arguments, "base-port", 1, UINT16_MAX - 2, &newcomer.base_port, error);
    Fleet *fleet = ok ? cli_fleet_for_edit(arguments, error) : NULL;
    Fleet *grown = fleet ? membership_add(fleet, &newcomer, error) : NULL;
    ok = grown && save_newcomer(arguments, grown, error);
    fleet_free(grown);
    fleet_free(fleet);
    name_list_free(&peers);
    return ok;
}

static bool run_retire(const Arguments *arguments, Error *error) {
    const char *id = cli_operands(arguments)[0];
    Fleet *fleet = cli_fleet_for_edit(arguments, error);
    Fleet *shrunk = fleet ? membership_retire(fleet, id, error) : NULL;
    bool ok = shrunk && file_replace_json(shrunk->path, shrunk->document, error);
    if (ok && cli_has(arguments, "json")) {
        print_member(&fleet->members[member_find(fleet->members, fleet->agent_count, id)]);
    } else if (ok) {
        console_line("Took %s out of %s.", id, fleet->path);
    }
    if (ok) {
        console_note("Next: run `meshfit apply`, then stop the agent. What it has shared stays in "
                     "the model until `meshfit forget`.");
    }
    fleet_free(shrunk);
    fleet_free(fleet);
    return ok;
}

static const Option ADD_OPTIONS[] = {
    {"host", 0, "HOST", "where others reach the agent"},
    {"base-port", 0, "PORT", "the first of its three ports (default: the next free on that host)"},
    {"peers", 0, "IDS",
     "its neighbours, if the topology lists edges or a matrix (default: the two "
     "with the fewest links)"},
    {0},
};

const Command command_agent_add = {
    .name = "agent add",
    .summary = "Add an agent to the fleet file, and make its credentials",
    .synopsis = "ID --host HOST -c FLEET",
    .details = "The running fleet hears of it with `meshfit apply`.",
    .example = "meshfit agent add garden --host garden.example.org -c fleet.json",
    .min_operands = 1,
    .max_operands = 1,
    .options = {FLEET_OPTIONS, ADD_OPTIONS},
    .run = run_add,
};

const Command command_agent_retire = {
    .name = "agent retire",
    .summary = "Take an agent out of the fleet file",
    .synopsis = "ID -c FLEET",
    .details = "The running fleet hears of it with `meshfit apply`. The agent's rows stay in the "
               "model; `meshfit forget` removes them.",
    .example = "meshfit agent retire garden -c fleet.json",
    .min_operands = 1,
    .max_operands = 1,
    .options = {FLEET_OPTIONS},
    .run = run_retire,
};
