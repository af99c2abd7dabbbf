#include "client/common/console.h"
#include "client/common/http.h"
#include "client/keys/keys.h"

static const char *const STEPS[] = {"begin", "switch", "finish", NULL};

static const Option OPTIONS[] = {
    {"https", 0, NULL, "use HTTPS on loopback too, by setting security.https"},
    {"renew", 0, NULL, "replace every certificate and its key, under the same authority"},
    {"agent", 0, "ID", "with --renew: only this agent's"},
    {"rotate", 0, "STEP", "replace the authority and the tokens: begin, then switch, then finish"},
    {"force", 0, NULL, "replace everything at once; all daemons must then restart together"},
    {0},
};

static bool check_usage(const Arguments *arguments, Error *error) {
    bool makes = cli_has(arguments, "force") || cli_has(arguments, "https");
    if (cli_has(arguments, "renew") + cli_has(arguments, "rotate") + makes > 1) {
        return error_set(error, ERROR_USAGE,
                         "--renew and --rotate go neither together nor with --force or --https");
    }
    return !cli_has(arguments, "agent") || cli_has(arguments, "renew") ||
           error_set(error, ERROR_USAGE, "--agent goes with --renew");
}

static bool renew(const Fleet *fleet, const char *id, cJSON *written, Error *error) {
    size_t index = 0;
    if (!id) {
        return keys_renew_members(fleet, ".key", written, error);
    }
    return fleet_find_agent(fleet, id, &index, error) &&
           keys_make_member(fleet->security.tls_dir, id, fleet->members[index].http.host, true,
                            written, error);
}

static bool act(const Arguments *arguments, unsigned step, Fleet **fleet, cJSON *written,
                Error *error) {
    if (!cli_has(arguments, "renew") && !cli_has(arguments, "rotate")) {
        return keys_make_all(fleet, cli_has(arguments, "force"), cli_has(arguments, "https"),
                             written, error);
    }
    if (!(*fleet)->security.tls_dir) {
        return error_set(error, ERROR_CONFLICT,
                         "%s has no security.tls_dir, so nothing to replace; run `meshfit keygen` "
                         "without options first",
                         (*fleet)->path);
    }
    return (cli_has(arguments, "renew")
                ? renew(*fleet, cli_text(arguments, "agent"), written, error)
                : keys_rotate(*fleet, (RotationStep)step, written, error)) &&
           keys_hand_out(*fleet, written, error);
}

static void advise(const Arguments *arguments, unsigned step, size_t count) {
    if (count == 0) {
        console_note("Nothing was missing, and nothing was replaced.");
    } else if (cli_has(arguments, "rotate") && step != ROTATE_FINISH) {
        console_note(
            "Copy each host its .credentials file and restart the daemons, one at a time. Then "
            "run `meshfit keygen --rotate %s`.",
            STEPS[step + 1]);
    } else {
        console_note("Copy each host the fleet file and, beside it, its own .credentials file, "
                     "which a daemon reads when it starts. Keep the rest here.");
    }
}

static bool run(const Arguments *arguments, Error *error) {
    unsigned step = ROTATE_BEGIN;
    if (!check_usage(arguments, error) || !cli_choice(arguments, "rotate", STEPS, &step, error)) {
        return false;
    }
    Fleet *fleet = cli_fleet_for_edit(arguments, error);
    cJSON *result = cJSON_CreateObject();
    cJSON *written = cJSON_AddArrayToObject(result, "written");
    bool ok = fleet && act(arguments, step, &fleet, written, error);
    if (ok && cli_has(arguments, "json")) {
        console_json(result);
    } else if (ok) {
        const cJSON *path;
        cJSON_ArrayForEach(path, written) {
            console_line("wrote %s", path->valuestring);
        }
        advise(arguments, step, (size_t)cJSON_GetArraySize(written));
    }
    cJSON_Delete(result);
    fleet_free(fleet);
    return ok;
}

const Command command_keygen = {
    .name = "keygen",
    .summary = "Make or replace a fleet's certificates and tokens",
    .synopsis = "-c FLEET [--https] [--force] | --renew [--agent ID] | --rotate STEP",
    .details = "Makes what is missing: a certificate authority, a certificate for each daemon, and "
               "the owner's three tokens. From these it writes one file for each host, and a token "
               "for scrapers. It replaces nothing unless asked. Where the fleet file names no "
               "place for secrets, they go into a folder beside it.\n\n"
               "To shut out a stolen key or token, run the three steps of --rotate. After each, "
               "copy the hosts' files and restart the daemons one at a time.",
    .example = "meshfit keygen -c fleet.json\n"
               "meshfit keygen -c fleet.json --renew --agent a3\n"
               "meshfit keygen -c fleet.json --rotate begin",
    .options = {FLEET_OPTIONS, OPTIONS},
    .run = run,
};
