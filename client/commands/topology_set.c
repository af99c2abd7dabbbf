#include "client/common/console.h"
#include "client/common/http.h"
#include "client/watch/topology_table.h"

#include <inttypes.h>
#include <stdio.h>

static const Option OPTIONS[] = {
    {"dry-run", 0, NULL, "Validate and analyse, but change nothing"},
    {"if-version", 0, "N", "Fail unless the topology in force has this version"},
    {0},
};

static cJSON *put(const Arguments *arguments, const cJSON *topology, Error *error) {
    uint64_t version = 0;
    if (!cli_count(arguments, "if-version", 1, TOPOLOGY_MAX_VERSION, &version, error)) {
        return NULL;
    }
    Remote *remote = remote_open_coordinator(arguments, error);
    if (remote == NULL) {
        return NULL;
    }
    char header[64];
    snprintf(header, sizeof header, "If-Match: \"%" PRIu64 "\"", version);
    Buffer body = {0};
    json_print(topology, false, &body);
    Request request = {
        .method = "PUT",
        .path = cli_has(arguments, "dry-run") ? "/v1/topology?dry_run=true" : "/v1/topology",
        .content_type = "application/json",
        .header = version > 0 ? header : NULL,
        .body = buffer_slice(&body),
        .timeout_s = 120,
    };
    cJSON *answer = remote_call_json(remote, &request, error);
    buffer_free(&body);
    remote_close(remote);
    return answer;
}

static bool run(const Arguments *arguments, Error *error) {
    const char *path = cli_operands(arguments)[0];
    cJSON *json = topology_file_read(path, error);
    if (json == NULL) {
        return false;
    }
    if (topology_file_is_fleet(json)) {
        cJSON_Delete(json);
        return error_set(error, ERROR_INVALID,
                         "%s is a fleet file; to publish its members and weights, run: "
                         "meshfit apply -c %s",
                         path, path);
    }
    cJSON *answer = put(arguments, json, error);
    cJSON_Delete(json);
    if (answer == NULL) {
        return false;
    }
    topology_table_print(arguments, answer);
    if (cli_has(arguments, "dry-run")) {
        console_note("This was a dry run: nothing has changed.");
    }
    cJSON_Delete(answer);
    return true;
}

const Command command_topology_set = {
    .name = "topology set",
    .summary = "Give a running fleet a new graph or new weights",
    .synopsis = "-c FLEET FILE [--dry-run]",
    .details = "FILE, or - for standard input, holds a `topology` object as in a fleet file. It is "
               "validated, stored under a new version and sent to every agent. A lockstep fleet "
               "switches at one round, and needs every agent up.",
    .example = "echo '{\"graph\": \"expander\", \"weights\": \"fastest\"}' | "
               "meshfit topology set -c fleet.json -",
    .min_operands = 1,
    .max_operands = 1,
    .options = {OPTIONS, REMOTE_OPTIONS},
    .run = run,
};
