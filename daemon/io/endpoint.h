/* The two ends of a gossip link in NNG's terms: addresses, TLS and errors. With certificates, each
 * end demands one of the fleet's, and the dialer also that it is made out to its peer. */
#pragma once

#include "daemon/io/credentials.h"

#include <nng/nng.h>

/* These two return NNG's result. The caller frees what they make, also after a failure.
 *
 * NNG tries only a name's first address, so the family is chosen for it: a name is tried as IPv4
 * first, and as IPv6 if it has no such address. */
int endpoint_dialer(const Credentials *credentials, const Member *peer, bool as_ipv6,
                    nng_stream_dialer **dialer);
int endpoint_listen(const Credentials *credentials, const Address *bound,
                    nng_stream_listener **listener);
/* Whether a failure to connect over IPv4 calls for a try over IPv6. */
bool endpoint_may_be_ipv6(const Address *address, int result);

/* The cause of an NNG result, in words that an operator can act on. */
void endpoint_explain(int result, const Address *address, bool has_answered, Error *error);
void endpoint_explain_timeout(uint64_t timeout_ms, const Address *address, bool is_connected,
                              Error *error);
