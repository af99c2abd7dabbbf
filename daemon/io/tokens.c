#include "daemon/io/tokens.h"

#include "proto/base/file.h"

#include <ctype.h>
#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_MAX_BYTES = 64 << 10 };

Slice token_trim(Slice text) {
    while (text.size > 0 && isspace((unsigned char)text.data[0])) {
        text.data++;
        text.size--;
    }
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

/* Comparing digests hides a token's length too. */
static bool digest(Slice token, unsigned char out[TOKEN_DIGEST_BYTES]) {
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, token.data, token.size, out) == 0;
}

static bool add_token(Tokens *tokens, Slice token, Error *error) {
    if (tokens->count == TOKENS_MAX_COUNT) {
        return error_set(error, ERROR_INVALID, "more than %d tokens", TOKENS_MAX_COUNT);
    }
    if (token.size > TOKEN_MAX_BYTES) {
        return error_set(error, ERROR_INVALID, "a token has at most %d bytes", TOKEN_MAX_BYTES);
    }
    for (size_t i = 0; i < token.size; i++) {
        if (token.data[i] < ' ' || token.data[i] > '~') {
            return error_set(error, ERROR_INVALID, "a token holds only printable ASCII");
        }
    }
    if (!digest(token, tokens->digests[tokens->count])) {
        return error_set(error, ERROR_SYSTEM, "GnuTLS cannot compute SHA-256");
    }
    if (tokens->count++ == 0) {
        tokens->first = slice_strdup(token);
    }
    return true;
}

static bool parse_tokens(const char *path, Slice text, Tokens *tokens, Error *error) {
    const char *at = text.data;
    const char *end = text.data + text.size;
    if (text.size >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0) {
        at += 3;
    }
    for (size_t line = 1; at < end; line++) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        Slice token = token_trim((Slice){at, (size_t)((newline ? newline : end) - at)});
        if (token.size > 0 && !add_token(tokens, token, error)) {
            return error_prefix(error, "%s: line %zu", path, line);
        }
        at = newline ? newline + 1 : end;
    }
    return tokens->count > 0 || error_set(error, ERROR_INVALID, "%s: holds no token", path);
}

bool tokens_load(const char *path, Tokens *tokens, Error *error) {
    *tokens = (Tokens){0};
    Buffer text = {0};
    bool ok = !path || (file_read(path, FILE_MAX_BYTES, &text, error) &&
                        parse_tokens(path, buffer_slice(&text), tokens, error));
    buffer_free(&text);
    return ok;
}

void tokens_free(Tokens *tokens) {
    free(tokens->first);
    *tokens = (Tokens){0};
}

bool tokens_contain(const Tokens *tokens, Slice candidate) {
    unsigned char offered[TOKEN_DIGEST_BYTES];
    if (candidate.size == 0 || !digest(candidate, offered)) {
        return false;
    }
    bool found = false;
    for (size_t i = 0; i < tokens->count; i++) {
        found |= gnutls_memcmp(offered, tokens->digests[i], sizeof offered) == 0;
    }
    return found;
}
