/* A daemon's own certificate in GnuTLS, and proofs of who holds one.
 *
 * NNG checks that a caller has some certificate of the fleet, but does not tell which. So a caller
 * also shows a proof: its id, its certificate, and its signature under the name of the agent that
 * it calls. Only that agent ever sees it, and no other would take it. */
#pragma once

#include "proto/fleet/keyring.h"

#include <gnutls/gnutls.h>

/* For gnutls_certificate_free_credentials(). */
gnutls_certificate_credentials_t certificate_open(const TlsIdentity *tls, Error *error);
/* Fails if the identity cannot be used at all, and logs what peers will refuse it for. `source`
 * names its file. */
bool certificate_check(const TlsIdentity *tls, const char *id, const char *source, Error *error);

/* Appends the proof of `id` for `callee` to a frame. */
void certificate_add_proof(const TlsIdentity *tls, const char *id, const char *callee,
                           Buffer *frame);
/* Takes a proof off the frame's end. `id` is then what it proves, or else empty. */
void certificate_take_proof(const TlsIdentity *tls, const char *callee, Slice *frame,
                            char id[AGENT_ID_SIZE]);
