#include "daemon/node/store/manifest.h"

#include "daemon/io/disk.h"
#include "daemon/node/store/seal.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define GENERATION_PREFIX "generation-"
#define TEMPORARY_MARK ".tmp"

Manifest manifest_copy(const Manifest *manifest) {
    Manifest copy = *manifest;
    copy.settings = cJSON_Duplicate(manifest->settings, true);
    copy.replaced = cJSON_Duplicate(manifest->replaced, true);
    copy.rebuild = cJSON_Duplicate(manifest->rebuild, true);
    return copy;
}

void manifest_free(Manifest *manifest) {
    cJSON_Delete(manifest->settings);
    cJSON_Delete(manifest->replaced);
    cJSON_Delete(manifest->rebuild);
    *manifest = (Manifest){0};
}

bool manifest_decode(Slice text, Manifest *manifest, Error *error) {
    cJSON *json = json_parse(text, error);
    if (!json) {
        return false;
    }
    Manifest borrowed = {
        .generation = json_get_count(json, "generation"),
        .settings = json_get(json, "settings"),
        .replaced = json_get(json, "replaced"),
        .rebuild = json_get(json, "rebuild"),
    };
    snprintf(borrowed.id, sizeof borrowed.id, "%s", json_get_text(json, "id"));
    bool is_whole = cJSON_IsObject(borrowed.settings);
    if (is_whole) {
        *manifest = manifest_copy(&borrowed);
    }
    cJSON_Delete(json);
    return is_whole || error_set(error, ERROR_MALFORMED, "it has no settings");
}

/* A folder with a generation has lost its manifest, which is written first. */
static void explain_absence(const char *state_folder, const char *path, Error *error) {
    uint64_t *generations = NULL;
    size_t count = 0;
    if (disk_list_numbered(state_folder, GENERATION_PREFIX, &generations, &count, error) && count) {
        error_format(error, ERROR_MALFORMED, "%s is damaged: %s is missing", state_folder, path);
    }
    free(generations);
}

bool manifest_read(const char *state_folder, Manifest *manifest, Error *error) {
    char *path = mem_printf("%s/manifest", state_folder);
    Buffer text = {0};
    bool read = seal_read_file(SEAL_MANIFEST, path, &text, error) &&
                (manifest_decode(buffer_slice(&text), manifest, error) ||
                 error_prefix(error, "%s is damaged", path));
    if (!read && error->kind == ERROR_NOT_FOUND) {
        explain_absence(state_folder, path, error);
    }
    buffer_free(&text);
    free(path);
    return read;
}

bool manifest_write(const char *state_folder, const Manifest *manifest, Error *error) {
    Manifest copy = manifest_copy(manifest);
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "id", copy.id);
    json_add_count(json, "generation", copy.generation);
    cJSON_AddItemToObject(json, "settings", copy.settings);
    cJSON_AddItemToObject(json, "replaced", copy.replaced);
    cJSON_AddItemToObject(json, "rebuild", copy.rebuild);
    Buffer text = {0};
    json_print(json, true, &text);
    buffer_append_text(&text, "\n");
    cJSON_Delete(json);

    char *path = mem_printf("%s/manifest", state_folder);
    bool written = seal_write_file(SEAL_MANIFEST, path, &text, error);
    free(path);
    buffer_free(&text);
    return written;
}

char *manifest_generation_folder(const char *state_folder, uint64_t generation) {
    return mem_printf("%s/" GENERATION_PREFIX "%" PRIu64, state_folder, generation);
}

bool manifest_sweep(const char *state_folder, const Manifest *manifest, Error *error) {
    uint64_t *generations = NULL;
    size_t count = 0;
    /* A killed process may have renamed the manifest without syncing the folder. */
    bool swept = file_sync_folder(state_folder, error) &&
                 disk_list_numbered(state_folder, GENERATION_PREFIX, &generations, &count, error);
    for (size_t i = 0; swept && i < count; i++) {
        char *folder = manifest_generation_folder(state_folder, generations[i]);
        if (generations[i] == manifest->generation) {
            disk_remove_matching(folder, TEMPORARY_MARK);
            swept = file_sync_folder(folder, error);
        } else {
            swept = file_remove_tree(folder, error);
        }
        free(folder);
    }
    free(generations);
    return swept;
}
