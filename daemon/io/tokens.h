/* The tokens in one file, one a line. A file holds several while a token is being replaced. */
#pragma once

#include "proto/base/buffer.h"

enum { TOKENS_MAX_COUNT = 16, TOKEN_MAX_BYTES = 512, TOKEN_DIGEST_BYTES = 32 };

typedef struct {
    size_t count; /* 0 when there is no file */
    char *first;
    unsigned char digests[TOKENS_MAX_COUNT][TOKEN_DIGEST_BYTES];
} Tokens;

/* `path` may be NULL. A file with no token is an error. */
bool tokens_load(const char *path, Tokens *tokens, Error *error);
void tokens_free(Tokens *tokens);
/* Takes the same time wherever the candidate differs from a token. */
bool tokens_contain(const Tokens *tokens, Slice candidate);
/* Without the blanks around it. */
Slice token_trim(Slice text);
