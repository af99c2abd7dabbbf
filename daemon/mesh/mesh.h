/* An agent's place in the network: who the members are, and the links to its neighbours. Three
 * things travel over those, and the mesh knows the meaning of none:
 *
 *   channels   bytes between the two ends of a link (channel.h)
 *   the board  small values that reach every agent, and stay (board.h)
 *   inquiries  one question to many agents, and all their answers (inquiries.h)
 *
 * It does no I/O and reads no clock. Its owner calls mesh_advance() after every event. */
#pragma once

#include "daemon/core/core.h"
#include "proto/base/wire.h"
#include "proto/fleet/pace.h"
#include "proto/fleet/peer_report.h"
#include "proto/fleet/topology.h"

typedef struct Mesh Mesh;

enum { GOSSIP_MAX_FRAME_BYTES = 64 << 20 };

/* All of it must outlive the mesh. */
typedef struct {
    const char *id;
    Topology *seed;   /* that of the fleet file */
    const char *path; /* of that file, for messages */
    Pace heartbeat;
    uint64_t max_bytes_per_second; /* 0 for no cap */
    uint64_t news_bytes_per_day;   /* 0 for no ration */
} MeshConfig;

/* `salt` tells this agent from another with its id that starts at the same time. It has no
 * neighbours until mesh_resume(). */
Mesh *mesh_new(Core *core, const MeshConfig *config, uint64_t salt);
/* Its channels must have been removed. */
void mesh_free(Mesh *mesh);
void mesh_advance(Mesh *mesh);

/* What a restart keeps, beside the board. */
typedef struct {
    Topology *topology;
    bool has_joined; /* it has gossiped with a member */
    bool is_retired;
} Membership;

Membership mesh_membership(const Mesh *mesh);
/* It holds a reference of its own to the topology. */
void mesh_resume(Mesh *mesh, Membership membership);
/* The newest known. */
Topology *mesh_topology(const Mesh *mesh);
/* Adopts the topology if it is newer than the one held, with a reference of its own. The same one
 * again is no error; an older one is ERROR_STALE. */
bool mesh_offer_topology(Mesh *mesh, Topology *topology, Error *error);

/* Each request gets one reply; each EFFECT_SEND ends in one of the two calls after it. `caller` is
 * the id that the sender's certificate proves, or NULL in a fleet without certificates. */
void mesh_on_request(Mesh *mesh, const char *caller, Slice bytes, Buffer *reply);
void mesh_on_reply(Mesh *mesh, const char *id, Slice bytes);
void mesh_on_link_failure(Mesh *mesh, const char *id, const Error *cause);
/* A line is a connection that one agent dials for another to ask on. That neighbour has lent one,
 * or one lent to it has closed. */
void mesh_on_line(Mesh *mesh, const char *id, bool is_borrowed);
/* Ends the pauses after failures, since someone waits for the fleet. */
void mesh_retry_failed(Mesh *mesh);
/* Someone has asked how the links fare, so the next heartbeat on each is a brisk one. */
void mesh_note_watcher(Mesh *mesh);

/* The callers lately refused that are no neighbours, for free(). */
PeerReport *mesh_strangers(const Mesh *mesh, size_t *count);

/* Finds out which members are out of reach. An agent tells the fleet of its broken links only while
 * it calls this, so it takes the neighbours of the absent to call it too. */
void mesh_survey(Mesh *mesh);
/* Whether a chain of links not known to be broken leads to the member with that index. */
bool mesh_reaches(const Mesh *mesh, size_t member);
size_t mesh_reached_count(const Mesh *mesh);
