#include "daemon/io/endpoint.h"

#include "proto/format/tls_names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
/* NNG 1.5 leaks a connection that is closed in the instant that its handshake ends, and a message
 * that is sent in the instant that its connection closes. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libnng.so";
}
#endif

static bool is_ipv6(const Address *address) {
    return strchr(address->host, ':') != NULL;
}

const char *endpoint_url(const char *scheme, const Address *address, bool as_ipv6,
                         char url[URL_SIZE]) {
    char text[ADDRESS_TEXT_SIZE];
    snprintf(url, URL_SIZE, "%s%d://%s", scheme, as_ipv6 || is_ipv6(address) ? 6 : 4,
             address_text(address, text));
    return url;
}

/* NNG gives getaddrinfo's codes that it does not know, such as "no address of that family" and
 * "try again", as system errors made from a negative number. */
static bool is_unresolved(int result) {
    return result == NNG_EADDRINVAL || result == NNG_EAGAIN ||
           (result > NNG_ESYSERR - 256 && result < NNG_ESYSERR);
}

bool endpoint_may_be_ipv6(const Address *address, int result) {
    return is_unresolved(result) && !is_ipv6(address);
}

int endpoint_tls(const TlsIdentity *identity, const char *peer, nng_tls_config **config) {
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

/* The library's own search by id returns the first of that kind, whatever its id. */
nng_stat *endpoint_statistics(nng_stat *all, const char *kind, int id) {
    nng_stat *part = nng_stat_child(all);
    while (part &&
           (strcmp(nng_stat_name(part), kind) != 0 || (int)endpoint_count(part, "id") != id)) {
        part = nng_stat_next(part);
    }
    return part;
}

uint64_t endpoint_count(nng_stat *statistics, const char *name) {
    nng_stat *counter = nng_stat_find(statistics, name);
    return counter ? nng_stat_value(counter) : 0;
}

static const char *cause_of(int result, bool is_connected) {
    switch (result) {
    case NNG_ECONNREFUSED:
        return is_connected ? "the connection was closed" : "connection refused";
    case NNG_EUNREACHABLE:
        return "no route to the host";
    case NNG_ECLOSED:
    case NNG_ECONNSHUT:
    case NNG_ECONNRESET:
    case NNG_ECONNABORTED:
        return is_connected ? "the connection was closed"
                            : "the connection was closed during the handshake; if that persists, "
                              "the two sides differ in their use of TLS or in their certificates";
    case NNG_EPROTO:
        return "it answers in another protocol; is the port right, and do both sides use TLS?";
    default:
        return is_unresolved(result) ? "the name does not resolve" : nng_strerror(result);
    }
}

void endpoint_explain(int result, const Address *address, bool is_connected, Error *error) {
    char text[ADDRESS_TEXT_SIZE];
    address_text(address, text);
    if (result == NNG_EPEERAUTH || result == NNG_ECRYPTO) {
        error_format(error, ERROR_UNAUTHORIZED,
                     "%s: TLS handshake refused: a certificate is from another authority, expired "
                     "or made out to another agent, or the other side does not use TLS",
                     text);
    } else {
        error_format(error, ERROR_UNAVAILABLE, "%s: %s", text, cause_of(result, is_connected));
    }
}

void endpoint_explain_timeout(uint64_t timeout_ms, const Address *address, bool is_connected,
                              Error *error) {
    char text[ADDRESS_TEXT_SIZE];
    error_format(error, ERROR_UNAVAILABLE, "%s: timed out: no %s within %" PRIu64 " ms",
                 address_text(address, text), is_connected ? "answer" : "connection", timeout_ms);
}
