/* Members, addresses and weights under one version. */
#pragma once

#include "proto/fleet/graph.h"
#include "proto/fleet/member.h"

#include <stdatomic.h>

/* Versions travel in JSON, whose numbers hold 53 bits. */
#define TOPOLOGY_MAX_VERSION (UINT64_C(1) << 53)

enum { TOPOLOGY_MAX_LISTED_EDGES = 32768 };

typedef struct {
    uint64_t version; /* 1 in a fleet file */
    uint64_t hash;    /* of members and weights; breaks ties between equal versions */
    size_t count;
    Member *members;
    double *weights; /* count x count, row-major, valid and exactly symmetric */
    Buffer content;  /* members and weights as encoded, since every snapshot holds them */
    atomic_size_t references;
} Topology;

/* Copies its arguments, and validates the weights. */
Topology *topology_new(uint64_t version, const Member *members, size_t count, const double *weights,
                       Error *error);
/* Resolves a `topology` object (graph, edges or matrix) over the given members. An absent one is
 * a ring with Metropolis weights. NULL when the node has, or gets, an error. */
Topology *topology_read(JsonNode node, uint64_t version, const Member *members, size_t count);
/* Topologies never change, so holders share them, on any thread. Each reference ends with
 * topology_release(), which also takes NULL. */
Topology *topology_retain(Topology *topology);
void topology_release(Topology *topology);
/* Orders by (version, hash). */
int topology_compare(const Topology *a, const Topology *b);

static inline bool topology_has(const Topology *topology, const char *id) {
    return member_find(topology->members, topology->count, id) < topology->count;
}

static inline bool topology_links(const Topology *topology, size_t i, size_t j) {
    return i != j && topology->weights[i * topology->count + j] > 0;
}

/* The form that is stored and gossiped. It lists only the edges, and is checked when read. */
void topology_encode(const Topology *topology, Buffer *out);
Topology *topology_decode(Slice bytes, Error *error);
