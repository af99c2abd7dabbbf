/* The file that says whose state a folder holds, and in which folder within it. Every call here
 * that names a folder blocks. */
#pragma once

#include "proto/base/json.h"
#include "proto/fleet/member.h"

typedef struct {
    char id[AGENT_ID_SIZE];
    uint64_t generation; /* the number of that folder; 0 until it is complete */
    cJSON *json;         /* all of it, as read; a snapshot of format 1 needs the rest */
} Manifest;

void manifest_free(Manifest *manifest);
bool manifest_decode(Slice text, Manifest *manifest, Error *error);

/* ERROR_NOT_FOUND when the folder holds no state. */
bool manifest_read(const char *state_folder, Manifest *manifest, Error *error);
/* After a failure the disk holds the old manifest or the new, and it is not known which. */
bool manifest_write(const char *state_folder, const Manifest *manifest, Error *error);

/* For free(). */
char *manifest_generation_folder(const char *state_folder, uint64_t generation);
/* Removes what interrupted work left behind: other generations, and temporary files in its own.
 * Anything else in the state folder may be the owner's. */
bool manifest_sweep(const char *state_folder, const Manifest *manifest, Error *error);
