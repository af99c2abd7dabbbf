/* Members, addresses and weights under one version. */
#pragma once

#include "proto/format/member.h"

typedef struct {
    uint64_t version; /* 1 in a fleet file */
    uint64_t hash;    /* of members and weights; breaks ties between equal versions */
    size_t count;
    Member *members;
    double *weights; /* count x count, row-major, valid */
} Topology;

/* Copies its arguments, and validates the weights. */
Topology *topology_new(uint64_t version, const Member *members, size_t count, const double *weights,
                       Error *error);
/* Resolves a `topology` object (graph, edges or matrix) over the given members. */
Topology *topology_read(JsonNode node, uint64_t version, const Member *members, size_t count);
/* Topologies never change, so holders share them. Each reference ends with topology_release(). */
Topology *topology_retain(Topology *topology);
void topology_release(Topology *topology);
/* Orders by (version, hash). */
int topology_compare(const Topology *a, const Topology *b);

/* The form that is stored and gossiped. It lists only the edges, and is checked when read. */
void topology_encode(const Topology *topology, Buffer *out);
Topology *topology_decode(Slice bytes, Error *error);
