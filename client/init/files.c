#include "client/init/files.h"

#include "client/common/source.h"
#include "proto/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_pipe(const char *path) {
    struct stat status;
    return strcmp(path, "-") == 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

/* The copy stays open until the process ends. */
static bool copy_pipe(Input *file, FILE *from, Error *error) {
    char chunk[1 << 16];
    FILE *copy = tmpfile();
    bool written = copy != NULL;
    for (size_t size; written && (size = fread(chunk, 1, sizeof chunk, from)) > 0;) {
        written = fwrite(chunk, 1, size, copy) == size;
    }
    if (!written || ferror(from) || fflush(copy) != 0) {
        return error_errno(error, "%s: cannot copy it to a temporary file", file->name);
    }
    free(file->state);
    file->state = mem_printf("/proc/self/fd/%d", fileno(copy));
    file->reads_once = false;
    return true;
}

static bool open_pipe(Input *file, Error *error) {
    if (strcmp(file->state, "-") == 0) {
        return copy_pipe(file, stdin, error);
    }
    FILE *from = fopen(file->state, "rbe");
    if (!from) {
        return error_errno(error, "%s", file->name);
    }
    bool ok = copy_pipe(file, from, error);
    fclose(from);
    return ok;
}

Inputs input_files(const char *const *names, size_t count) {
    Inputs files = {mem_alloc(count, sizeof(Input)), count};
    for (size_t i = 0; i < count; i++) {
        files.items[i] = (Input){&FILE_INPUT, source_name(names[i]), mem_strdup(names[i]),
                                 .reads_once = is_pipe(names[i])};
    }
    return files;
}

bool input_files_open(const char *const *names, size_t count, Inputs *files, Error *error) {
    *files = input_files(names, count);
    for (size_t i = 0; i < count; i++) {
        if (files->items[i].reads_once && !open_pipe(&files->items[i], error)) {
            return false;
        }
    }
    return true;
}
