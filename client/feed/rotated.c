#include "client/feed/rotated.h"

#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { LEAST_DATE = 19700101, CHUNK_BYTES = 1 << 16 };

static const char PACKED[] = ".gz";

/* `rest` is what follows the log's name. */
static long long number_in(const char *rest) {
    if (!*rest || !strchr(".-_", *rest)) {
        return -1;
    }
    const char *end = rest + 1 + strspn(rest + 1, "0123456789-_");
    bool is_number = end > rest + 1 && (!*end || strcmp(end, PACKED) == 0);
    long long number = 0;
    for (; rest < end && number < 100000000000000; rest++) {
        number = *rest >= '0' && *rest <= '9' ? 10 * number + (*rest - '0') : number;
    }
    return is_number ? number : -1;
}

/* Until the packing ends, the plain file is still there. */
static bool is_being_packed(const char *path) {
    char *plain = mem_printf("%.*s", (int)(strlen(path) - strlen(PACKED)), path);
    bool exists = access(plain, F_OK) == 0;
    free(plain);
    return exists;
}

RotatedFiles rotated_list(const char *log_path, ino_t inode) {
    const char *slash = strrchr(log_path, '/');
    const char *log = slash ? slash + 1 : log_path;
    char *folder_path = file_beside(log_path, ".");
    DIR *folder = opendir(folder_path);
    free(folder_path);
    RotatedFiles files = {0};
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        const char *suffix = strrchr(name, '.');
        Rotated file = {.path = file_beside(log_path, name),
                        .number =
                            strncmp(name, log, strlen(log)) ? -1 : number_in(name + strlen(log)),
                        .is_packed = suffix && strcmp(suffix, PACKED) == 0};
        if (stat(file.path, &file.status) != 0 || !S_ISREG(file.status.st_mode) ||
            (file.status.st_ino != inode && strncmp(name, log, strcspn(log, ".")) != 0) ||
            (file.is_packed && file.number >= 0 && is_being_packed(file.path))) {
            free(file.path);
            continue;
        }
        files.items = mem_resize(files.items, files.count + 1, sizeof file);
        files.items[files.count++] = file;
    }
    if (folder) {
        closedir(folder);
    }
    return files;
}

void rotated_free(RotatedFiles *files) {
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
    }
    free(files->items);
}

int rotated_open(const Rotated *file) {
    if (!file->is_packed) {
        return open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    gzFile packed = gzopen(file->path, "rbe");
    FILE *copy = packed ? tmpfile() : NULL;
    bool ok = copy != NULL;
    char chunk[CHUNK_BYTES];
    for (int size; ok && (size = gzread(packed, chunk, sizeof chunk)) != 0;) {
        ok = size > 0 && fwrite(chunk, 1, (size_t)size, copy) == (size_t)size;
    }
    int descriptor = ok && fflush(copy) == 0 ? fcntl(fileno(copy), F_DUPFD_CLOEXEC, 0) : -1;
    if (copy) {
        fclose(copy);
    }
    gzclose(packed);
    return descriptor;
}

/* By their times, unless those tie or may be those of the packing. Then a later date is later, and
 * as with logrotate so is a lower count. */
bool rotated_came_later(const Rotated *a, const Rotated *b) {
    long long seconds = a->status.st_mtim.tv_sec - b->status.st_mtim.tv_sec;
    long long order = seconds ? seconds : a->status.st_mtim.tv_nsec - b->status.st_mtim.tv_nsec;
    if (a->number < 0 || b->number < 0 || (order != 0 && !a->is_packed && !b->is_packed)) {
        return order > 0;
    }
    return a->number >= LEAST_DATE ? a->number > b->number : a->number < b->number;
}
