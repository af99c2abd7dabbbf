#include "proto/fleet/security.h"

#include "proto/fleet/fleet.h"

#include <stdlib.h>

static TlsUse read_tls_use(JsonNode node, const char *key, TlsUse fallback) {
    JsonNode use = json_member(node, key);
    if (json_bool(use, false) && !json_member(node, "tls_dir").json) {
        json_fail(json_member(node, "tls_dir"), "is required with %s", key);
    }
    return !use.json ? fallback : json_bool(use, false) ? TLS_ALWAYS : TLS_NEVER;
}

void security_read(JsonNode node, const Fleet *fleet, SecurityConfig *security) {
    json_object(node, "token_file read_token_file feed_token_file tls_dir https feed_tls insecure");
    JsonNode token = json_member(node, "token_file");
    security->token_file = fleet_read_path(fleet, token);
    security->read_token_file = fleet_read_path(fleet, json_member(node, "read_token_file"));
    security->feed_token_file = fleet_read_path(fleet, json_member(node, "feed_token_file"));
    security->tls_dir = fleet_read_path(fleet, json_member(node, "tls_dir"));
    security->https = read_tls_use(node, "https", TLS_BEYOND_LOOPBACK);
    security->feed_tls = read_tls_use(
        node, "feed_tls", security->https == TLS_NEVER ? TLS_NEVER : TLS_BEYOND_LOOPBACK);
    security->insecure = json_bool(json_member(node, "insecure"), false);
    if (security->read_token_file && !security->token_file) {
        json_fail(token, "is required with read_token_file");
    }
}

void security_free(SecurityConfig *security) {
    free(security->token_file);
    free(security->read_token_file);
    free(security->feed_token_file);
    free(security->tls_dir);
}

static const char *listen_host(const Fleet *fleet, const char *id) {
    if (!id) {
        return fleet->coordinator_listen;
    }
    size_t index = member_find(fleet->members, fleet->agent_count, id);
    return index < fleet->agent_count ? fleet->agents[index].listen : "";
}

bool security_uses_tls(const Fleet *fleet, const char *id, PortKind kind, const Address *address) {
    const SecurityConfig *security = &fleet->security;
    TlsUse use = kind == PORT_HTTP   ? security->https
                 : kind == PORT_FEED ? security->feed_tls
                                     : TLS_ALWAYS;
    if (!security->tls_dir || use != TLS_BEYOND_LOOPBACK) {
        return security->tls_dir && use == TLS_ALWAYS;
    }
    const char *listen = listen_host(fleet, id);
    return !host_is_loopback(address->host) || (*listen && !host_is_loopback(listen));
}

const char *security_scheme(const Fleet *fleet, const char *id, const Address *address) {
    return security_uses_tls(fleet, id, PORT_HTTP, address) ? "https" : "http";
}
