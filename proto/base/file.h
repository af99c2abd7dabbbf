/* Whole small files: the only I/O under proto/, since both programs need it. */
#pragma once

#include "proto/base/json.h"

#include <sys/types.h>

/* Appends the file to `out`. ERROR_NOT_FOUND if it does not exist. */
bool file_read(const char *path, size_t max_bytes, Buffer *out, Error *error);
cJSON *file_read_json(const char *path, size_t max_bytes, Error *error);
/* The file's first line, without surrounding blanks, for free(). An empty file is an error. */
char *file_read_secret(const char *path, Error *error);

/* Replaces the file durably and atomically: a crash leaves the old contents or the new. */
bool file_replace(const char *path, Slice contents, mode_t mode, Error *error);
bool file_replace_json(const char *path, const cJSON *json, Error *error);
/* Waits until no other process is editing a file in the folder that holds `path`, and keeps them
 * waiting until this process ends. The lock is the folder's, since an edit replaces the file. */
bool file_lock_for_edit(const char *path, Error *error);
/* Makes a folder and its parents, durably. */
bool file_make_folder(const char *path, mode_t mode, Error *error);
/* A folder for the owner alone, whose contents git ignores. */
bool file_make_private_folder(const char *path, Error *error);
/* Makes the names in a folder durable. */
bool file_sync_folder(const char *path, Error *error);
/* Removes a file, or a folder with all it holds. An absent path is no error. */
bool file_remove_tree(const char *path, Error *error);

/* `path` as seen from the folder that holds `file`, for free(). */
char *file_beside(const char *file, const char *path);
