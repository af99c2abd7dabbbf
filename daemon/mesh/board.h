/* Values under keys that every agent of the fleet comes to hold. Of two under one key, that with
 * the higher (rank, hash) wins, so the order in which they spread does not matter.
 *
 * A note is a value that only one agent writes, under a topic and its id. Notes are for what is
 * small and seldom changes, since each change crosses every link. */
#pragma once

#include "daemon/mesh/mesh.h"

enum { BOARD_MAX_VALUE_BYTES = 16 << 20 };

/* Its slices are valid until the next event. */
typedef struct {
    const char *key;
    uint64_t rank; /* 0 when there is no value */
    uint64_t hash;
    Slice value;
} Posting;

/* Returns whether it won. */
bool board_post(Mesh *mesh, const char *key, uint64_t rank, Slice value);
Posting board_find(const Mesh *mesh, const char *key);
/* Grows whenever a value changes. */
uint64_t board_changes(const Mesh *mesh);
/* Visits the values that changed since board_changes() was `since`. `visit` posts nothing. */
void board_visit(const Mesh *mesh, uint64_t since,
                 void (*visit)(void *context, const Posting *posting), void *context);

/* Sets this agent's note. A topic holds no space. An empty note is like none. */
void board_post_note(Mesh *mesh, const char *topic, Slice note);
Slice board_note(const Mesh *mesh, const char *topic, const char *id);

void board_encode(const Mesh *mesh, Buffer *out);
void board_decode(Mesh *mesh, WireReader *reader);
