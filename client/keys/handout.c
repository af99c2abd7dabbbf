/* What follows from the owner's secrets: a file for each host, and a token for scrapers. */
#include "client/keys/key_files.h"
#include "client/keys/keys.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/fleet/keyring.h"
#include "proto/fleet/tls_names.h"

#include <stdlib.h>

/* Adds a rule for the file, and for its drafts, unless its folder has one. Frees `path`. */
static bool hide_from_git(char *path, Error *error) {
    const char *slash = strrchr(path, '/');
    char *rules_path = file_beside(path, ".gitignore");
    Buffer rule = {0};
    Buffer rules = {0};
    buffer_append_text(&rule, "/");
    for (const char *at = slash ? slash + 1 : path; *at; at++) {
        buffer_printf(&rule, strchr("\\*?[", *at) ? "\\%c" : "%c", *at);
    }
    buffer_append_text(&rule, "*");
    bool ok = !key_file_exists(rules_path) || key_file_read(rules_path, &rules, error);
    bool is_hidden = false;
    for (Slice rest = buffer_slice(&rules); rest.size > 0;) {
        Slice line = scan_trim(scan_line(&rest));
        is_hidden |= slice_equal(line, slice_of("*")) || slice_equal(line, buffer_slice(&rule));
    }
    /* Where this user cannot write, someone else keeps the secrets. */
    if (ok && !is_hidden) {
        bool ends_line = rules.size == 0 || scan_ends_line(buffer_slice(&rules));
        buffer_printf(&rules, "%s%s\n", ends_line ? "" : "\n", rule.data);
        file_replace(rules_path, buffer_slice(&rules), KEY_FILE_PUBLIC, &(Error){0});
    }
    buffer_free(&rules);
    buffer_free(&rule);
    free(rules_path);
    free(path);
    return ok;
}

/* Frees `path`. */
static bool refresh(char *path, Slice contents, cJSON *written, Error *error) {
    Buffer old = {0};
    bool ok =
        (key_file_read(path, &old, &(Error){0}) && slice_equal(buffer_slice(&old), contents)) ||
        key_file_write(path, contents, KEY_FILE_SECRET, written, error);
    buffer_free(&old);
    return hide_from_git(path, error) && ok;
}

bool keys_hand_out_to(const Fleet *fleet, const char *id, cJSON *written, Error *error) {
    if (!fleet->security.token_file) {
        return true;
    }
    Keyring keyring;
    Buffer text = {0};
    bool ok = keyring_make(fleet, id, &keyring, error);
    if (ok) {
        keyring_print(&keyring, id, &text);
        ok = refresh(keyring_path(fleet, id), buffer_slice(&text), written, error) &&
             hide_from_git(tls_member_path(fleet->security.tls_dir, id, ".key"), error);
    }
    buffer_free(&text);
    keyring_free(&keyring);
    return ok;
}

static bool write_monitor_token(const char *token_file, cJSON *written, Error *error) {
    char *owner = file_read_secret(token_file, error);
    if (!owner) {
        return false;
    }
    char token[DERIVED_TOKEN_SIZE];
    char *line = mem_printf("%s\n", token_derive(owner, DERIVED_MONITOR, "", token));
    bool ok = refresh(file_beside(token_file, "monitor-token"), slice_of(line), written, error);
    free(line);
    free(owner);
    return ok;
}

bool keys_hand_out(const Fleet *fleet, cJSON *written, Error *error) {
    const SecurityConfig *security = &fleet->security;
    const char *paths[TOKEN_KINDS];
    size_t count = key_file_token_paths(fleet, paths);
    bool ok = hide_from_git(tls_authority_path(security->tls_dir, ".key"), error) &&
              (!security->token_file || write_monitor_token(security->token_file, written, error));
    for (size_t i = 0; ok && i < count; i++) {
        ok = hide_from_git(mem_strdup(paths[i]), error);
    }
    for (size_t i = 0; ok && i < fleet->agent_count; i++) {
        ok = keys_hand_out_to(fleet, fleet->members[i].id, written, error);
    }
    return ok && (fleet->coordinator.port == 0 || keys_hand_out_to(fleet, NULL, written, error));
}
