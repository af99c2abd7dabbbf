#include "client/keys/keys.h"

#include "client/keys/authority.h"
#include "client/keys/key_files.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/fleet/tls_names.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Buffer root;
    Buffer key;
} Signer;

static bool signer_load(const char *tls_dir, const char *suffix, Signer *signer, Error *error) {
    char *roots_path = tls_authority_path(tls_dir, ".pem");
    char *key_path = tls_authority_path(tls_dir, suffix);
    Buffer roots = {0};
    bool ok = key_file_read(roots_path, &roots, error) &&
              key_file_read(key_path, &signer->key, error) &&
              (authority_find_root(buffer_slice(&roots), buffer_slice(&signer->key), &signer->root,
                                   error) ||
               error_prefix(error, "%s with %s", roots_path, key_path));
    buffer_free(&roots);
    free(key_path);
    free(roots_path);
    return ok || error_prefix(error, "cannot sign a certificate");
}

static bool issue(const char *tls_dir, const char *suffix, CertificateHolder holder, bool replace,
                  cJSON *written, Error *error) {
    char *path = tls_member_path(tls_dir, holder.id, ".pem");
    char *key_path = tls_member_path(tls_dir, holder.id, ".key");
    Signer signer = {0};
    Buffer key = {0};
    Buffer certificate = {0};
    bool ok = true;
    if (replace || !key_file_exists(path)) {
        ok = signer_load(tls_dir, suffix, &signer, error) &&
             key_file_provide(key_path, authority_make_key, replace, &key, written, error);
        holder.key = buffer_slice(&key);
        ok = ok &&
             (authority_certify(buffer_slice(&signer.root), buffer_slice(&signer.key), &holder,
                                &certificate, error) ||
              error_prefix(error, "%s", key_path)) &&
             key_file_write(path, buffer_slice(&certificate), KEY_FILE_PUBLIC, written, error);
    }
    buffer_free(&certificate);
    buffer_free(&key);
    buffer_free(&signer.key);
    buffer_free(&signer.root);
    free(key_path);
    free(path);
    return ok;
}

bool keys_make_member(const char *tls_dir, const char *id, const char *host, bool replace,
                      cJSON *written, Error *error) {
    return issue(tls_dir, ".key", (CertificateHolder){.id = id, .host = host}, replace, written,
                 error);
}

static bool issue_all(const Fleet *fleet, const char *suffix, bool replace, cJSON *written,
                      Error *error) {
    const char *tls_dir = fleet->security.tls_dir;
    for (size_t i = 0; i < fleet->agent_count; i++) {
        CertificateHolder agent = {.id = fleet->members[i].id, .host = fleet->members[i].http.host};
        if (!issue(tls_dir, suffix, agent, replace, written, error)) {
            return false;
        }
    }
    return fleet->coordinator.port == 0 ||
           issue(tls_dir, suffix, (CertificateHolder){.host = fleet->coordinator.host}, replace,
                 written, error);
}

bool keys_renew_members(const Fleet *fleet, const char *signer, cJSON *written, Error *error) {
    return issue_all(fleet, signer, true, written, error);
}

static bool refuse_orphans(const Fleet *fleet, const char *roots_path, Error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < fleet->agent_count; i++) {
        char *path = tls_member_path(fleet->security.tls_dir, fleet->members[i].id, ".pem");
        ok = !key_file_exists(path) ||
             error_set(error, ERROR_CONFLICT,
                       "%s exists, but its authority %s does not; put that back, or make "
                       "everything anew with `meshfit keygen --force`",
                       path, roots_path);
        free(path);
    }
    return ok;
}

static bool make_authority(const Fleet *fleet, bool replace, cJSON *written, Error *error) {
    char *path = tls_authority_path(fleet->security.tls_dir, ".pem");
    char *key_path = tls_authority_path(fleet->security.tls_dir, ".key");
    char *next_path = tls_authority_path(fleet->security.tls_dir, ".key.next");
    Buffer key = {0};
    Buffer root = {0};
    bool ok = true;
    if (replace || !key_file_exists(path)) {
        ok = (replace || refuse_orphans(fleet, path, error)) &&
             file_remove_tree(next_path, error) &&
             key_file_provide(key_path, authority_make_key, replace, &key, written, error) &&
             (authority_make_root(buffer_slice(&key), &root, error) ||
              error_prefix(error, "%s", key_path)) &&
             key_file_write(path, buffer_slice(&root), KEY_FILE_PUBLIC, written, error);
    }
    buffer_free(&root);
    buffer_free(&key);
    free(next_path);
    free(key_path);
    free(path);
    return ok;
}

static bool make_tokens(const Fleet *fleet, bool replace, cJSON *written, Error *error) {
    const char *paths[TOKEN_KINDS];
    size_t count = key_file_token_paths(fleet, paths);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        Buffer token = {0};
        char *next_path = mem_printf("%s.next", paths[i]);
        ok = (!replace || file_remove_tree(next_path, error)) &&
             key_file_provide(paths[i], key_file_token_line, replace, &token, written, error);
        free(next_path);
        buffer_free(&token);
    }
    return ok;
}

/* fleet.json keeps its credentials in fleet.secrets. */
static char *default_folder(const Fleet *fleet) {
    const char *slash = strrchr(fleet->path, '/');
    const char *name = slash ? slash + 1 : fleet->path;
    const char *dot = strrchr(name, '.');
    size_t length = dot && strcmp(dot, ".json") == 0 ? (size_t)(dot - name) : strlen(name);
    return mem_printf("%.*s.secrets", (int)length, name);
}

/* Returns whether any path was missing. */
static bool add_default_paths(cJSON *security, const char *folder) {
    static const char *const DEFAULTS[][2] = {{"token_file", "token"},
                                              {"read_token_file", "read-token"},
                                              {"feed_token_file", "feed-token"},
                                              {"tls_dir", "tls"}};
    bool is_changed = false;
    for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++) {
        if (!cJSON_IsString(json_get(security, DEFAULTS[i][0]))) {
            char *path = mem_printf("%s/%s", folder, DEFAULTS[i][1]);
            json_set(security, DEFAULTS[i][0], cJSON_CreateString(path));
            free(path);
            is_changed = true;
        }
    }
    return is_changed;
}

bool keys_make_all(Fleet **fleet, bool replace, bool https, cJSON *written, Error *error) {
    cJSON *document = cJSON_Duplicate((*fleet)->document, true);
    if (!cJSON_IsObject(json_get(document, "security"))) {
        json_set(document, "security", cJSON_CreateObject());
    }
    char *folder = default_folder(*fleet);
    bool uses_folder = add_default_paths(json_get(document, "security"), folder);
    bool turns_on_https = https && (*fleet)->security.https != TLS_ALWAYS;
    if (turns_on_https) {
        json_set(json_get(document, "security"), "https", cJSON_CreateTrue());
    }
    Fleet *secured = fleet_from_json(document, (*fleet)->path, error);
    bool ok = secured && make_tokens(secured, replace, written, error) &&
              make_authority(secured, replace, written, error) &&
              issue_all(secured, ".key", replace, written, error) &&
              keys_hand_out(secured, written, error);
    if (ok && (uses_folder || turns_on_https)) {
        ok = file_replace_json(secured->path, document, error);
        if (written) {
            cJSON_AddItemToArray(written, cJSON_CreateString(secured->path));
        }
    }
    fleet_free(ok ? *fleet : secured);
    *fleet = ok ? secured : *fleet;
    free(folder);
    cJSON_Delete(document);
    return ok;
}
