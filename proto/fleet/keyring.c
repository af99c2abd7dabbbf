#include "proto/fleet/keyring.h"

#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/fleet/tls_names.h"

#include <gnutls/gnutls.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    KEYRING_VERSION = 1,
    MAX_FILE_BYTES = 1 << 20,
    MAX_KNOWN = 2 * BEARER_NOBODY * TOKENS_MAX_COUNT,
};

const char *const BEARER_NAMES[] = {"own token",     "own read-token", "own feed-token",
                                    "owner's token", "read-token",     "feed-token",
                                    "monitor-token", "coordinator",    NULL};

static const char *const OWN_KEYS[OWN_TOKEN_COUNT] = {"token", "read_token", "feed_token"};

static void know(Keyring *keyring, Bearer bearer, const char *token) {
    keyring->known = mem_resize(keyring->known, keyring->known_count + 1, sizeof(KnownToken));
    KnownToken *known = &keyring->known[keyring->known_count++];
    known->bearer = bearer;
    token_digest(slice_of(token), known->digest);
}

static void know_descendants(Keyring *keyring, const char *owner, const char *holder) {
    static const Derivation OWN[] = {DERIVED_OWN, DERIVED_OWN_READ, DERIVED_OWN_FEED};
    char token[DERIVED_TOKEN_SIZE];
    for (Bearer bearer = BEARER_OWN; bearer <= BEARER_OWN_FEEDER; bearer++) {
        know(keyring, bearer, token_derive(owner, OWN[bearer], holder, token));
        keyring->own[bearer] = keyring->own[bearer] ? keyring->own[bearer] : mem_strdup(token);
    }
    know(keyring, BEARER_MONITOR, token_derive(owner, DERIVED_MONITOR, "", token));
    char name[TLS_NAME_SIZE];
    char coordinator[DERIVED_TOKEN_SIZE];
    token_derive(owner, DERIVED_OWN, tls_member_name(NULL, name), coordinator);
    know(keyring, BEARER_COORDINATOR, token_derive(coordinator, DERIVED_PASS, holder, token));
}

static bool know_file(Keyring *keyring, const char *path, Bearer bearer, const char *holder,
                      Error *error) {
    Tokens tokens;
    bool ok = tokens_load(path, &tokens, error);
    for (size_t i = 0; ok && i < tokens.count; i++) {
        char pass[DERIVED_TOKEN_SIZE];
        know(keyring, bearer, tokens.items[i]);
        know(keyring, bearer, token_derive(tokens.items[i], DERIVED_PASS, holder, pass));
        if (bearer == BEARER_OWNER) {
            know_descendants(keyring, tokens.items[i], holder);
        }
    }
    tokens_free(&tokens);
    return ok;
}

/* Frees `path`. */
static bool read_pem(char *path, char **text, Error *error) {
    Buffer contents = {0};
    bool ok = file_read(path, MAX_FILE_BYTES, &contents, error);
    *text = slice_strdup(buffer_slice(&contents));
    buffer_free(&contents);
    free(path);
    return ok;
}

static bool needs_certificate(const Fleet *fleet, const char *id) {
    return security_uses_tls(fleet, id, id ? PORT_GOSSIP : PORT_HTTP, &fleet->coordinator);
}

static bool read_identity(const Fleet *fleet, const char *id, TlsIdentity *tls, Error *error) {
    const char *folder = fleet->security.tls_dir;
    char *certificate = tls_member_path(folder, id, ".pem");
    bool has_own = needs_certificate(fleet, id) || access(certificate, F_OK) == 0;
    free(certificate);
    return read_pem(tls_authority_path(folder, ".pem"), &tls->authorities, error) &&
           (!has_own || (read_pem(tls_member_path(folder, id, ".pem"), &tls->certificate, error) &&
                         read_pem(tls_member_path(folder, id, ".key"), &tls->key, error)));
}

bool keyring_make(const Fleet *fleet, const char *id, Keyring *keyring, Error *error) {
    const SecurityConfig *security = &fleet->security;
    char holder[TLS_NAME_SIZE];
    tls_member_name(id, holder);
    *keyring = (Keyring){0};
    return know_file(keyring, security->token_file, BEARER_OWNER, holder, error) &&
           know_file(keyring, security->read_token_file, BEARER_READER, holder, error) &&
           know_file(keyring, id ? security->feed_token_file : NULL, BEARER_FEEDER, holder,
                     error) &&
           (!security->tls_dir || read_identity(fleet, id, &keyring->tls, error));
}

static void add_text(cJSON *json, const char *key, const char *text) {
    if (text) {
        cJSON_AddStringToObject(json, key, text);
    }
}

void keyring_print(const Keyring *keyring, const char *id, Buffer *out) {
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "version", KEYRING_VERSION);
    add_text(json, "agent", id);
    for (size_t i = 0; i < OWN_TOKEN_COUNT; i++) {
        add_text(json, OWN_KEYS[i], keyring->own[i]);
    }
    cJSON *accepts = cJSON_AddArrayToObject(json, "accepts");
    for (size_t i = 0; i < keyring->known_count; i++) {
        cJSON *known = json_append_object(accepts);
        add_text(known, "sha256", keyring->known[i].digest);
        add_text(known, "as", BEARER_NAMES[keyring->known[i].bearer]);
    }
    add_text(json, "authorities", keyring->tls.authorities);
    add_text(json, "certificate", keyring->tls.certificate);
    add_text(json, "key", keyring->tls.key);
    json_print(json, true, out);
    buffer_append_text(out, "\n");
    cJSON_Delete(json);
}

static void read_known(JsonNode node, Keyring *keyring) {
    keyring->known_count = json_array(json_require(node), MAX_KNOWN);
    keyring->known = mem_alloc(keyring->known_count, sizeof(KnownToken));
    for (size_t i = 0; i < keyring->known_count; i++) {
        JsonNode entry = json_element(node, i);
        KnownToken *known = &keyring->known[i];
        snprintf(known->digest, sizeof known->digest, "%s",
                 json_text(json_require(json_member(entry, "sha256")), ""));
        known->bearer = json_choice(json_require(json_member(entry, "as")), BEARER_NAMES, 0);
    }
}

static char *read_secret(JsonNode root, const char *key, bool is_needed) {
    JsonNode node = json_member(root, key);
    return is_needed ? json_text_copy(json_require(node)) : NULL;
}

bool keyring_read(const Fleet *fleet, const char *id, const char *path, Keyring *keyring,
                  Error *error) {
    *keyring = (Keyring){0};
    cJSON *json = file_read_json(path, MAX_FILE_BYTES, error);
    if (!json) {
        return false;
    }
    JsonNode root = json_root(json, "", error);
    json_count(json_require(json_member(root, "version")), 0, KEYRING_VERSION, KEYRING_VERSION);
    const char *agent = json_text(json_member(root, "agent"), "");
    if (strcmp(agent, id ? id : "") != 0) {
        json_fail(root, "these are the credentials of %s", *agent ? agent : "the coordinator");
    }
    for (size_t i = 0; i < OWN_TOKEN_COUNT; i++) {
        keyring->own[i] = read_secret(root, OWN_KEYS[i], fleet->security.token_file);
    }
    read_known(json_member(root, "accepts"), keyring);
    keyring->tls.authorities = read_secret(root, "authorities", fleet->security.tls_dir);
    keyring->tls.certificate = read_secret(root, "certificate", needs_certificate(fleet, id));
    keyring->tls.key = read_secret(root, "key", needs_certificate(fleet, id));
    bool ok = json_ok(root) || error_prefix(error, "%s", path);
    cJSON_Delete(json);
    return ok;
}

void keyring_free(Keyring *keyring) {
    for (size_t i = 0; i < OWN_TOKEN_COUNT; i++) {
        free(keyring->own[i]);
    }
    free(keyring->known);
    free(keyring->tls.authorities);
    free(keyring->tls.certificate);
    free(keyring->tls.key);
    *keyring = (Keyring){0};
}

static char *path_beside(const char *file, const char *folder, const char *id) {
    char *name = tls_member_path(folder, id, ".credentials");
    char *path = file_beside(file, name);
    free(name);
    return path;
}

char *keyring_path(const Fleet *fleet, const char *id) {
    return path_beside(fleet->security.token_file, "hosts", id);
}

static char *if_there(char *path) {
    if (access(path, F_OK) != 0) {
        free(path);
        return NULL;
    }
    return path;
}

char *keyring_find(const Fleet *fleet, const char *id) {
    const char *token_file = fleet->security.token_file;
    char *path =
        security_has_secrets(&fleet->security) ? if_there(path_beside(fleet->path, ".", id)) : NULL;
    return path || !token_file || access(token_file, F_OK) == 0 ? path
                                                                : if_there(keyring_path(fleet, id));
}

Bearer keyring_bearer(const Keyring *keyring, Slice token) {
    char offered[TOKEN_DIGEST_SIZE];
    token_digest(token, offered);
    Bearer bearer = BEARER_NOBODY;
    for (size_t i = keyring->known_count; i-- > 0;) { /* the first wins, if two files agree */
        if (gnutls_memcmp(offered, keyring->known[i].digest, sizeof offered) == 0) {
            bearer = keyring->known[i].bearer;
        }
    }
    return bearer;
}
