#include "client/feed/tail.h"

#include "client/feed/rotated.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RECENT_BYTES = 1024, READ_BYTES = 1 << 18 };

static void use_file(Tail *tail, int descriptor) {
    if (tail->descriptor >= 0) {
        close(tail->descriptor);
    }
    struct stat status;
    tail->descriptor = descriptor;
    tail->is_packed = false;
    tail->inode = descriptor >= 0 && fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

void tail_close(Tail *tail) {
    use_file(tail, -1);
    buffer_free(&tail->recent);
}

static void use_rotated(Tail *tail, int descriptor, const Rotated *file) {
    use_file(tail, descriptor);
    tail->inode = file->status.st_ino;
    tail->is_packed = file->is_packed;
}

static int open_log(const Tail *tail) {
    return open(tail->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool read_at(int descriptor, uint64_t offset, size_t size, Buffer *bytes) {
    buffer_truncate(bytes, 0);
    ssize_t count = pread(descriptor, buffer_extend(bytes, size), size, (off_t)offset);
    buffer_truncate(bytes, count > 0 ? (size_t)count : 0);
    return count >= 0;
}

static bool holds_recent(const Tail *tail, int descriptor) {
    Buffer bytes = {0};
    bool same = read_at(descriptor, tail->offset - tail->recent.size, tail->recent.size, &bytes) &&
                slice_equal(buffer_slice(&bytes), buffer_slice(&tail->recent));
    buffer_free(&bytes);
    return same;
}

/* The file that holds what was last read: one with the same inode, or else a copy. It is then open
 * as `*descriptor`. */
static const Rotated *find_holder(const Tail *tail, const RotatedFiles *files, bool by_inode,
                                  int *descriptor) {
    /* A header alone would match the older files of the log too. */
    bool telling = tail->offset > RECENT_BYTES || scan_count(buffer_slice(&tail->recent), '\n') > 1;
    for (const Rotated *file = files->items; files->items && file < files->items + files->count;
         file++) {
        bool may_hold = by_inode ? file->status.st_ino == tail->inode : telling;
        *descriptor = may_hold ? rotated_open(file) : -1;
        if (*descriptor >= 0 && holds_recent(tail, *descriptor)) {
            return file;
        }
        if (*descriptor >= 0) {
            close(*descriptor);
        }
    }
    return NULL;
}

static bool find_again(Tail *tail, bool by_inode) {
    RotatedFiles files = rotated_list(tail->path, (ino_t)tail->inode);
    int descriptor = -1;
    const Rotated *file = find_holder(tail, &files, by_inode, &descriptor);
    bool is_found = file != NULL;
    if (is_found) {
        use_rotated(tail, descriptor, file);
        tail->in_copy |= !by_inode;
    }
    rotated_free(&files);
    return is_found;
}

/* Moves to the file now at the log's path, if it holds what was last read. */
static bool find_at_path(Tail *tail) {
    int descriptor = open_log(tail);
    if (descriptor >= 0 && holds_recent(tail, descriptor)) {
        use_file(tail, descriptor);
        return true;
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
    return false;
}

bool tail_resume(Tail *tail, uint64_t offset) {
    if (!find_again(tail, true) && !find_at_path(tail) && !find_again(tail, false)) {
        return false;
    }
    size_t size = size_min(offset, RECENT_BYTES);
    tail->offset = offset;
    return read_at(tail->descriptor, offset - size, size, &tail->recent) &&
           tail->recent.size == size;
}

/* The file in hand among the rotated ones, if it is there: itself, or with `unpacks` a packed copy.
 */
static Rotated place_in_hand(const Tail *tail, const RotatedFiles *files, bool unpacks) {
    Rotated current = {.status.st_mtim = tail->saved, .number = -1};
    if (tail->descriptor < 0 || fstat(tail->descriptor, &current.status) != 0) {
        return current;
    }
    for (size_t i = 0; i < files->count; i++) {
        if (files->items[i].status.st_ino == tail->inode) {
            return files->items[i];
        }
    }
    int descriptor = -1;
    const Rotated *copy = unpacks ? find_holder(tail, files, false, &descriptor) : NULL;
    if (copy) {
        close(descriptor);
    }
    return copy && copy->is_packed ? *copy : current;
}

/* The oldest rotated file that is newer than the one in hand: the log went round more than once. */
static const Rotated *find_missed(const Tail *tail, const RotatedFiles *files, bool unpacks) {
    Rotated current = place_in_hand(tail, files, unpacks);
    const Rotated *best = NULL;
    for (size_t i = 0; i < files->count; i++) {
        const Rotated *file = &files->items[i];
        if (file->number >= 0 && (unpacks || !file->is_packed) &&
            rotated_came_later(file, &current) && (!best || rotated_came_later(best, file))) {
            best = file;
        }
    }
    return best;
}

bool tail_next_file(Tail *tail, Error *error) {
    RotatedFiles files = rotated_list(tail->path, (ino_t)tail->inode);
    const Rotated *missed = find_missed(tail, &files, true);
    int descriptor = missed ? rotated_open(missed) : -1;
    bool ok = !missed || descriptor >= 0 || error_errno(error, "%s cannot be read", missed->path);
    if (ok) {
        use_rotated(tail, descriptor, missed ? missed : &(Rotated){0});
        tail->in_copy &= missed != NULL;
        tail->offset = 0;
        buffer_truncate(&tail->recent, 0);
    }
    rotated_free(&files);
    return ok;
}

/* A writer may go on with a renamed file for a while, so the new one must hold something. */
static bool writer_moved_on(const Tail *tail) {
    struct stat status;
    if (tail->is_packed) {
        return true;
    }
    if (stat(tail->path, &status) == 0 && (status.st_ino == tail->inode || status.st_size > 0)) {
        return status.st_ino != tail->inode;
    }
    bool is_removed = fstat(tail->descriptor, &status) == 0 && status.st_nlink == 0;
    RotatedFiles files = rotated_list(tail->path, (ino_t)tail->inode);
    const Rotated *missed = find_missed(tail, &files, false);
    bool has_moved = missed && missed->status.st_size > 0;
    for (size_t i = 0; is_removed && i < files.count; i++) {
        has_moved |= files.items[i].is_packed;
    }
    rotated_free(&files);
    return has_moved;
}

static TailEvent at_end_of_file(Tail *tail) {
    struct stat status;
    if (fstat(tail->descriptor, &status) == 0 && status.st_nlink == 0 && tail->offset > 0 &&
        !tail->is_packed && find_at_path(tail)) {
        return TAIL_IDLE; /* the log was replaced by a longer version of itself */
    }
    return tail->in_copy ? TAIL_CUT : TAIL_FINISHED;
}

TailEvent tail_read(Tail *tail, Buffer *bytes, Error *error) {
    if (tail->descriptor < 0) {
        use_file(tail, open_log(tail));
    }
    if (tail->descriptor < 0 && errno == ENOENT) {
        return TAIL_IDLE;
    }
    /* Asked first, so that an empty read below means that nothing is left. */
    bool moved_on = tail->descriptor >= 0 && writer_moved_on(tail);
    Slice recent = buffer_slice(&tail->recent);
    if (tail->descriptor < 0 ||
        !read_at(tail->descriptor, tail->offset - recent.size, recent.size + READ_BYTES, bytes)) {
        error_format_errno(error, "cannot be read");
        return TAIL_ERROR;
    }
    if (bytes->size < recent.size || memcmp(bytes->data, recent.data, recent.size) != 0) {
        return find_again(tail, false) ? TAIL_IDLE : TAIL_CUT;
    }
    if (bytes->size == recent.size) {
        return moved_on ? at_end_of_file(tail) : TAIL_IDLE;
    }
    size_t kept = size_min(bytes->size, RECENT_BYTES);
    buffer_truncate(&tail->recent, 0);
    buffer_append(&tail->recent, bytes->data + bytes->size - kept, kept);
    buffer_consume(bytes, recent.size);
    tail->offset += bytes->size;
    return TAIL_BYTES;
}
