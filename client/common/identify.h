/* What the client shows a daemon. An owner's token never leaves this machine: each daemon gets a
 * pass that is derived from it, and that opens no other. */
#pragma once

#include "proto/fleet/tls_names.h"
#include "proto/fleet/tokens.h"

#include <curl/curl.h>

/* The name of the daemon that has just answered an open route on `curl`, which had CURLOPT_CERTINFO
 * set. A certificate of the fleet outweighs what the answer says. Returns whether there is one. */
bool identify_daemon(CURL *curl, char name[TLS_NAME_SIZE]);
/* The Authorization header for the daemon of that name, for free(). */
char *identify_by_token(const char *token, const char *name);
/* The From header, which the daemon's log quotes, for free(). */
char *identify_user(void);
