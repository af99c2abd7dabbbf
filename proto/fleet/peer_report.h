/* How the link to one neighbour fares. */
#pragma once

#include "proto/fleet/member.h"

enum { REASON_SIZE = 320 };

typedef enum { PEER_CONNECTING, PEER_UP, PEER_DOWN, PEER_REFUSED } PeerState;
/* Indexed by PeerState, and ended by NULL. */
extern const char *const PEER_STATE_NAMES[];

typedef struct {
    char id[AGENT_ID_SIZE];
    PeerState state;
    char reason[REASON_SIZE]; /* empty while it is up */
    uint64_t bytes_sent;
    uint64_t bytes_received;
} PeerReport;
