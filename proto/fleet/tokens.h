/* The owner's tokens, and those that follow from them.
 *
 * A derived token is an HMAC under another token, of a purpose and a daemon's name. So the owner
 * can compute every token of the fleet from one, and a host none but its own. */
#pragma once

#include "proto/base/buffer.h"

enum {
    TOKENS_MAX_COUNT = 16,
    TOKEN_MAX_BYTES = 512,
    TOKEN_DIGEST_SIZE = 65, /* SHA-256 in hexadecimal, with its NUL */
    DERIVED_TOKEN_SIZE = 3 + TOKEN_DIGEST_SIZE,
};

/* One file's, one a line. A file holds several while a token is being replaced. */
typedef struct {
    size_t count; /* 0 when there is no file */
    char *items[TOKENS_MAX_COUNT];
} Tokens;

/* `path` may be NULL. A file with no token is an error. */
bool tokens_load(const char *path, Tokens *tokens, Error *error);
void tokens_free(Tokens *tokens);

typedef enum {
    DERIVED_PASS, /* stands in for its parent at one daemon, whose host keeps only its digest */
    DERIVED_OWN,  /* the three that a daemon's host keeps */
    DERIVED_OWN_READ,
    DERIVED_OWN_FEED,
    DERIVED_MONITOR, /* the same at every daemon */
} Derivation;

/* `holder` is a daemon's name, from tls_member_name(). Each of these two returns `out`. */
const char *token_derive(const char *parent, Derivation derivation, const char *holder,
                         char out[DERIVED_TOKEN_SIZE]);
const char *token_digest(Slice token, char out[TOKEN_DIGEST_SIZE]);
bool token_is_derived(const char *token);
