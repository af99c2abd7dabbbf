/* The earlier files of a log, which lie beside it as LOG.1, LOG.2.gz or LOG-20240131.gz. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

typedef struct {
    char *path;
    struct stat status;
    long long number; /* in its name; -1 if it has none, as a copy such as LOG.bak */
    bool is_packed;
} Rotated;

typedef struct {
    Rotated *items;
    size_t count;
} RotatedFiles;

/* The files beside the log whose names start like its own, or that have this inode. */
RotatedFiles rotated_list(const char *log_path, ino_t inode);
void rotated_free(RotatedFiles *files);
/* A descriptor for its text, which for a packed file is a temporary copy; or -1. */
int rotated_open(const Rotated *file);
bool rotated_came_later(const Rotated *a, const Rotated *b);
