/* Files that can be read more than once. A pipe is first copied to a temporary file with no name,
 * which therefore cannot be left behind. */
#pragma once

#include "client/common/source.h"

#include <stdio.h>

typedef struct {
    const char *name; /* as the user gave it; borrowed */
    char *path;       /* to open */
    FILE *copy;       /* of a pipe; else NULL */
} InputFile;

typedef struct {
    InputFile *items;
    size_t count;
} InputFiles;

/* Free `files` also after an error. */
bool input_files_open(const char *const *names, size_t count, InputFiles *files, Error *error);
void input_files_free(InputFiles *files);

/* Closes the source, which may be NULL, after its last read. False if that or its opening failed,
 * and then the error calls the file by the user's name for it. */
bool input_file_close(const InputFile *file, Source *source, Error *error);
