/* A named conversation with each neighbour. Every exchange on a link carries a body of each open
 * channel, to the channel of that name at the other end. */
#pragma once

#include "daemon/core/allowance.h"
#include "daemon/mesh/mesh.h"

typedef struct Neighbour Neighbour;

/* A neighbour, as one channel sees it. */
typedef struct {
    Neighbour *neighbour;
    PeerReport report; /* up once the neighbour has this channel on the same terms */
    double weight;     /* 0 for a neighbour that is none in the channel's topology */
    void *link;        /* the owner's state for this peer, which starts zeroed */

    /* The rest is the mesh's own. */
    uint32_t session; /* of the channel at the other end */
    uint32_t life;
    bool is_asked; /* the last request held a body of this channel */
    bool is_urgent;
    uint64_t not_before_ms;
    uint64_t backoff_ms;
    uint64_t warn_at_ms; /* of a refusal; 0 once that is done */
    Allowance ration;
    unsigned free_messages; /* that it may be sent beside its ration */
} Peer;

typedef enum { BODY_REQUEST, BODY_REPLY } BodyKind;

typedef enum {
    BODY_TAKEN,
    BODY_FRUITLESS, /* a reply without what was asked for: wait before asking again */
    BODY_REFUSED,   /* the error says why */
} BodyOutcome;

/* Each is called with the channel's owner. */
typedef struct {
    /* Says how the other end's terms differ from the channel's own. */
    void (*compare_terms)(void *owner, Slice theirs, Error *error);
    bool (*has_news)(void *owner, Peer *peer);
    /* Writes at least a byte. */
    void (*write_body)(void *owner, Peer *peer, BodyKind kind, Buffer *out);
    BodyOutcome (*read_body)(void *owner, Peer *peer, BodyKind kind, Slice bytes, Error *error);
    /* The request last written got no reply that could be taken. */
    void (*on_no_reply)(void *owner, Peer *peer);
    /* Frees what the link holds, and zeroes it. */
    void (*clear_link)(void *owner, Peer *peer);
    /* The other end has started again, and the link was cleared. `is_afresh` if it lost its past.
     */
    void (*on_restart)(void *owner, Peer *peer, bool is_afresh);
    /* The mesh has another topology, and the peers follow it. That is no step forward if one fleet
     * file's word has given way to another's. */
    void (*on_topology)(void *owner, bool is_forward);
} ChannelOps;

/* The owner sets the fields above `mesh`, and keeps the channel in one place. */
typedef struct {
    const char *name;
    Buffer terms;      /* both ends must have the same */
    uint32_t life;     /* differs each time the owner starts afresh; it may change at any time */
    bool has_versions; /* peers pass through other terms on their way to the newest; as `life` */
    size_t link_size;
    const ChannelOps *ops;
    void *owner;

    Mesh *mesh;
    Peer *peers; /* valid until the topology changes, or a channel is opened or pinned */
    size_t peer_count;
    Topology *pinned;
    uint32_t session;       /* 0 while it is closed */
    uint64_t rationed_size; /* see channel_ration() */
} Channel;

/* It starts closed: it has peers, but nothing passes. */
void channel_add(Mesh *mesh, Channel *channel);
void channel_remove(Channel *channel);
/* Closes any other channel of its name. */
void channel_open(Channel *channel);
void channel_close(Channel *channel);
/* Keeps the channel's weights and neighbours at that topology, whatever the mesh adopts. NULL ends
 * that. It holds a reference of its own. */
void channel_pin(Channel *channel, Topology *topology);

static inline bool channel_is_open(const Channel *channel) {
    return channel->session != 0;
}

/* The one that its weights come from. */
Topology *channel_topology(const Channel *channel);
Peer *channel_peer(const Channel *channel, const char *id);
Peer *channel_peer_at(const Channel *channel, const Neighbour *neighbour);
/* Call after every event. Under gossip.news_bytes_per_day, a channel's messages are rationed unless
 * someone awaits them. It gets some free ones whenever `size`, that of what it has learned from,
 * has doubled; a wait takes their place. */
void channel_ration(Channel *channel, bool is_awaited, uint64_t size);
/* One for each peer, with the bytes of the whole link, for free(). */
PeerReport *channel_report(const Channel *channel);

/* Whether a request to the peer is under way. */
bool peer_is_asked(const Peer *peer);
/* What its link carries in a few seconds. */
size_t peer_piece_bytes(const Peer *peer);
/* Charges the cap and the ration for bytes to `peer`, or returns false if they must wait.
 * Peers that were denied are served in the order in which they first asked. */
bool peer_may_send(Peer *peer, size_t bytes);
