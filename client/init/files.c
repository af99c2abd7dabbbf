#include "client/init/files.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool copy_pipe(InputFile *file, FILE *from, Error *error) {
    char chunk[1 << 16];
    file->copy = tmpfile();
    bool written = file->copy != NULL;
    for (size_t size; written && (size = fread(chunk, 1, sizeof chunk, from)) > 0;) {
        written = fwrite(chunk, 1, size, file->copy) == size;
    }
    if (!written || ferror(from) || fflush(file->copy) != 0) {
        return error_errno(error, "%s: cannot copy it to a temporary file", file->name);
    }
    file->path = mem_printf("/proc/self/fd/%d", fileno(file->copy));
    return true;
}

static bool open_file(InputFile *file, Error *error) {
    if (strcmp(file->name, "-") == 0) {
        file->name = "standard input";
        return copy_pipe(file, stdin, error);
    }
    struct stat status;
    if (stat(file->name, &status) != 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) {
        file->path = mem_strdup(file->name);
        return true;
    }
    FILE *from = fopen(file->name, "rbe");
    if (!from) {
        return error_errno(error, "%s", file->name);
    }
    bool ok = copy_pipe(file, from, error);
    fclose(from);
    return ok;
}

bool input_files_open(const char *const *names, size_t count, InputFiles *files, Error *error) {
    *files = (InputFiles){mem_alloc(count, sizeof(InputFile)), count};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        files->items[i].name = names[i];
        ok = open_file(&files->items[i], error);
    }
    return ok;
}

void input_files_free(InputFiles *files) {
    for (size_t i = 0; i < files->count; i++) {
        if (files->items[i].copy) {
            fclose(files->items[i].copy);
        }
        free(files->items[i].path);
    }
    free(files->items);
    *files = (InputFiles){0};
}

bool input_file_close(const InputFile *file, Source *source, Error *error) {
    if (source) {
        source_close(source);
    }
    if (source && error->kind == ERROR_NONE) {
        return true;
    }
    size_t length = strlen(file->path);
    if (file->copy && strncmp(error->message, file->path, length) == 0) {
        Error original = *error;
        error_format(error, original.kind, "%s%s", file->name, original.message + length);
    }
    return false;
}
