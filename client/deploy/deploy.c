#include "client/deploy/deploy.h"

#include "client/common/console.h"
#include "client/common/http.h"
#include "client/keys/keys.h"
#include "proto/base/memory.h"
#include "proto/features/features.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BASE_MEMORY_MIB = 512, WORKING_MATRICES = 16 };

const Option DEPLOY_OPTIONS[] = {
    {"output", 'o', "DIR",
     "the folder to write (default: FLEET with .compose or .swarm for .json)"},
    {"image", 0, "NAME", "the image to run (default meshfit)"},
    {"memory", 0, "MIB", "each container's limit (default: from the model and the fleet's size)"},
    {"cpus", 0, "N", "each container's limit (default 1)"},
    {0},
};

/* Request bodies take the base. An exact agent also holds a matrix for every agent. */
static uint64_t default_memory_mib(const Fleet *fleet) {
    Error error;
    FeatureMap *map = features_new(&fleet->recipe->model, &error);
    uint64_t width = map ? features_width(map) : 0;
    features_release(map);
    uint64_t matrices =
        method_traits(&fleet->recipe->learning)->shares_sums ? 4 * fleet->agent_count : 0;
    uint64_t bytes = (matrices + WORKING_MATRICES) * width * width * sizeof(double);
    return BASE_MEMORY_MIB + (bytes >> 20);
}

static const char *name_of(const Daemon *daemon) {
    return daemon->id ? daemon->id : "the coordinator";
}

static bool check_hosts(const Fleet *fleet, bool is_local, Error *error) {
    for (size_t i = 0; i < daemon_count(fleet); i++) {
        Daemon daemon = daemon_at(fleet, i);
        const Address *addresses[] = {daemon.http, daemon.gossip, daemon.feed};
        for (size_t k = 0; k < COUNT_OF(addresses); k++) {
            if (addresses[k] && addresses[k]->port != 0 &&
                host_is_loopback(addresses[k]->host) != is_local) {
                return error_set(
                    error, ERROR_INVALID,
                    "%s: %s is at %s, and %s at %s; a container cannot reach another's "
                    "loopback, so give every address on loopback, or none",
                    fleet->path, fleet->members[0].id, fleet->members[0].http.host,
                    name_of(&daemon), addresses[k]->host);
            }
        }
        if (daemon.mqtt && daemon.mqtt->broker.port && host_is_loopback(daemon.mqtt->broker.host)) {
            console_note("%s cannot reach its MQTT broker from a container: %s is loopback.",
                         daemon.id, daemon.mqtt->broker.host);
        }
    }
    return true;
}

/* Containers listen beyond loopback, so they need credentials unless the fleet waives them.
 * `init --hosts` names credentials without making them. */
static bool provide_credentials(const Deployment *deployment, Fleet **fleet, Error *error) {
    const SecurityConfig *security = &(*fleet)->security;
    bool lacks_https = deployment->platform == PLATFORM_SWARM && deployment->is_local &&
                       security->https == TLS_BEYOND_LOOPBACK;
    bool has_credentials =
        security->token_file && security->tls_dir &&
        (access(security->token_file, F_OK) == 0 || access(security->tls_dir, F_OK) == 0);
    if (has_credentials ? !lacks_https : security->insecure) {
        return true;
    }
    if (!keys_make_all(fleet, false, lacks_https, NULL, error)) {
        return false;
    }
    console_note("Did what `meshfit keygen%s` does, and noted it in %s.",
                 lacks_https ? " --https" : "", (*fleet)->path);
    return true;
}

static char *output_folder(const Arguments *arguments, const Deployment *deployment) {
    if (cli_has(arguments, "output")) {
        return mem_strdup(cli_text(arguments, "output"));
    }
    const char *path = deployment->fleet->path;
    const char *dot = strrchr(path, '.');
    size_t length = dot && strcmp(dot, ".json") == 0 ? (size_t)(dot - path) : strlen(path);
    return mem_printf("%.*s.%s", (int)length, path,
                      deployment->platform == PLATFORM_SWARM ? "swarm" : "compose");
}

static void list_hosts(const Deployment *deployment, cJSON *hosts) {
    cJSON *seen = cJSON_CreateObject();
    for (size_t i = 0; i < daemon_count(deployment->fleet); i++) {
        const char *host =
            deployment->is_local ? "localhost" : daemon_at(deployment->fleet, i).http->host;
        if (!json_get(seen, host)) {
            cJSON_AddNullToObject(seen, host);
            cJSON_AddItemToArray(hosts, cJSON_CreateString(host));
        }
    }
    cJSON_Delete(seen);
}

/* Compose knows one machine, so each host gets a folder, which holds no other host's keys. */
static bool write_bundles(const Deployment *deployment, const char *folder, const cJSON *hosts,
                          cJSON *files, Error *error) {
    bool is_split = deployment->platform == PLATFORM_COMPOSE && cJSON_GetArraySize(hosts) > 1;
    bool ok = true;
    for (const cJSON *host = hosts->child; ok && host; host = is_split ? host->next : NULL) {
        Buffer path = {0};
        buffer_append_text(&path, folder);
        if (is_split) {
            buffer_append_text(&path, "/");
            member_id_file_name(host->valuestring, &path);
        }
        ok = bundle_write(deployment, path.data, is_split ? host->valuestring : NULL, error);
        buffer_append_text(&path, "/docker-compose.yml");
        cJSON_AddItemToArray(files, cJSON_CreateString(path.data));
        buffer_free(&path);
    }
    return ok;
}

static void print_next_steps(const Deployment *deployment, const cJSON *hosts, const cJSON *files) {
    const cJSON *item;
    cJSON_ArrayForEach(item, files) {
        console_line("wrote %s", item->valuestring);
    }
    console_note(
        "Each host needs the image %s; `docker build -t meshfit .` makes it from the source.",
        deployment->image);
    if (deployment->platform == PLATFORM_COMPOSE) {
        console_note("%s that folder, run: docker-compose up -d",
                     deployment->is_local ? "In" : "Copy each folder to its host. In");
        return;
    }
    console_note("Swarm publishes ports on every interface. In that folder, on a manager, run:");
    cJSON_ArrayForEach(item, hosts) {
        console_note("  docker node update --label-add meshfit.host=%s NODE", item->valuestring);
    }
    console_note("  docker stack deploy -c docker-compose.yml meshfit");
}

static bool write_deployment(const Arguments *arguments, const Deployment *deployment,
                             Error *error) {
    char *folder = output_folder(arguments, deployment);
    cJSON *result = cJSON_CreateObject();
    cJSON *files = cJSON_AddArrayToObject(result, "files");
    cJSON *hosts = cJSON_AddArrayToObject(result, "hosts");
    cJSON *services = cJSON_AddObjectToObject(result, "services");
    for (size_t i = 0; i < deployment->fleet->agent_count; i++) {
        Daemon daemon = daemon_at(deployment->fleet, i);
        cJSON_AddStringToObject(services, daemon.id, daemon.service);
    }
    list_hosts(deployment, hosts);
    bool ok = write_bundles(deployment, folder, hosts, files, error);
    if (ok && cli_has(arguments, "json")) {
        console_json(result);
    } else if (ok) {
        print_next_steps(deployment, hosts, files);
    }
    cJSON_Delete(result);
    free(folder);
    return ok;
}

static bool check_output(const char *output, Error *error) {
    const char *dot = output ? strrchr(output, '.') : NULL;
    bool names_file = dot && (strcmp(dot, ".yml") == 0 || strcmp(dot, ".yaml") == 0);
    return !(names_file || (output && !*output)) ||
           error_set(error, ERROR_USAGE,
                     "-o takes a folder, for docker-compose.yml and its secrets");
}

bool deploy_run(Platform platform, const Arguments *arguments, Error *error) {
    const char *image = cli_text(arguments, "image");
    Deployment deployment = {.platform = platform, .image = image ? image : "meshfit", .cpus = 1};
    if (!cli_number(arguments, "cpus", 0.01, 1024, &deployment.cpus, error) ||
        !cli_count(arguments, "memory", 16, UINT32_MAX, &deployment.memory_mib, error) ||
        !check_output(cli_text(arguments, "output"), error)) {
        return false;
    }
    Fleet *fleet = cli_fleet(arguments, error);
    if (!fleet) {
        return false;
    }
    deployment.is_local = host_is_loopback(fleet->members[0].http.host);
    if (deployment.memory_mib == 0) {
        deployment.memory_mib = default_memory_mib(fleet);
    }
    bool ok = check_hosts(fleet, deployment.is_local, error) &&
              provide_credentials(&deployment, &fleet, error);
    deployment.fleet = fleet;
    ok = ok && write_deployment(arguments, &deployment, error);
    fleet_free(fleet);
    return ok;
}
