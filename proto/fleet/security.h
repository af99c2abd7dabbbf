/* `security` of the fleet file, and which ports it puts under TLS. */
#pragma once

#include "proto/fleet/member.h"

typedef struct Fleet Fleet;

typedef enum { PORT_HTTP, PORT_GOSSIP, PORT_FEED } PortKind;
typedef enum { TLS_BEYOND_LOOPBACK, TLS_NEVER, TLS_ALWAYS } TlsUse;

/* Paths are resolved against the fleet file's folder, and NULL when absent. */
typedef struct {
    char *token_file;
    char *read_token_file;
    char *feed_token_file;
    char *tls_dir;
    TlsUse https;
    TlsUse feed_tls;
    bool insecure;
} SecurityConfig;

void security_read(JsonNode node, const Fleet *fleet, SecurityConfig *security);
void security_free(SecurityConfig *security);

static inline bool security_has_secrets(const SecurityConfig *security) {
    return security->token_file || security->feed_token_file || security->tls_dir;
}

/* Whether the port at `address` of the agent `id`, or of the coordinator when that is NULL, speaks
 * TLS. The agent need not be in the file. */
bool security_uses_tls(const Fleet *fleet, const char *id, PortKind kind, const Address *address);
/* "http" or "https". */
const char *security_scheme(const Fleet *fleet, const char *id, const Address *address);
