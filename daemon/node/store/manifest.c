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

void manifest_free(Manifest *manifest) {
    cJSON_Delete(manifest->json);
    *manifest = (Manifest){0};
}

bool manifest_decode(Slice text, Manifest *manifest, Error *error) {
    cJSON *json = json_parse(text, error);
    *manifest = (Manifest){.generation = json_get_count(json, "generation"), .json = json};
    snprintf(manifest->id, sizeof manifest->id, "%s", json_get_text(json, "id"));
    return json != NULL;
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
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "id", manifest->id);
    json_add_count(json, "generation", manifest->generation);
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
