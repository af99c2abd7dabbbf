/* One process's tokens and certificates, read once at its start. They must outlive every server,
 * client and link that is given them. */
#pragma once

#include "proto/fleet/fleet.h"

/* What a route needs. */
typedef enum {
    ACCESS_OPEN = 0,
    ACCESS_WATCH = 1 << 0,   /* status and metrics: nothing of a site's model or rows */
    ACCESS_READ = 1 << 1,    /* the model, predictions and recent readings */
    ACCESS_ROWS = 1 << 2,    /* sending rows, and seeing withheld ones */
    ACCESS_ARRANGE = 1 << 3, /* changing the topology */
    ACCESS_WRITE = 1 << 4,   /* any other change: for the owner alone */
} Access;

/* PEM text. */
typedef struct {
    char *authorities;
    char *certificate;
    char *key;
} TlsIdentity;

typedef struct Credentials Credentials;

/* For the agent `id`, or for the coordinator when it is NULL. */
Credentials *credentials_load(const Fleet *fleet, const char *id, Error *error);
void credentials_free(Credentials *credentials);

/* Refuses a port beyond loopback that nothing protects, unless security.insecure is set. `listen`
 * overrides the address's host unless it is NULL or empty. Every listener checks this itself; call
 * it to check a configuration without binding. */
bool credentials_allow_listening(const Credentials *credentials, PortKind kind,
                                 const Address *address, const char *listen, Error *error);

/* What a token allows over HTTP: anything, when the fleet has no tokens. */
Access credentials_access(const Credentials *credentials, Slice token);
bool credentials_guard_feed(const Credentials *credentials);
bool credentials_allow_feed(const Credentials *credentials, Slice token);
/* The token that this process sends, or NULL. */
const char *credentials_token(const Credentials *credentials);
/* NULL when that kind of port does not use TLS. */
const TlsIdentity *credentials_tls(const Credentials *credentials, PortKind kind);
