#include "daemon/io/socket.h"

#include "proto/base/memory.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

const char *socket_port_name(PortKind kind) {
    static const char *const NAMES[] = {"HTTP", "gossip", "the feed"};
    return NAMES[kind];
}

Address socket_bound_address(const Address *address, const char *listen) {
    Address bound = *address;
    if (listen && *listen) {
        snprintf(bound.host, sizeof bound.host, "%s", listen);
    }
    return bound;
}

static struct addrinfo *look_up(const Address *address, Error *error) {
    char port[sizeof "65535"];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int result = getaddrinfo(address->host, port, &hints, &found);
    if (result != 0) {
        error_format(error, ERROR_UNAVAILABLE, "the name %s does not resolve: %s", address->host,
                     gai_strerror(result));
        return NULL;
    }
    return found;
}

Address socket_numeric_address(const struct sockaddr *address, socklen_t size) {
    Address numeric = {0};
    char port[sizeof "65535"] = "";
    getnameinfo(address, size, numeric.host, sizeof numeric.host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    numeric.port = (uint16_t)strtoul(port, NULL, 10);
    return numeric;
}

void socket_ends(int descriptor, Address *peer, Address *own) {
    struct sockaddr_storage ends[2] = {0};
    socklen_t sizes[] = {sizeof ends[0], sizeof ends[1]};
    (void)getpeername(descriptor, (struct sockaddr *)&ends[0], &sizes[0]);
    (void)getsockname(descriptor, (struct sockaddr *)&ends[1], &sizes[1]);
    *peer = socket_numeric_address((struct sockaddr *)&ends[0], sizes[0]);
    *own = socket_numeric_address((struct sockaddr *)&ends[1], sizes[1]);
}

bool socket_resolve(Address *address, Error *error) {
    struct addrinfo *found = look_up(address, error);
    if (!found) {
        return false;
    }
    const struct addrinfo *best = found;
    while (best && best->ai_family != AF_INET) {
        best = best->ai_next;
    }
    best = best ? best : found;
    *address = socket_numeric_address(best->ai_addr, best->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

bool socket_plan_listener(const Credentials *credentials, PortKind kind, const Address *address,
                          const char *listen, Address *bound, Error *error) {
    *bound = socket_bound_address(address, listen);
    return credentials_allow_listening(credentials, kind, address, listen, error) &&
           (socket_resolve(bound, error) ||
            error_prefix(error, "cannot listen for %s", socket_port_name(kind)));
}

static int listen_at(const struct addrinfo *at, PortKind kind, const Address *bound, Error *error) {
    int on = 1;
    int descriptor = socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 && setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(descriptor, at->ai_addr, at->ai_addrlen) == 0 && listen(descriptor, SOMAXCONN) == 0) {
        return descriptor;
    }
    char text[ADDRESS_TEXT_SIZE];
    error_format_errno(error, "cannot listen for %s on %s", socket_port_name(kind),
                       address_text(bound, text));
    if (descriptor >= 0) {
        close(descriptor);
    }
    return -1;
}

int socket_listen(const Credentials *credentials, PortKind kind, const Address *address,
                  const char *listen, Error *error) {
    Address bound;
    if (!socket_plan_listener(credentials, kind, address, listen, &bound, error)) {
        return -1;
    }
    struct addrinfo *found = look_up(&bound, error);
    if (!found) {
        return -1;
    }
    int descriptor = listen_at(found, kind, &bound, error);
    freeaddrinfo(found);
    return descriptor;
}

/* A third each for HTTP and the feed port leaves a third for gossip and the disk. */
size_t socket_connection_limit(size_t wanted) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? size_min(wanted, (size_t)(limit.rlim_cur / 3))
                                                 : wanted;
}
