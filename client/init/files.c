#include "client/init/files.h"

#include "client/common/source.h"
#include "proto/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    const char *name; /* as the user gave it; borrowed */
    char *path;       /* to open */
    FILE *copy;       /* of a pipe; else NULL */
} InputFile;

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

static void *open_pass(const Input *input, const Dialect *dialect, const ModelSpec *spec,
                       const NameList *expected, Error *error) {
    const InputFile *file = input->state;
    Source *source = source_open(file->path, dialect, spec, NULL, error);
    for (size_t i = 0; source && expected && i < expected->count; i++) {
        source_expect(source, expected->items[i]);
    }
    return source;
}

static bool next_record(void *pass, Record *record, Error *error) {
    return source_next_record(pass, record, error);
}

static const Dialect *found_dialect(const void *pass) {
    return source_found_dialect(pass);
}

static bool next_rows(void *pass, const Rows **rows, Error *error) {
    return source_next_rows(pass, rows, error);
}

/* An error calls the file by the user's name for it. */
static bool close_pass(const Input *input, void *pass, Error *error) {
    const InputFile *file = input->state;
    bool ok = pass && error->kind == ERROR_NONE;
    /* Rows with a missing value are in the table of columns. Rejected ones need their lines. */
    if (ok && source_counts(pass)->rejected) {
        source_report(file->name, source_counts(pass));
    }
    source_close(pass);
    size_t length = strlen(file->path);
    if (!ok && file->copy && strncmp(error->message, file->path, length) == 0) {
        Error original = *error;
        error_format(error, original.kind, "%s%s", file->name, original.message + length);
    }
    return ok;
}

static void free_file(Input *input) {
    InputFile *file = input->state;
    if (file->copy) {
        fclose(file->copy);
    }
    free(file->path);
    free(file);
}

bool input_files_open(const char *const *names, size_t count, Inputs *files, Error *error) {
    static const InputKind KIND = {open_pass, next_record, found_dialect,
                                   next_rows, close_pass,  free_file};
    *files = (Inputs){mem_alloc(count, sizeof(Input)), 0};
    bool ok = true;
    while (ok && files->count < count) {
        InputFile *file = mem_alloc(1, sizeof *file);
        file->name = names[files->count];
        ok = open_file(file, error);
        files->items[files->count++] = (Input){&KIND, file->name, file};
    }
    return ok;
}
