#include "client/keys/key_files.h"

#include "client/keys/authority.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_BYTES = 1 << 20 };

/* A file that cannot be reached counts as there, so that nothing tries to replace it. */
bool key_file_exists(const char *path) {
    return access(path, F_OK) == 0 || errno != ENOENT;
}

bool key_file_read(const char *path, Buffer *out, Error *error) {
    return file_read(path, MAX_BYTES, out, error);
}

bool key_file_write(const char *path, Slice contents, mode_t mode, cJSON *written, Error *error) {
    char *copy = mem_strdup(path);
    const char *folder = dirname(copy);
    bool ok = (key_file_exists(folder) || file_make_private_folder(folder, error)) &&
              file_replace(path, contents, mode, error);
    free(copy);
    if (ok && written) {
        cJSON_AddItemToArray(written, cJSON_CreateString(path));
    }
    return ok;
}

bool key_file_provide(const char *path, KeyMaker make, bool replace, Buffer *out, cJSON *written,
                      Error *error) {
    if (!replace && key_file_exists(path)) {
        return key_file_read(path, out, error);
    }
    return make(out, error) &&
           key_file_write(path, buffer_slice(out), KEY_FILE_SECRET, written, error);
}

bool key_file_token_line(Buffer *out, Error *error) {
    bool ok = authority_make_token(out, error);
    buffer_append_text(out, "\n");
    return ok;
}

size_t key_file_token_paths(const Fleet *fleet, const char *paths[TOKEN_KINDS]) {
    const SecurityConfig *security = &fleet->security;
    const char *all[] = {security->token_file, security->read_token_file,
                         security->feed_token_file};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        bool is_new = all[i] != NULL;
        for (size_t j = 0; is_new && j < count; j++) {
            is_new = strcmp(paths[j], all[i]) != 0;
        }
        if (is_new) {
            paths[count++] = all[i];
        }
    }
    return count;
}
