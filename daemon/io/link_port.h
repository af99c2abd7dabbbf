/* The gossip port: keeps an NNG socket listening. */
#pragma once

#include "daemon/io/links.h"

#include <nng/nng.h>

/* NNG counts its request id against the size limit. */
enum { LINK_HEADER_BYTES = 4 };

typedef struct LinkPort LinkPort;

/* `config` must outlive the port. */
LinkPort *link_port_new(Loop *loop, const LinksConfig *config, nng_socket socket, Error *error);
/* Before the socket closes. Safe for NULL. */
void link_port_free(LinkPort *port);
