#include "client/deploy/bundle.h"

#include "client/deploy/yaml.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER "# Written by `meshfit deploy`, which replaces it on its next run.\n"

enum { SECRETS_MODE = 0700, FILE_MAX_BYTES = 64 << 20 };

static bool check_replaceable(const char *path, Error *error) {
    if (access(path, F_OK) != 0) {
        return true;
    }
    Buffer old = {0};
    bool ok =
        file_read(path, FILE_MAX_BYTES, &old, error) &&
        (strncmp(buffer_slice(&old).data, HEADER, strlen(HEADER)) == 0 ||
         error_set(error, ERROR_CONFLICT,
                   "%s exists, and meshfit did not write it; choose another folder with -o", path));
    buffer_free(&old);
    return ok;
}

static bool make_folders(const char *folder, Error *error) {
    char *secrets = mem_printf("%s/secrets", folder);
    char *ignore = mem_printf("%s/.gitignore", secrets);
    bool ok =
        file_make_folder(folder, 0777, error) && file_make_folder(secrets, SECRETS_MODE, error) &&
        (chmod(secrets, SECRETS_MODE) == 0 || error_errno(error, "cannot protect %s", secrets)) &&
        file_replace(ignore, slice_of("*\n"), 0666, error);
    free(ignore);
    free(secrets);
    return ok;
}

static bool describe(Bundle *bundle, const char *host, cJSON *file, Error *error) {
    const Deployment *deployment = bundle->deployment;
    cJSON_AddStringToObject(file, "version", "3.8");
    cJSON *services = cJSON_AddObjectToObject(file, "services");
    cJSON *volumes = cJSON_AddObjectToObject(file, "volumes");
    bundle->secrets = cJSON_AddObjectToObject(file, "secrets");
    char *fleet_secret = bundle_add_fleet(bundle, error);
    bool ok = fleet_secret != NULL;
    for (size_t i = 0; ok && i < daemon_count(deployment->fleet); i++) {
        Daemon daemon = daemon_at(deployment->fleet, i);
        if (host && strcmp(host, daemon.http->host) != 0) {
            continue;
        }
        ok = !json_get(services, daemon.service) ||
             error_set(error, ERROR_CONFLICT, "two agents would both be the service %s; rename one",
                       daemon.service);
        cJSON *service = service_describe(deployment, &daemon);
        cJSON_AddItemToObject(services, daemon.service, service);
        cJSON_AddObjectToObject(volumes, daemon.service);
        cJSON *mounts = cJSON_AddArrayToObject(service, "secrets");
        bundle_mount(mounts, fleet_secret, "fleet.json");
        ok = ok && bundle_add_files(bundle, &daemon, mounts, error);
    }
    free(fleet_secret);
    return ok;
}

bool bundle_write(const Deployment *deployment, const char *folder, const char *host,
                  Error *error) {
    Bundle bundle = {.deployment = deployment, .folder = folder};
    char *path = mem_printf("%s/docker-compose.yml", folder);
    cJSON *file = cJSON_CreateObject();
    bool ok = check_replaceable(path, error) && make_folders(folder, error) &&
              describe(&bundle, host, file, error);
    if (ok) {
        Buffer text = {0};
        buffer_append_text(&text, HEADER);
        yaml_print(file, &text);
        ok = file_replace(path, buffer_slice(&text), 0666, error);
        buffer_free(&text);
    }
    cJSON_Delete(file);
    free(path);
    return ok;
}
