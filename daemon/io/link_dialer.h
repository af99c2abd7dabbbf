/* Connects a link's socket, and finds out why when that fails. */
#pragma once

#include "daemon/io/links.h"

#include <nng/nng.h>

typedef struct LinkDialer LinkDialer;
typedef void (*DialFailed)(void *context, const Error *cause);

/* `config` and `peer` must outlive the dialer. Free it once the socket has a pipe, or has failed:
 * that leaves the connection alone. */
LinkDialer *link_dialer_new(Loop *loop, const LinksConfig *config, const Member *peer,
                            nng_socket socket, DialFailed on_failure, void *context);
/* Safe inside the callback, and for NULL. */
void link_dialer_free(LinkDialer *dialer);
