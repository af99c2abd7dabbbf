#include "client/common/http.h"
#include "client/deploy/deploy.h"

static bool run(const Arguments *arguments, Error *error) {
    return deploy_run(PLATFORM_COMPOSE, arguments, error);
}

const Command command_deploy_compose = {
    .name = "deploy compose",
    .summary = "Write docker-compose.yml and its secrets for a fleet",
    .synopsis = "-c FLEET [-o DIR] [--image NAME] [--memory MIB] [--cpus N]",
    .details = "Each daemon becomes a service with a volume, secrets, a health check and limits. "
               "Its HTTP and feed ports are published at the addresses in the fleet file, so "
               "`meshfit feed -c FLEET` and the like work as before. A fleet on several hosts "
               "gets a folder for each.\n\n"
               "A fleet with no credentials gets them first, as from `meshfit keygen`, unless it "
               "sets security.insecure.",
    .example = "meshfit deploy compose -c fleet.json -o deploy\n"
               "docker-compose -f deploy/docker-compose.yml up -d",
    .options = {FLEET_OPTIONS, DEPLOY_OPTIONS},
    .run = run,
};
