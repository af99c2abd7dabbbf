#include "daemon/io/endpoint.h"

#include "daemon/io/local_user.h"
#include "proto/fleet/tls_names.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <nng/supplemental/tls/tls.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { URL_SIZE = ADDRESS_TEXT_SIZE + 16 };

static bool is_ipv6(const Address *address) {
    return strchr(address->host, ':') != NULL;
}

/* In any family, localhost could be ::1, where its listener is not. */
static const char *host_of(const Address *address) {
    return strcasecmp(address->host, "localhost") == 0 ? "127.0.0.1" : address->host;
}

static const char *url_of(const Address *address, bool has_tls, Spelling spelling,
                          char url[URL_SIZE]) {
    Address spelt = {.port = address->port};
    snprintf(spelt.host, sizeof spelt.host, "%s%s", spelling == SPELLING_MAPPED ? "::ffff:" : "",
             host_of(address));
    const char *family = is_ipv6(&spelt) ? "6" : "4";
    char text[ADDRESS_TEXT_SIZE];
    snprintf(url, URL_SIZE, "%s%s://%s", has_tls ? "tls+tcp" : "tcp",
             spelling == SPELLING_ANY_FAMILY ? "" : family, address_text(&spelt, text));
    return url;
}

/* NNG gives getaddrinfo's codes that it does not know, such as "no address of that family" and
 * "try again", as system errors made from a negative number. */
static bool is_unresolved(int result) {
    return result == NNG_EADDRINVAL || result == NNG_EAGAIN ||
           (result > NNG_ESYSERR - 256 && result < NNG_ESYSERR);
}

bool endpoint_respell(const Address *address, int result, Spelling *spelling) {
    struct in_addr ipv4;
    bool is_ipv4 = inet_pton(AF_INET, host_of(address), &ipv4) == 1;
    if (!is_unresolved(result) || *spelling == (is_ipv4 ? SPELLING_MAPPED : SPELLING_ANY_FAMILY)) {
        return false;
    }
    (*spelling)++;
    return true;
}

/* For a server, `peer` is NULL. */
static int configure_tls(const TlsIdentity *identity, const char *peer, nng_tls_config **config) {
    int result = nng_tls_config_alloc(config, peer ? NNG_TLS_MODE_CLIENT : NNG_TLS_MODE_SERVER);
    if (result != 0) {
        return result;
    }
    char name[TLS_NAME_SIZE];
    result = nng_tls_config_auth_mode(*config, NNG_TLS_AUTH_MODE_REQUIRED);
    if (result == 0) {
        result = nng_tls_config_ca_chain(*config, identity->authorities, NULL);
    }
    if (result == 0) {
        result = nng_tls_config_own_cert(*config, identity->certificate, identity->key, NULL);
    }
    if (result == 0 && peer) {
        result = nng_tls_config_server_name(*config, tls_member_name(peer, name));
    }
    if (result != 0) {
        nng_tls_config_free(*config);
    }
    return result;
}

int endpoint_dialer(const Credentials *credentials, const Member *peer, Spelling spelling,
                    nng_stream_dialer **dialer) {
    const TlsIdentity *identity = credentials_tls_to(credentials, PORT_GOSSIP, peer);
    char url[URL_SIZE];
    *dialer = NULL;
    int result = nng_stream_dialer_alloc(dialer, url_of(&peer->gossip, identity, spelling, url));
    if (result != 0) {
        return result;
    }
    nng_tls_config *tls;
    if (identity && (result = configure_tls(identity, peer->id, &tls)) == 0) {
        result = nng_stream_dialer_set_ptr(*dialer, NNG_OPT_TLS_CONFIG, tls);
        nng_tls_config_free(tls);
    }
    return result != 0 ? result : nng_stream_dialer_set_bool(*dialer, NNG_OPT_TCP_NODELAY, true);
}

int endpoint_listen(const Credentials *credentials, const Address *bound,
                    nng_stream_listener **listener) {
    const TlsIdentity *identity = credentials_tls(credentials, PORT_GOSSIP, bound);
    char url[URL_SIZE];
    Spelling spelling = SPELLING_OWN_FAMILY;
    int result = 0;
    do {
        result = nng_stream_listener_alloc(listener, url_of(bound, identity, spelling, url));
    } while (endpoint_respell(bound, result, &spelling));
    if (result != 0) {
        return result;
    }
    nng_stream_listener_set_bool(*listener, NNG_OPT_TCP_NODELAY, true);
    nng_tls_config *tls;
    if (identity && (result = configure_tls(identity, NULL, &tls)) == 0) {
        result = nng_stream_listener_set_ptr(*listener, NNG_OPT_TLS_CONFIG, tls);
        nng_tls_config_free(tls);
    }
    return result != 0 ? result : nng_stream_listener_listen(*listener);
}

static Address end_of(nng_stream *stream, const char *option) {
    nng_sockaddr end = {0};
    nng_stream_get_addr(stream, option, &end);
    bool is_ipv4 = end.s_family == NNG_AF_INET;
    Address address = {.port = ntohs(is_ipv4 ? end.s_in.sa_port : end.s_in6.sa_port)};
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6,
              is_ipv4 ? (void *)&end.s_in.sa_addr : (void *)end.s_in6.sa_addr, address.host,
              sizeof address.host);
    return address;
}

/* The far end of a dialled stream has no owner until it is accepted, so its listener answers for
 * it. One on another machine is there by its own fleet file's leave. */
bool endpoint_is_trusted(const Credentials *credentials, nng_stream *stream, bool is_dialled) {
    if (credentials_guard(credentials, PORT_GOSSIP)) {
        return true;
    }
    Address peer = end_of(stream, NNG_OPT_REMADDR);
    Address own = end_of(stream, NNG_OPT_LOCADDR);
    if (is_dialled && local_user_at(&peer, NULL) == LOCAL_USER_UNKNOWN) {
        return true;
    }
    return credentials_grant_user(credentials, &peer, is_dialled ? NULL : &own).access &
           ACCESS_WRITE;
}

static const char *cause_of(int result, bool has_answered) {
    switch (result) {
    case NNG_ECONNREFUSED:
        return "connection refused";
    case NNG_EUNREACHABLE:
        return "no route to the host";
    case NNG_ECLOSED:
    case NNG_ECONNSHUT:
    case NNG_ECONNRESET:
    case NNG_ECONNABORTED:
        return has_answered
                   ? "the connection was closed"
                   : "the connection was closed during the handshake; if that persists, "
                     "the two sides differ in their use of TLS, their certificates or their users";
    case NNG_EPERM:
        return "another user's program listens there";
    case NNG_EPROTO:
        return "it answers in another protocol; is the port right, and do both sides use TLS?";
    default:
        return is_unresolved(result) ? "the name does not resolve" : nng_strerror(result);
    }
}

/* NNG also reports a stream that was cut inside a TLS record as a failure of cryptography. */
void endpoint_explain(int result, const char *place, bool has_answered, Error *error) {
    if (!has_answered && (result == NNG_EPEERAUTH || result == NNG_ECRYPTO)) {
        error_format(error, ERROR_UNAUTHORIZED,
                     "%s: TLS handshake refused: a certificate is from another authority, expired "
                     "or made out to another agent, or the other side does not use TLS",
                     place);
    } else {
        error_format(error, ERROR_UNAVAILABLE, "%s: %s", place,
                     cause_of(result == NNG_ECRYPTO ? NNG_ECLOSED : result, has_answered));
    }
}

void endpoint_explain_timeout(uint64_t timeout_ms, const char *place, bool is_connected,
                              Error *error) {
    error_format(error, ERROR_UNAVAILABLE, "%s: timed out: no %s within %" PRIu64 " ms%s", place,
                 is_connected ? "answer" : "connection", timeout_ms,
                 is_connected ? "; the link is slow or cut, or the agent has stalled" : "");
}
