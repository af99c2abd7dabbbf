#include "client/common/output.h"

#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Beside the operands, these name files that a command reads. */
static const char *const INPUT_OPTIONS[] = {"config", "model", "test", "token-file", "ca-file"};

static bool is_same_file(const char *path, const struct stat *other) {
    struct stat status;
    return stat(path, &status) == 0 && status.st_dev == other->st_dev &&
           status.st_ino == other->st_ino;
}

static bool is_input(const Arguments *arguments, const struct stat *file) {
    bool found = false;
    for (size_t i = 0; i < cli_operand_count(arguments); i++) {
        found |= is_same_file(cli_operands(arguments)[i], file);
    }
    for (size_t k = 0; k < COUNT_OF(INPUT_OPTIONS); k++) {
        for (size_t i = 0; cli_text_at(arguments, INPUT_OPTIONS[k], i); i++) {
            found |= is_same_file(cli_text_at(arguments, INPUT_OPTIONS[k], i), file);
        }
    }
    return found;
}

bool output_check(const Arguments *arguments, const char *option, Error *error) {
    const char *path = cli_text(arguments, option);
    if (!path) {
        return true;
    }
    struct stat status;
    if (stat(path, &status) != 0) {
        char *folder = file_beside(path, ".");
        bool ok = access(folder, W_OK) == 0 || error_errno(error, "cannot write %s", path);
        free(folder);
        return ok;
    }
    if (S_ISDIR(status.st_mode)) {
        return error_set(error, ERROR_USAGE, "--%s: %s is a folder", option, path);
    }
    return !is_input(arguments, &status) ||
           error_set(error, ERROR_USAGE, "--%s: %s is one of the files to read", option, path);
}
