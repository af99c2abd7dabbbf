/* The files in security.tls_dir, and the name by which a certificate proves its holder.
 * An `id` of NULL stands for the coordinator. */
#pragma once

#include "proto/base/buffer.h"

enum { TLS_NAME_SIZE = 160 };

#define TLS_NAME_SUFFIX ".meshfit.invalid"
/* Open routes give the name in this header, for a client that knows only an address. */
#define HOLDER_HEADER "Meshfit-Name"

/* TLS_DIR/agent-ID`suffix` or TLS_DIR/coordinator`suffix`, for free(). The suffix is ".pem" for the
 * certificate and ".key" for its key. */
char *tls_member_path(const char *tls_dir, const char *id, const char *suffix);
/* TLS_DIR/ca`suffix`, for free(). */
char *tls_authority_path(const char *tls_dir, const char *suffix);
/* A DNS name that depends on the id alone, so that an agent keeps its certificate when its address
 * changes. Returns `name`. */
const char *tls_member_name(const char *id, char name[TLS_NAME_SIZE]);
