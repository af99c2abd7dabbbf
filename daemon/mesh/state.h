/* The inside of a mesh, for the files of this folder alone. */
#pragma once

#include "daemon/core/allowance.h"
#include "daemon/mesh/board.h"
#include "daemon/mesh/channel.h"
#include "daemon/mesh/inquiries.h"
#include "daemon/mesh/parcel.h"
#include "proto/base/memory.h"
#include "proto/base/recent_map.h"

enum { MAX_STRANGERS = 4, MAX_INQUIRIES = 16 };

typedef struct {
    RecentMap values; /* oldest change first */
    uint64_t changes;
} Board;

/* Counts of changes. */
typedef struct {
    uint64_t told;      /* of this agent's board, in its last frame to the neighbour */
    uint64_t announced; /* of the neighbour's */
    uint64_t fetched;
} BoardLink;

struct Neighbour {
    Mesh *mesh;
    Member member;
    PeerReport report;

    bool is_dialling;
    bool is_urgent;      /* dial though there is no news */
    uint64_t ended_ms;   /* the last exchange */
    uint64_t stirred_ms; /* its state last changed, or a wait began */
    bool is_watched;     /* since the last exchange */
    uint64_t not_before_ms;
    uint64_t backoff_ms;
    uint64_t starved_since_ms; /* when the cap first denied it; 0 when it is not waiting */
    size_t prepaid_bytes;      /* charged to the cap, and not yet sent */
    uint64_t denied_ms;        /* when the cap last did */

    bool is_unreachable; /* the last exchange failed, so it is asked for a line */
    bool has_lent_line;

    uint64_t asked_ms;  /* when the request under way left */
    size_t piece_bytes; /* that the link carries in a few seconds */
    Parcel inbox;
    Parcel outbox;
    uint64_t declined_inquiry; /* asked by it, but by another first */

    /* Only the process that answers at the member's address, or on the line that was lent
     * in its name, may speak for its id. */
    uint64_t session;
    uint64_t claimed_session;   /* of a caller that has not answered there yet */
    uint64_t checking_session;  /* the claim that the exchange under way will settle */
    uint64_t disproved_session; /* of a second agent with this id */

    TopologyNote topology; /* what it last said that it holds */
    BoardLink board;
};

typedef struct {
    PeerReport report;
    uint64_t called_ms;
    uint64_t expires_ms;
} Stranger;

typedef struct {
    char id[AGENT_ID_SIZE];
    uint64_t ask_at_ms; /* the question is repeated, in case it or the answer is lost */
} Respondent;

typedef struct {
    uint64_t id; /* 0 for a free place */
    uint32_t limit_ms;
    Buffer question;
    char asker[AGENT_ID_SIZE]; /* empty if this agent started it */
    Buffer names;              /* of the agents that respondents are to ask in turn, encoded */
    Respondent *respondents;   /* that have not answered */
    size_t respondent_count;
    bool awaits_own_answer;
    Buffer answers; /* compressed once it is complete */
    uint64_t opened_ms;
    bool is_complete;
    bool is_delivered;
} Inquiry;

/* Of the last survey. */
typedef struct {
    const Topology *topology;
    uint64_t board_changes;
    bool *reached; /* for each member; NULL when all are */
    size_t count;  /* of those that are */
} Reach;

struct Mesh {
    Core *core;
    MeshConfig config;
    uint64_t session; /* differs each time the agent starts */

    Membership membership;
    bool is_applicant;      /* not yet published, so its neighbours are those of its fleet file */
    Neighbour **neighbours; /* each channel has a peer for each, in this order */
    size_t neighbour_count;
    bool has_spare_neighbours; /* perhaps some that only a pin had kept */
    Stranger strangers[MAX_STRANGERS];
    Allowance bandwidth;

    Channel **channels;
    size_t channel_count;
    uint64_t opened; /* channels and inquiries so far, which makes their ids */
    Board board;
    Reach reach;
    Inquiry inquiries[MAX_INQUIRIES];
    Responder responder;
};

static inline uint64_t mesh_now_ms(const Mesh *mesh) {
    return mesh->core->now.monotonic_ms;
}

/* neighbours.c */

Neighbour *neighbours_find(const Mesh *mesh, const char *id);
/* Makes the neighbours those of the topology, and of any that an open channel is pinned to. */
void neighbours_follow_topology(Mesh *mesh);
/* Only adds those of pinned topologies, so it is safe in the middle of an exchange. */
void neighbours_follow_pins(Mesh *mesh);
/* A neighbour that has moved cannot call an agent with no gossip address to say so. After a failure
 * such an agent tries the address in its fleet file and that in the topology by turns. */
void neighbour_try_other_address(Neighbour *neighbour);
void neighbour_free(Neighbour *neighbour);
void neighbour_unlink(Neighbour *neighbour);
void neighbour_set_state(Neighbour *neighbour, PeerState state, const char *reason);
/* The pause that follows one of `last_ms`. */
uint64_t next_backoff_ms(uint64_t last_ms, uint64_t max_ms);
/* The next request waits longer than the last one did, up to a heartbeat. */
void neighbour_back_off(Neighbour *neighbour);
/* Notes a refused caller for the status. */
void mesh_note_stranger(Mesh *mesh, const char *id, const char *reason);

/* bandwidth.c */

/* Whether the cap and the peer's ration have room now. */
bool bandwidth_has_credit(const Peer *peer);
/* Counts a whole frame, and charges the cap for the part that peer_may_send() has not. */
void bandwidth_note_sent(Neighbour *neighbour, size_t bytes);

/* channels.c */

/* Gives each channel a peer for each neighbour, and ends its links to all others. */
void channels_follow_neighbours(Mesh *mesh);
/* The link is not up, so no channel on it is. */
void channels_copy_state(const Neighbour *neighbour);
/* Tells them that the last request has come to nothing. */
void channels_drop_request(const Neighbour *neighbour);
/* Ends their pauses, where the other end was missing. */
void channels_retry_failed(const Neighbour *neighbour);
bool channels_have_news(const Neighbour *neighbour);
void channels_write_request(const Neighbour *neighbour, Buffer *out);
/* These two return false if the bytes are malformed. */
bool channels_answer(const Neighbour *neighbour, Slice request, Buffer *reply);
bool channels_read_reply(const Neighbour *neighbour, Slice reply);

/* membership.c */

/* The topology is encoded into `storage` if the receiver, which holds `theirs`, lacks it. */
TopologyNote membership_write(const Mesh *mesh, const TopologyNote *theirs, Buffer *storage);
/* Adopts the frame's if it is newer. A sender that is not confirmed may be a stray process with a
 * fleet file of its own, so from it only a higher version counts. */
bool membership_read(Mesh *mesh, const Frame *frame, bool is_confirmed, Error *error);
bool membership_has_news(const Neighbour *neighbour);

/* board.c */

bool board_has_news(const Mesh *mesh, const Neighbour *neighbour);
void board_write_request(const Mesh *mesh, const Neighbour *neighbour, Buffer *out);
void board_write_reply(const Mesh *mesh, Slice request, Buffer *out);
/* False if it is malformed. */
bool board_read_reply(Mesh *mesh, Neighbour *neighbour, Slice reply);

/* reach.c */

/* Takes back what this agent has said of links that work again. */
void reach_note_return(Mesh *mesh);

/* inquiries.c */

void inquiries_free(Mesh *mesh);
/* Completes those whose respondents have all answered, or are gone. */
void inquiries_advance(Mesh *mesh);
bool inquiries_have_news(const Neighbour *neighbour);
/* The part of a frame that carries questions and answers. Only a request carries questions. */
void inquiries_write(Neighbour *neighbour, bool is_request, Buffer *out);
void inquiries_read(Neighbour *neighbour, Slice bytes);

/* gossip.c */

/* Appends the frame, of which the caller has set the body and what concerns the link. The receiver
 * holds the topology `theirs`. */
void gossip_write(const Mesh *mesh, const TopologyNote *theirs, Frame *frame, Buffer *out);
/* Takes what every frame of the confirmed neighbour says. */
void gossip_note_frame(Neighbour *neighbour, const Frame *frame);

/* gossip_ask.c */

void gossip_dial(Mesh *mesh);
