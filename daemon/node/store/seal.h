/* The trailer that ends every stored file and segment header: its kind, the format's version, and
 * a checksum of all that comes before. */
#pragma once

#include "proto/base/buffer.h"

enum { STATE_FORMAT = 1, SEAL_BYTES = 20 };

typedef enum { SEAL_MANIFEST, SEAL_SNAPSHOT, SEAL_SEGMENT } SealKind;

void seal_append(SealKind kind, Buffer *contents);
/* `contents` borrows from `sealed`. The error reads on from the file's name. */
bool seal_check(SealKind kind, Slice sealed, Slice *contents, Error *error);
/* Reads a sealed file into an empty buffer, less its seal. ERROR_NOT_FOUND if it is absent. */
bool seal_read_file(SealKind kind, const char *path, Buffer *contents, Error *error);
/* Seals `contents`, and replaces the file with them durably. */
bool seal_write_file(SealKind kind, const char *path, Buffer *contents, Error *error);
