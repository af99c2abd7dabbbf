/* The two ends of a gossip link in NNG's terms: addresses, TLS and errors. With certificates, each
 * end demands one of the fleet's, and the dialer also that it is made out to its peer. */
#pragma once

#include "daemon/io/credentials.h"

#include <nng/nng.h>

/* How an address is put to NNG, in the order of trial. NNG tries only a name's first address, and
 * resolves even a numeric one only in a family for which the host has more than loopback. */
typedef enum {
    SPELLING_OWN_FAMILY, /* IPv4 for a name, as its listener chooses */
    SPELLING_ANY_FAMILY, /* a name without IPv4, or a host with only loopback */
    SPELLING_MAPPED,     /* IPv4 loopback on a host whose other addresses are all IPv6 */
} Spelling;

/* These two return NNG's result. The caller frees what they make, also after a failure. */
int endpoint_dialer(const Credentials *credentials, const Member *peer, Spelling spelling,
                    nng_stream_dialer **dialer);
int endpoint_listen(const Credentials *credentials, const Address *bound,
                    nng_stream_listener **listener);
/* Whether the other end has a certificate of the fleet, or else is one of the fleet's users. */
bool endpoint_is_trusted(const Credentials *credentials, nng_stream *stream, bool is_dialled);
/* Moves on to the next spelling, if the result calls for one. */
bool endpoint_respell(const Address *address, int result, Spelling *spelling);

/* The cause of an NNG result, in words that an operator can act on. */
void endpoint_explain(int result, const char *place, bool has_answered, Error *error);
void endpoint_explain_timeout(uint64_t timeout_ms, const char *place, bool is_connected,
                              Error *error);
