/* All that one daemon needs to know of the fleet's secrets. It opens no other agent.
 *
 * `meshfit keygen` writes each daemon's keyring to a file for its host. Where the owner's files are
 * at hand, it is made from those. An `id` of NULL stands for the coordinator. */
#pragma once

#include "proto/fleet/fleet.h"
#include "proto/fleet/tokens.h"

/* Whom a token stands for. */
typedef enum {
    BEARER_OWN, /* this daemon's host */
    BEARER_OWN_READER,
    BEARER_OWN_FEEDER,
    BEARER_OWNER,
    BEARER_READER,
    BEARER_FEEDER,
    BEARER_MONITOR,
    BEARER_COORDINATOR,
    BEARER_NOBODY,
} Bearer;

enum { OWN_TOKEN_COUNT = BEARER_OWN_FEEDER + 1 };

/* In the order of the enum, and ended by NULL. */
extern const char *const BEARER_NAMES[];

/* PEM text. */
typedef struct {
    char *authorities;
    char *certificate;
    char *key;
} TlsIdentity;

typedef struct {
    char digest[TOKEN_DIGEST_SIZE];
    Bearer bearer;
} KnownToken;

/* Texts are NULL where the fleet has no such thing. */
typedef struct {
    char *own[OWN_TOKEN_COUNT]; /* by Bearer */
    KnownToken *known;
    size_t known_count;
    TlsIdentity tls;
} Keyring;

/* From the owner's files. Free the keyring also after an error, here and in keyring_read(). */
bool keyring_make(const Fleet *fleet, const char *id, Keyring *keyring, Error *error);
bool keyring_read(const Fleet *fleet, const char *id, const char *path, Keyring *keyring,
                  Error *error);
void keyring_print(const Keyring *keyring, const char *id, Buffer *out);
void keyring_free(Keyring *keyring);

/* Where `meshfit keygen` writes it, for free(). The fleet must have a token_file. */
char *keyring_path(const Fleet *fleet, const char *id);
/* The file to use on this machine, for free(); NULL if that is the owner's files, or none. */
char *keyring_find(const Fleet *fleet, const char *id);

/* Takes the same time wherever the token differs from a known one. */
Bearer keyring_bearer(const Keyring *keyring, Slice token);
