/* The named graphs. Each depends only on the number of agents, so every process builds the same. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    GRAPH_RING,
    GRAPH_PATH,
    GRAPH_STAR,
    GRAPH_GRID,
    GRAPH_COMPLETE,
    GRAPH_EXPANDER,
} GraphKind;

/* Indexed by GraphKind, and ended by NULL. */
extern const char *const GRAPH_NAMES[];

/* News needs n / 2 hops round a ring, and about log n in an expander. */
static inline GraphKind graph_default(size_t n) {
    return n <= 32 ? GRAPH_RING : GRAPH_EXPANDER;
}

/* A symmetric n x n adjacency matrix with a false diagonal, for free(). */
bool *graph_new(GraphKind kind, size_t n);
