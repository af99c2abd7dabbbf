#include "proto/base/file.h"

#include "proto/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unistr.h>

enum { READ_CHUNK_BYTES = 1 << 16, SECRET_MAX_BYTES = 1 << 16 };

static bool read_to_end(int descriptor, const char *path, size_t max_bytes, Buffer *out,
                        Error *error) {
    for (size_t total = 0; total <= max_bytes;) {
        size_t before = out->size;
        ssize_t count = read(descriptor, buffer_extend(out, READ_CHUNK_BYTES), READ_CHUNK_BYTES);
        buffer_truncate(out, before + (count > 0 ? (size_t)count : 0));
        total += out->size - before;
        if (count == 0) {
            return true;
        }
        if (count < 0 && errno != EINTR) {
            return error_errno(error, "%s", path);
        }
    }
    return error_set(error, ERROR_TOO_LARGE, "%s: larger than the limit of %zu bytes", path,
                     max_bytes);
}

bool file_read(const char *path, size_t max_bytes, Buffer *out, Error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return errno == ENOENT ? error_set(error, ERROR_NOT_FOUND, "%s: no such file", path)
                               : error_errno(error, "%s", path);
    }
    bool ok = read_to_end(descriptor, path, max_bytes, out, error);
    close(descriptor);
    return ok;
}

/* Into an empty `out`, a file that people write: it must be UTF-8, and loses its byte-order mark.
 */
static bool read_text(const char *path, size_t max_bytes, Buffer *out, Error *error) {
    if (!file_read(path, max_bytes, out, error)) {
        return false;
    }
    buffer_consume(out, strncmp(buffer_slice(out).data, "\uFEFF", 3) == 0 ? 3 : 0);
    const char *text = buffer_slice(out).data;
    const char *wrong = (const char *)u8_check((const uint8_t *)text, out->size);
    size_t line = 1;
    for (const char *at = text; wrong && at < wrong; at++) {
        line += *at == '\n';
    }
    return !wrong || error_set(error, ERROR_MALFORMED,
                               "%s: line %zu: not UTF-8 text; save the file as UTF-8", path, line);
}

cJSON *file_read_json(const char *path, size_t max_bytes, Error *error) {
    Buffer text = {0};
    cJSON *json = NULL;
    if (read_text(path, max_bytes, &text, error)) {
        json = json_parse(buffer_slice(&text), error);
        if (!json) {
            error_format_prefix(error, "%s", path);
        }
    }
    buffer_free(&text);
    return json;
}

char *file_read_secret(const char *path, Error *error) {
    Buffer text = {0};
    char *secret = NULL;
    if (read_text(path, SECRET_MAX_BYTES, &text, error)) {
        const char *start = buffer_slice(&text).data;
        start += strspn(start, " \t\r\n");
        size_t size = strcspn(start, "\r\n");
        while (size && (start[size - 1] == ' ' || start[size - 1] == '\t')) {
            size--;
        }
        if (size) {
            secret = slice_strdup((Slice){start, size});
        } else {
            error_format(error, ERROR_INVALID, "%s: the file is empty", path);
        }
    }
    buffer_free(&text);
    return secret;
}

static bool write_all(int descriptor, Slice contents) {
    for (size_t done = 0; done < contents.size;) {
        ssize_t count = write(descriptor, contents.data + done, contents.size - done);
        if (count < 0 && errno != EINTR) {
            return false;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool write_whole(const char *path, Slice contents, mode_t mode, bool durably) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    if (descriptor < 0) {
        return false;
    }
    bool ok = write_all(descriptor, contents) && (!durably || fsync(descriptor) == 0);
    return close(descriptor) == 0 && ok;
}

static bool sync_parent(const char *path, Error *error) {
    char *copy = mem_strdup(path);
    bool ok = file_sync_folder(dirname(copy), error);
    free(copy);
    return ok;
}

bool file_replace(const char *path, Slice contents, mode_t mode, Error *error) {
    struct stat existing;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        /* Such as /dev/stdout, which a rename would destroy. */
        return write_whole(path, contents, mode, false) ||
               error_errno(error, "cannot write %s", path);
    }
    char *resolved = realpath(path, NULL); /* so that a link stays a link */
    const char *target = resolved ? resolved : path;
    char *draft = mem_printf("%s.tmp", target);
    unlink(draft); /* a leftover would keep its own mode */
    bool ok = write_whole(draft, contents, mode, true) && rename(draft, target) == 0;
    if (!ok) {
        error_format_errno(error, "cannot write %s", path);
        unlink(draft);
    }
    ok = ok && sync_parent(target, error);
    free(draft);
    free(resolved);
    return ok;
}

bool file_replace_json(const char *path, const cJSON *json, Error *error) {
    Buffer text = {0};
    json_print(json, true, &text);
    buffer_append_text(&text, "\n");
    bool ok = file_replace(path, buffer_slice(&text), 0666, error);
    buffer_free(&text);
    return ok;
}

bool file_lock_for_edit(const char *path, Error *error) {
    char *real = realpath(path, NULL);
    int folder = real ? open(dirname(real), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    bool locked = (folder >= 0 && flock(folder, LOCK_EX) == 0) ||
                  error_errno(error, "cannot lock %s for editing", path);
    free(real);
    return locked;
}

bool file_make_folder(const char *path, mode_t mode, Error *error) {
    struct stat existing;
    if (stat(path, &existing) == 0) {
        return S_ISDIR(existing.st_mode) ||
               error_set(error, ERROR_INVALID, "%s: is not a folder", path);
    }
    char *copy = mem_strdup(path);
    const char *parent = dirname(copy);
    bool ok = strcmp(parent, path) == 0 || file_make_folder(parent, 0777, error);
    free(copy);
    if (ok && mkdir(path, mode) != 0 && errno != EEXIST) {
        return error_errno(error, "cannot make the folder %s", path);
    }
    return ok && sync_parent(path, error);
}

bool file_make_private_folder(const char *path, Error *error) {
    char *rules = mem_printf("%s/.gitignore", path);
    bool ok = file_make_folder(path, 0700, error) &&
              (access(rules, F_OK) == 0 || file_replace(rules, slice_of("*\n"), 0666, error));
    free(rules);
    return ok;
}

bool file_sync_folder(const char *path, Error *error) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = (descriptor >= 0 && fsync(descriptor) == 0) ||
              error_errno(error, "cannot sync the folder %s", path);
    if (descriptor >= 0) {
        close(descriptor);
    }
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

bool file_remove_tree(const char *path, Error *error) {
    enum { OPEN_FOLDERS = 16 };
    return nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           error_errno(error, "cannot remove %s", path);
}

char *file_beside(const char *file, const char *path) {
    const char *slash = strrchr(file, '/');
    if (path[0] == '/' || !slash) {
        return mem_strdup(path);
    }
    return mem_printf("%.*s/%s", (int)(slash - file), file, path);
}
