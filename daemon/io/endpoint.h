/* What the two sides of a gossip link share: NNG's addresses, TLS and errors. */
#pragma once

#include "daemon/io/credentials.h"

#include <nng/nng.h>
#include <nng/supplemental/tls/tls.h>

enum { URL_SIZE = ADDRESS_TEXT_SIZE + 16 };

/* NNG tries only a name's first address, so the family is chosen for it: a name is tried as IPv4
 * first, and as IPv6 if it has no such address. Returns `url`. */
const char *endpoint_url(const char *scheme, const Address *address, bool as_ipv6,
                         char url[URL_SIZE]);
/* Whether a failure to connect over IPv4 calls for a try over IPv6. */
bool endpoint_may_be_ipv6(const Address *address, int result);

/* Demands a certificate of the fleet from the other side. A client also demands that it is made out
 * to the agent `peer`; for a server, `peer` is NULL. Returns NNG's result. */
int endpoint_tls(const TlsIdentity *identity, const char *peer, nng_tls_config **config);

/* The part of a snapshot that belongs to one "dialer" or "listener", or NULL. */
nng_stat *endpoint_statistics(nng_stat *all, const char *kind, int id);
uint64_t endpoint_count(nng_stat *statistics, const char *name);

/* The cause of an NNG result, in words that an operator can act on. */
void endpoint_explain(int result, const Address *address, bool is_connected, Error *error);
void endpoint_explain_timeout(uint64_t timeout_ms, const Address *address, bool is_connected,
                              Error *error);
