#include "proto/fleet/tokens.h"

#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_MAX_BYTES = 64 << 10, HASH_BYTES = 32 };

static const char DERIVED_MARK[] = "mf_";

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
    tokens->items[tokens->count++] = slice_strdup(token);
    return true;
}

static bool parse_tokens(const char *path, Slice text, Tokens *tokens, Error *error) {
    scan_take(&text, BYTE_ORDER_MARK);
    for (size_t line = 1; text.size > 0; line++) {
        Slice token = scan_trim(scan_line(&text));
        if (token.size > 0 && !add_token(tokens, token, error)) {
            return error_prefix(error, "%s: line %zu", path, line);
        }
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
    for (size_t i = 0; i < tokens->count; i++) {
        free(tokens->items[i]);
    }
    *tokens = (Tokens){0};
}

/* Hashing fails only for want of memory. */
static void spell(int result, const gnutls_datum_t *hash, char out[TOKEN_DIGEST_SIZE]) {
    size_t size = TOKEN_DIGEST_SIZE;
    if (result != 0 || gnutls_hex_encode(hash, out, &size) != 0) {
        abort();
    }
}

const char *token_derive(const char *parent, Derivation derivation, const char *holder,
                         char out[DERIVED_TOKEN_SIZE]) {
    static const char *const PURPOSES[] = {"pass", "own", "own-read", "own-feed", "monitor"};
    char *message = mem_printf("%s %s", PURPOSES[derivation], holder);
    unsigned char hash[HASH_BYTES];
    spell(
        gnutls_hmac_fast(GNUTLS_MAC_SHA256, parent, strlen(parent), message, strlen(message), hash),
        &(gnutls_datum_t){hash, sizeof hash}, stpcpy(out, DERIVED_MARK));
    free(message);
    return out;
}

const char *token_digest(Slice token, char out[TOKEN_DIGEST_SIZE]) {
    unsigned char hash[HASH_BYTES];
    spell(gnutls_hash_fast(GNUTLS_DIG_SHA256, token.data, token.size, hash),
          &(gnutls_datum_t){hash, sizeof hash}, out);
    return out;
}

bool token_is_derived(const char *token) {
    return scan_starts(slice_of(token), DERIVED_MARK);
}
