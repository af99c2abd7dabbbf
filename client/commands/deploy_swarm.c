#include "client/common/http.h"
#include "client/deploy/deploy.h"

static bool run(const Arguments *arguments, Error *error) {
    return deploy_run(PLATFORM_SWARM, arguments, error);
}

const Command command_deploy_swarm = {
    .name = "deploy swarm",
    .summary = "Write a Docker Swarm stack for a fleet",
    .synopsis = "-c FLEET [-o DIR] [--image NAME] [--memory MIB] [--cpus N]",
    .details = "Each daemon becomes a service with a volume, secrets, a health check and limits. "
               "It runs on the node whose label meshfit.host is its host in the fleet file, or "
               "localhost for a fleet on loopback, and publishes its ports there.\n\n"
               "A fleet with no credentials gets them first, as from `meshfit keygen`, unless it "
               "sets security.insecure.",
    .example = "meshfit deploy swarm -c fleet.json -o stack\n"
               "docker stack deploy -c stack/docker-compose.yml meshfit",
    .options = {FLEET_OPTIONS, DEPLOY_OPTIONS},
    .run = run,
};
