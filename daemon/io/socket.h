/* Addresses and listening sockets. A name stands for its IPv4 address where it has one, for
 * listeners and dialers alike, so that both ends choose the same. */
#pragma once

#include "daemon/io/credentials.h"

#include <sys/socket.h>

const char *socket_port_name(PortKind kind);
/* `address`, with `listen` for its host unless that is NULL or empty. */
Address socket_bound_address(const Address *address, const char *listen);
/* Replaces the host by its IP address. Blocks, on any thread. */
bool socket_resolve(Address *address, Error *error);
Address socket_numeric_address(const struct sockaddr *address, socklen_t size);
/* The two ends of a connected socket. */
void socket_ends(int descriptor, Address *peer, Address *own);

/* The numeric address to bind, once the credentials allow it. */
bool socket_plan_listener(const Credentials *credentials, PortKind kind, const Address *address,
                          const char *listen, Address *bound, Error *error);
/* A non-blocking listening socket there, or -1. */
int socket_listen(const Credentials *credentials, PortKind kind, const Address *address,
                  const char *listen, Error *error);
/* How many connections one server may hold: `wanted`, or less if descriptors are scarce. */
size_t socket_connection_limit(size_t wanted);
