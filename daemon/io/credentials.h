/* Who may do what at one daemon. Credentials are read once, at its start, and must outlive every
 * server, client and link that is given them.
 *
 * A port that has neither tokens nor certificates is on loopback, and belongs to the fleet's own
 * users: the daemon's, the fleet file's, and root. */
#pragma once

#include "proto/fleet/keyring.h"

/* What a route needs. */
typedef enum {
    ACCESS_OPEN = 0,
    ACCESS_WATCH = 1 << 0,   /* status and metrics: nothing of a site's model or rows */
    ACCESS_READ = 1 << 1,    /* the model, predictions and recent readings */
    ACCESS_ROWS = 1 << 2,    /* sending rows, and seeing withheld ones */
    ACCESS_ARRANGE = 1 << 3, /* changing the topology */
    ACCESS_WRITE = 1 << 4,   /* any other change: for the owner alone */
    ACCESS_FEED = 1 << 5,    /* the feed port */
} Access;

typedef struct {
    unsigned access; /* a set of Access */
    char who[32];    /* for messages */
} Grant;

#define NOT_THE_FLEETS_USER                                                             \
    "without tokens, only root and the users of the daemon and of the fleet file may; " \
    "`meshfit keygen` makes tokens for others"

typedef struct Credentials Credentials;

/* For the agent `id`, or for the coordinator when it is NULL. Borrows both. */
Credentials *credentials_load(const Fleet *fleet, const char *id, Error *error);
void credentials_free(Credentials *credentials);

/* Refuses a port beyond loopback that is unguarded or unencrypted, unless the fleet file asks for
 * that. `listen` overrides the address's host unless it is NULL or empty. Every listener checks
 * this itself; call it to check a configuration without binding. */
bool credentials_allow_listening(const Credentials *credentials, PortKind kind,
                                 const Address *address, const char *listen, Error *error);

/* Whether that port asks for a token or a certificate. If not, it asks who the user is. */
bool credentials_guard(const Credentials *credentials, PortKind kind);
Grant credentials_grant_token(const Credentials *credentials, Slice token);
/* To the owner of a socket, given as for local_user_at(). */
Grant credentials_grant_user(const Credentials *credentials, const Address *own,
                             const Address *other);

/* This daemon's, as its certificate has it. */
const char *credentials_name(const Credentials *credentials);
/* What the coordinator shows the agent `id`, for itself or, unless that is NULL, for the holder of
 * the token `viewer`. Returns `pass`, or NULL in a fleet without tokens. */
const char *credentials_pass(const Credentials *credentials, const char *id, const char *viewer,
                             char pass[DERIVED_TOKEN_SIZE]);
/* For this daemon's port at `address`, and for a port of a peer. NULL if it does not use TLS. */
const TlsIdentity *credentials_tls(const Credentials *credentials, PortKind kind,
                                   const Address *address);
const TlsIdentity *credentials_tls_to(const Credentials *credentials, PortKind kind,
                                      const Member *peer);
