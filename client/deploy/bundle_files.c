/* The files that containers get. A container is not root and has no user of this machine, so the
 * copies are readable by all, inside a folder that only their owner can enter. */
#include "client/deploy/bundle.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"
#include "proto/fleet/keyring.h"
#include "proto/fleet/tls_names.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { COPY_MODE = 0444, FILE_MAX_BYTES = 1 << 20, SWARM_MAX_SECRET_BYTES = 500 << 10 };

/* Swarm never changes a secret, so the secret's name includes `version`. */
static char *add_secret(Bundle *bundle, const char *file, Slice contents, uint64_t version,
                        Error *error) {
    char *name = mem_printf("%.8s-%012llx", file,
                            (unsigned long long)((version ^ wire_hash(slice_of(file))) >> 16));
    if (json_get(bundle->secrets, name)) {
        return name;
    }
    char *relative = mem_printf("./secrets/%s", file);
    char *path = mem_printf("%s/secrets/%s", bundle->folder, file);
    bool ok =
        (bundle->deployment->platform != PLATFORM_SWARM || contents.size < SWARM_MAX_SECRET_BYTES ||
         error_set(error, ERROR_TOO_LARGE, "%s has %zu bytes, and a Swarm secret under %d", file,
                   contents.size, SWARM_MAX_SECRET_BYTES)) &&
        file_replace(path, contents, COPY_MODE, error) &&
        (chmod(path, COPY_MODE) == 0 || error_errno(error, "cannot share %s", path));
    cJSON_AddStringToObject(cJSON_AddObjectToObject(bundle->secrets, name), "file", relative);
    free(path);
    free(relative);
    if (!ok) {
        free(name);
        return NULL;
    }
    return name;
}

void bundle_mount(cJSON *mounts, const char *secret, const char *target) {
    cJSON *mount = json_append_object(mounts);
    cJSON_AddStringToObject(mount, "source", secret);
    cJSON_AddStringToObject(mount, "target", target);
}

/* The version is the time of the last change: a hash of the contents would give a weak password
 * away. */
static bool copy_file(Bundle *bundle, const char *source, const char *file, const char *target,
                      cJSON *mounts, Error *error) {
    if (!source) {
        return true;
    }
    Buffer contents = {0};
    struct stat status;
    char *name = NULL;
    if (file_read(source, FILE_MAX_BYTES, &contents, error) &&
        (stat(source, &status) == 0 || error_errno(error, "cannot read %s", source))) {
        uint64_t version = wire_hash((Slice){(char *)&status.st_mtim, sizeof status.st_mtim});
        name = add_secret(bundle, file, buffer_slice(&contents), version, error);
    }
    bool ok = name != NULL;
    if (ok) {
        bundle_mount(mounts, name, target);
    }
    free(name);
    buffer_free(&contents);
    return ok;
}

static bool copy_own(Bundle *bundle, const Daemon *daemon, const char *source, const char *suffix,
                     const char *target, cJSON *mounts, Error *error) {
    char *file = mem_printf("%s.%s", daemon->service, suffix);
    bool ok = copy_file(bundle, source, file, target, mounts, error);
    free(file);
    return ok;
}

/* It holds a random key, so its hash gives nothing away. The health check needs ca.pem. */
static bool add_credentials(Bundle *bundle, const Daemon *daemon, cJSON *mounts, Error *error) {
    const Fleet *fleet = bundle->deployment->fleet;
    char *roots =
        fleet->security.tls_dir ? tls_authority_path(fleet->security.tls_dir, ".pem") : NULL;
    char *file = mem_printf("%s.credentials", daemon->service);
    char *target = tls_member_path("", daemon->id, ".credentials");
    char *name = NULL;
    Keyring keyring;
    Buffer text = {0};
    if (keyring_make(fleet, daemon->id, &keyring, error)) {
        keyring_print(&keyring, daemon->id, &text);
        name = add_secret(bundle, file, buffer_slice(&text), wire_hash(buffer_slice(&text)), error);
    }
    if (name) {
        bundle_mount(mounts, name, target + 1);
    }
    bool ok = name && copy_file(bundle, roots, "ca.pem", "ca.pem", mounts, error);
    buffer_free(&text);
    keyring_free(&keyring);
    free(name);
    free(target);
    free(file);
    free(roots);
    return ok;
}

/* Each key of `mqtt` that names a file, and that file's name in a container. */
static const char *const MQTT_FILES[][2] = {{"password_file", "mqtt-password"},
                                            {"ca_file", "mqtt-ca.pem"},
                                            {"cert_file", "mqtt.pem"},
                                            {"key_file", "mqtt.key"}};

bool bundle_add_files(Bundle *bundle, const Daemon *daemon, cJSON *mounts, Error *error) {
    bool ok = !security_has_secrets(&bundle->deployment->fleet->security) ||
              add_credentials(bundle, daemon, mounts, error);
    const MqttConfig *mqtt = daemon->mqtt ? daemon->mqtt : &(MqttConfig){0};
    const char *files[] = {mqtt->password_file, mqtt->ca_file, mqtt->cert_file, mqtt->key_file};
    for (size_t i = 0; ok && i < COUNT_OF(files); i++) {
        ok = copy_own(bundle, daemon, files[i], MQTT_FILES[i][1], MQTT_FILES[i][1], mounts, error);
    }
    return ok;
}

static void replace_text(cJSON *object, const char *key, const char *text) {
    if (cJSON_IsString(json_get(object, key))) {
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, cJSON_CreateString(text));
    }
}

static void move_address(cJSON *entry, const char *key, const Daemon *daemon,
                         const Address *address) {
    if (address && address->port) {
        char *text = mem_printf("%s:%u", daemon->service, address->port);
        replace_text(entry, key, text);
        free(text);
    }
}

static void adapt_entry(cJSON *entry, const Daemon *daemon, bool is_local) {
    if (is_local) {
        move_address(entry, "gossip", daemon, daemon->gossip);
        move_address(entry, "http", daemon, daemon->http);
        move_address(entry, "feed", daemon, daemon->feed);
    }
    cJSON_DeleteItemFromObjectCaseSensitive(entry, "listen");
    cJSON_AddStringToObject(entry, "listen", "0.0.0.0");
    for (size_t i = 0; i < COUNT_OF(MQTT_FILES); i++) {
        replace_text(json_get(entry, "mqtt"), MQTT_FILES[i][0], MQTT_FILES[i][1]);
    }
}

char *bundle_add_fleet(Bundle *bundle, Error *error) {
    const Fleet *fleet = bundle->deployment->fleet;
    cJSON *document = cJSON_Duplicate(fleet->document, true);
    cJSON *security = json_get(document, "security");
    /* Containers' addresses are never loopback, and must be spoken to as the owner's file says. */
    if (security && bundle->deployment->is_local) {
        json_set(security, "https",
                 cJSON_CreateBool(deployment_has_tls(bundle->deployment, PORT_HTTP)));
        json_set(security, "feed_tls",
                 cJSON_CreateBool(deployment_has_tls(bundle->deployment, PORT_FEED)));
    }
    for (size_t i = 0; i < daemon_count(fleet); i++) {
        Daemon daemon = daemon_at(fleet, i);
        adapt_entry(daemon.id ? cJSON_GetArrayItem(json_get(document, "agents"), (int)i)
                              : json_get(document, "coordinator"),
                    &daemon, bundle->deployment->is_local);
    }
    Buffer text = {0};
    json_print(document, true, &text);
    buffer_append_text(&text, "\n");
    char *name = add_secret(bundle, "fleet.json", buffer_slice(&text),
                            wire_hash(buffer_slice(&text)), error);
    buffer_free(&text);
    cJSON_Delete(document);
    return name;
}
