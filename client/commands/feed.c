#include "client/common/console.h"
#include "client/common/source.h"
#include "client/feed/follow.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"
#include "proto/features/spec_json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const Option OPTIONS[] = {
    {"end", 0, NULL, "close a lockstep stream after the last row"},
    {"rate", 0, "ROWS", "send at most this many rows a second"},
    {"follow", 'f', NULL, "go on sending as the one FILE grows, until interrupted"},
    {"position", 0, "FILE", "where --follow keeps its place; default: in the fleet's state folder"},
    {"stream", 0, "NAME", "let lags and joins carry on across the files, and calls, of this name"},
    {"retry", 0, "SECONDS", "how long to try an unavailable agent; default: 10 at first, then 120"},
    {0},
};

/* One for each log and agent: in the fleet's state folder, or else hidden beside the log. */
static char *default_position(const Arguments *arguments, const Fleet *fleet, const char *log,
                              Error *error) {
    char *folder = file_beside(log, ".");
    char *real_folder = realpath(folder, NULL);
    const char *slash = strrchr(log, '/');
    const char *agent = cli_text(arguments, fleet ? "agent" : "url");
    agent = fleet && !agent ? fleet->members[0].id : agent;
    char *identity =
        mem_printf("%s/%s\n%s", real_folder ? real_folder : folder, slash ? slash + 1 : log, agent);
    char *name =
        mem_printf("%sfeed-%016" PRIx64, fleet ? "" : ".meshfit-", wire_hash(slice_of(identity)));
    char *sibling = fleet ? fleet_state_folder(fleet, NULL, NULL) : mem_strdup(log);
    char *root = file_beside(sibling, ".");
    char *path =
        !fleet || file_make_private_folder(root, error) ? file_beside(sibling, name) : NULL;
    free(root);
    free(sibling);
    free(name);
    free(identity);
    free(real_folder);
    free(folder);
    return path;
}

static bool follow(const Arguments *arguments, const Fleet *fleet, Sender *sender, Error *error) {
    const char *log = cli_operands(arguments)[0];
    char *position = cli_has(arguments, "position")
                         ? mem_strdup(cli_text(arguments, "position"))
                         : default_position(arguments, fleet, log, error);
    bool ok = position && follow_log(sender, log, position, error);
    free(position);
    return ok;
}

/* A misspelt last file is found before the first is sent, so that the call can just be repeated. */
static bool send_files(const Arguments *arguments, Sender *sender, Error *error) {
    const char *const *paths = cli_operands(arguments);
    for (size_t i = 0; i < cli_operand_count(arguments); i++) {
        if (strcmp(paths[i], "-") != 0 && access(paths[i], R_OK) != 0) {
            return error_errno(error, "%s", paths[i]);
        }
    }
    for (size_t i = 0; i < cli_operand_count(arguments); i++) {
        if (!sender_send_file(sender, paths[i], error)) {
            if (sender->total.accepted > 0) {
                console_note("%" PRIu64 " rows were accepted before this error",
                             sender->total.accepted);
            }
            return false;
        }
    }
    return true;
}

static void print_counts(const Arguments *arguments, const RowCounts *total) {
    cJSON *warnings = row_counts_warnings(total);
    for (const cJSON *warning = warnings->child; warning; warning = warning->next) {
        console_note("warning: %s", warning->valuestring);
    }
    cJSON_Delete(warnings);
    if (cli_has(arguments, "json")) {
        cJSON *json = row_counts_to_json(total);
        console_json(json);
        cJSON_Delete(json);
        return;
    }
    Buffer text = {0};
    row_counts_describe(total, &text);
    console_line("%" PRIu64 " rows accepted, %s", total->accepted, text.data);
    buffer_free(&text);
}

static bool check_usage(const Arguments *arguments, Error *error) {
    size_t count = cli_operand_count(arguments);
    if (!cli_has(arguments, "follow")) {
        if (cli_has(arguments, "position")) {
            return error_set(error, ERROR_USAGE, "--position goes with --follow");
        }
        return count > 0 || cli_has(arguments, "end") ||
               error_set(error, ERROR_USAGE, "give a FILE, or - for standard input");
    }
    if (cli_has(arguments, "encoding")) {
        return error_set(error, ERROR_USAGE,
                         "--follow reads UTF-8 only; pipe tail -F into feed instead");
    }
    struct stat status;
    const char *log = count == 1 ? cli_operands(arguments)[0] : "-";
    if (strcmp(log, "-") == 0 || (stat(log, &status) == 0 && !S_ISREG(status.st_mode))) {
        return error_set(error, ERROR_USAGE,
                         "--follow takes one regular file; a pipe is read as it flows without it");
    }
    return true;
}

/* The model tells rows from what surrounds them. Without it, plain tables still read; and an agent
 * that does not answer is reported once rows are sent. */
static bool fetch_spec(Remote *remote, ModelSpec *spec) {
    Error ignored;
    cJSON *json = remote_get(remote, "/v1/model", &ignored);
    JsonNode root = json_root(json, "", &ignored);
    spec_read(json_member(root, "model"), spec);
    bool ok = json && json_ok(root);
    cJSON_Delete(json);
    return ok;
}

static bool run(const Arguments *arguments, Error *error) {
    Sender sender = {.stream = cli_text(arguments, "stream"), .retry_s = NAN};
    if (!check_usage(arguments, error) || !source_dialect(arguments, &sender.dialect, error) ||
        !cli_number(arguments, "rate", 1e-6, 1e9, &sender.rate, error) ||
        !cli_number(arguments, "retry", 0, 1e9, &sender.retry_s, error)) {
        return false;
    }
    sender.remote = remote_open_agent(arguments, error);
    bool has_fleet = sender.remote && cli_has(arguments, "config");
    Fleet *fleet = has_fleet ? cli_fleet(arguments, error) : NULL;
    ModelSpec fetched = {0};
    bool has_fetched = sender.remote && !has_fleet && fetch_spec(sender.remote, &fetched);
    sender.spec = fleet ? &fleet->recipe->model : has_fetched ? &fetched : NULL;
    bool ok = sender.remote && (fleet || !has_fleet) &&
              (cli_has(arguments, "follow") ? follow(arguments, fleet, &sender, error)
                                            : send_files(arguments, &sender, error)) &&
              (!cli_has(arguments, "end") || sender_end(&sender, error));
    if (ok) {
        print_counts(arguments, &sender.total);
    }
    row_counts_free(&sender.total);
    spec_free(&fetched);
    fleet_free(fleet);
    remote_close(sender.remote);
    return ok;
}

const Command command_feed = {
    .name = "feed",
    .summary = "Stream rows to an agent",
    .synopsis = "-c FLEET --agent ID [--end] FILE...",
    .details =
        "FILE is CSV, JSON or InfluxDB line protocol, plain or gzip, or - for standard input. An "
        "accepted row is on the agent's disk. A row with a missing value is skipped, and a "
        "malformed one is rejected with its line number; the others are still learned. While the "
        "agent restarts or is busy, feed tries again by itself, and no row counts twice.\n\n"
        "With --follow, feed sends a log from its start and then as it grows, through rotation and "
        "truncation. Started again, it goes on where it stopped.",
    .example = "meshfit feed -c fleet.json --agent a0 monday.csv tuesday.csv.gz\n"
               "meshfit feed -c fleet.json --agent a1 --follow /var/log/sensor.csv",
    .max_operands = SIZE_MAX,
    .options = {REMOTE_OPTIONS, NAME_OPTIONS, AGENT_OPTIONS, OPTIONS, SOURCE_OPTIONS},
    .usual = "config agent follow rate",
    .run = run,
};
