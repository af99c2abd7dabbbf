#include "client/common/http.h"
#include "client/watch/topology_table.h"

static bool run(const Arguments *arguments, Error *error) {
    Remote *remote = remote_open_coordinator(arguments, error);
    if (remote == NULL) {
        return false;
    }
    cJSON *topology = remote_get(remote, "/v1/topology", error);
    remote_close(remote);
    if (topology == NULL) {
        return false;
    }
    topology_table_print(arguments, topology);
    cJSON_Delete(topology);
    return true;
}

const Command command_topology_show = {
    .name = "topology show",
    .summary = "Show the graph and weights in force",
    .synopsis = "-c FLEET",
    .details = "What --json prints can be edited and given to `meshfit topology set`.",
    .example = "meshfit topology show -c fleet.json --json > topology.json",
    .options = {REMOTE_OPTIONS},
    .run = run,
};
