#include "daemon/io/credentials.h"

#include "daemon/io/certificate.h"
#include "daemon/io/local_user.h"
#include "daemon/io/socket.h"
#include "proto/base/memory.h"
#include "proto/fleet/tls_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READER = ACCESS_WATCH | ACCESS_READ,
    SITE = READER | ACCESS_ROWS | ACCESS_FEED,
    EVERYTHING = SITE | ACCESS_ARRANGE | ACCESS_WRITE,
};

struct Credentials {
    const Fleet *fleet;
    const char *id;
    char name[TLS_NAME_SIZE];
    Keyring keyring;
    uid_t fleet_user;
};

static bool load_keyring(Credentials *credentials, Error *error) {
    const Fleet *fleet = credentials->fleet;
    const char *id = credentials->id;
    Keyring *keyring = &credentials->keyring;
    char *path = keyring_find(fleet, id);
    bool ok = path ? keyring_read(fleet, id, path, keyring, error)
                   : keyring_make(fleet, id, keyring, error);
    if (ok && keyring->tls.key) {
        path = path ? path : tls_member_path(fleet->security.tls_dir, id, ".pem");
        ok = certificate_check(&keyring->tls, id, path, error);
    } else if (!ok && error->kind == ERROR_NOT_FOUND && !path) {
        Error cause = *error;
        path = tls_member_path("", id, ".credentials");
        error_format(error, cause.kind,
                     "%s; `meshfit keygen` makes the missing credentials, and another host needs "
                     "only its %s, beside the fleet file",
                     cause.message, path + 1);
    }
    free(path);
    return ok;
}

Credentials *credentials_load(const Fleet *fleet, const char *id, Error *error) {
    struct stat file;
    Credentials *credentials = mem_alloc(1, sizeof *credentials);
    *credentials = (Credentials){
        .fleet = fleet, .id = id, .fleet_user = stat(fleet->path, &file) == 0 ? file.st_uid : 0};
    tls_member_name(id, credentials->name);
    if (!load_keyring(credentials, error)) {
        credentials_free(credentials);
        return NULL;
    }
    return credentials;
}

void credentials_free(Credentials *credentials) {
    if (credentials) {
        keyring_free(&credentials->keyring);
        free(credentials);
    }
}

bool credentials_guard(const Credentials *credentials, PortKind kind) {
    const SecurityConfig *security = &credentials->fleet->security;
    return kind == PORT_GOSSIP
               ? security->tls_dir != NULL
               : security->token_file || (kind == PORT_FEED && security->feed_token_file);
}

bool credentials_allow_listening(const Credentials *credentials, PortKind kind,
                                 const Address *address, const char *listen, Error *error) {
    const SecurityConfig *security = &credentials->fleet->security;
    Address bound = socket_bound_address(address, listen);
    bool lacks_token = kind != PORT_GOSSIP && !credentials_guard(credentials, kind);
    bool waives_tls = kind != PORT_GOSSIP &&
                      (kind == PORT_FEED ? security->feed_tls : security->https) == TLS_NEVER;
    if (security->insecure || host_is_loopback(bound.host) ||
        (!lacks_token && (security->tls_dir || waives_tls))) {
        return true;
    }
    char text[ADDRESS_TEXT_SIZE];
    return error_set(error, ERROR_INVALID,
                     "refusing to listen for %s on %s, beyond loopback, without security.%s; run "
                     "`meshfit keygen`, or set %s",
                     socket_port_name(kind), address_text(&bound, text),
                     lacks_token ? "token_file" : "tls_dir",
                     lacks_token || kind == PORT_GOSSIP
                         ? "security.insecure to let anyone in"
                         : "security.https to false to send tokens and rows in the clear");
}

Grant credentials_grant_token(const Credentials *credentials, Slice token) {
    static const unsigned ACCESS_OF[] = {
        [BEARER_OWN] = SITE,
        [BEARER_OWN_READER] = READER,
        [BEARER_OWN_FEEDER] = ACCESS_FEED,
        [BEARER_OWNER] = EVERYTHING,
        [BEARER_READER] = READER,
        [BEARER_FEEDER] = ACCESS_FEED,
        [BEARER_MONITOR] = ACCESS_WATCH,
        [BEARER_COORDINATOR] = ACCESS_WATCH | ACCESS_ARRANGE,
    };
    Bearer bearer = keyring_bearer(&credentials->keyring, token);
    if (bearer == BEARER_NOBODY) {
        return (Grant){ACCESS_OPEN, "nobody"};
    }
    if (bearer == BEARER_OWN && !credentials->id) {
        bearer = BEARER_COORDINATOR;
    }
    Grant grant = {.access = ACCESS_OF[bearer]};
    snprintf(grant.who, sizeof grant.who, "the %s%s", bearer <= BEARER_OWN_FEEDER ? "host's " : "",
             BEARER_NAMES[bearer]);
    return grant;
}

/* Other users may watch, since a scraper usually runs as one. */
Grant credentials_grant_user(const Credentials *credentials, const Address *own,
                             const Address *other) {
    if (credentials->fleet->security.insecure) {
        return (Grant){EVERYTHING, "anyone"};
    }
    uid_t user = local_user_at(own, other);
    bool is_ours = user == 0 || user == geteuid() || user == credentials->fleet_user;
    Grant grant = {is_ours ? EVERYTHING : ACCESS_WATCH, "an unknown user"};
    if (user != LOCAL_USER_UNKNOWN) {
        snprintf(grant.who, sizeof grant.who, "user %u", (unsigned)user);
    }
    return grant;
}

const char *credentials_name(const Credentials *credentials) {
    return credentials->name;
}

const char *credentials_pass(const Credentials *credentials, const char *id, const char *viewer,
                             char pass[DERIVED_TOKEN_SIZE]) {
    const char *own = credentials->keyring.own[BEARER_OWN];
    char name[TLS_NAME_SIZE];
    return own ? token_derive(viewer ? viewer : own, DERIVED_PASS, tls_member_name(id, name), pass)
               : NULL;
}

const TlsIdentity *credentials_tls(const Credentials *credentials, PortKind kind,
                                   const Address *address) {
    return security_uses_tls(credentials->fleet, credentials->id, kind, address)
               ? &credentials->keyring.tls
               : NULL;
}

const TlsIdentity *credentials_tls_to(const Credentials *credentials, PortKind kind,
                                      const Member *peer) {
    const Address *address = kind == PORT_HTTP ? &peer->http : &peer->gossip;
    return security_uses_tls(credentials->fleet, peer->id, kind, address)
               ? &credentials->keyring.tls
               : NULL;
}
