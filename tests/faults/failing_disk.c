/* Stands between meshfitd and the disk. Of all writes, syncs, truncations and renames, counted
 * from 1, FAIL_COUNT in a row fail from number FAIL_AT on. Each failure is named on stderr. */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The linker's --wrap prescribes these symbols. */
#define WRAP(result, name, parameters)                      \
    result real_##name parameters __asm__("__real_" #name); \
    result wrap_##name parameters __asm__("__wrap_" #name); \
    result wrap_##name parameters

static long setting(const char *name) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static bool must_fail(const char *call, int cause) {
    static atomic_long calls;
    long past = ++calls - setting("FAIL_AT");
    if (past < 0 || past >= setting("FAIL_COUNT")) {
        return false;
    }
    fprintf(stderr, "injected a failed %s\n", call);
    errno = cause;
    return true;
}

static bool is_stored(int descriptor) {
    struct stat status;
    return descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

/* A write that fails leaves half of its bytes behind. */

WRAP(ssize_t, write, (int descriptor, const void *bytes, size_t size)) {
    bool fails = is_stored(descriptor) && must_fail("write", ENOSPC);
    ssize_t written = real_write(descriptor, bytes, fails ? size / 2 : size);
    return fails ? -1 : written;
}

WRAP(ssize_t, pwrite, (int descriptor, const void *bytes, size_t size, off_t offset)) {
    bool fails = must_fail("write", ENOSPC);
    ssize_t written = real_pwrite(descriptor, bytes, fails ? size / 2 : size, offset);
    return fails ? -1 : written;
}

WRAP(int, fsync, (int descriptor)) {
    return must_fail("sync", EIO) ? -1 : real_fsync(descriptor);
}

WRAP(int, fdatasync, (int descriptor)) {
    return must_fail("sync", EIO) ? -1 : real_fdatasync(descriptor);
}

WRAP(int, ftruncate, (int descriptor, off_t size)) {
    return must_fail("truncation", EIO) ? -1 : real_ftruncate(descriptor, size);
}

WRAP(int, rename, (const char *from, const char *to)) {
    return must_fail("rename", EIO) ? -1 : real_rename(from, to);
}
