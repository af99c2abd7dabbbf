#include "client/change/rebuild.h"

#include "client/common/console.h"
#include "proto/rows/time/timestamp.h"

#include <math.h>

static bool read_time(const Arguments *arguments, const char *name, const Fleet *fleet,
                      double *time_s, Error *error) {
    const char *text = cli_required(arguments, name, error);
    if (!text) {
        return false;
    }
    Slice cell = slice_of(text);
    const char *problem = timestamp_read(&cell, 1, &fleet->recipe->model.time, DATES_AUTO, time_s);
    return !problem || error_set(error, ERROR_USAGE, "--%s \"%s\": %s", name, text, problem);
}

static bool read_scope(const Arguments *arguments, const Fleet *fleet, RebuildScope *scope,
                       Error *error) {
    size_t index = 0;
    scope->agent = cli_text(arguments, "agent");
    scope->excludes = cli_has(arguments, "exclude-from") || cli_has(arguments, "exclude-to");
    if (scope->agent && !fleet_find_agent(fleet, scope->agent, &index, error)) {
        return false;
    }
    return !scope->excludes ||
           (cli_required(arguments, "agent", error) &&
            read_time(arguments, "exclude-from", fleet, &scope->from_s, error) &&
            read_time(arguments, "exclude-to", fleet, &scope->to_s, error) &&
            (scope->from_s < scope->to_s ||
             error_set(error, ERROR_USAGE, "--exclude-to must be later than --exclude-from")));
}

static bool run(const Arguments *arguments, Error *error) {
    double timeout_s = INFINITY;
    RebuildScope scope = {0};
    Fleet *fleet = cli_fleet(arguments, error);
    bool ok = fleet && cli_number(arguments, "timeout", 0, INFINITY, &timeout_s, error) &&
              read_scope(arguments, fleet, &scope, error) &&
              rebuild_run(arguments, fleet, &scope, timeout_s, error);
    fleet_free(fleet);
    return ok;
}

static const Option OPTIONS[] = {
    {"agent", 0, "ID", "rebuild this agent, and others only under consensus or a changed model"},
    {"exclude-from", 0, "TIME", "leave out that agent's rows from this time"},
    {"exclude-to", 0, "TIME", "up to this time, which is not left out"},
    {"dry-run", 0, NULL, "only say what would be lost or left out"},
    {"timeout", 0, "SECONDS", "stop waiting after this long; the agents go on"},
    {0},
};

const Command command_rebuild = {
    .name = "rebuild",
    .summary = "Relearn from kept rows, under a changed model, method or valid range",
    .synopsis = "-c FLEET [--agent ID [--exclude-from TIME --exclude-to TIME]] [--yes]",
    .details = "Each agent reads the raw rows that it keeps again, under the fleet file as it is "
               "now. The old model serves until the new one is ready, and rows that arrive "
               "meanwhile count once. If kept rows do not reach back far enough, the command says "
               "what would be lost, and asks.\n\n"
               "A span is matched against model.time, or without it against the time of arrival. "
               "One that holds no kept row is an error.",
    .example = "meshfit rebuild -c fleet.json\n"
               "meshfit rebuild -c fleet.json --agent a3 --exclude-from 2026-03-01 "
               "--exclude-to 2026-03-02",
    .options = {FLEET_OPTIONS, NAME_OPTIONS, OPTIONS, CONFIRM_OPTIONS},
    .run = run,
};
