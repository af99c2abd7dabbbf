#include "client/local/ports.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

static int reusable_socket(int family) {
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int on = 1;
    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    }
    return fd;
}

int port_reserve(Address *address, Error *error) {
    struct sockaddr_in bound = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof bound;
    int fd = reusable_socket(AF_INET);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&bound, size) == 0 &&
        getsockname(fd, (struct sockaddr *)&bound, &size) == 0) {
        *address = (Address){.host = "127.0.0.1", .port = ntohs(bound.sin_port)};
        return fd;
    }
    error_format_errno(error, "cannot get a free port");
    if (fd >= 0) {
        close(fd);
    }
    return -1;
}

/* For freeaddrinfo(); NULL for a name that does not resolve. */
static struct addrinfo *resolve(const Address *address) {
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    return getaddrinfo(address->host, port, &hints, &found) == 0 ? found : NULL;
}

PortState port_state(const Address *address) {
    PortState state = PORT_ELSEWHERE;
    struct addrinfo *found = resolve(address);
    for (const struct addrinfo *at = found; at && state != PORT_TAKEN; at = at->ai_next) {
        int fd = reusable_socket(at->ai_family);
        if (fd < 0) {
            continue;
        }
        if (bind(fd, at->ai_addr, at->ai_addrlen) == 0 || errno == EACCES) {
            state = PORT_FREE; /* the daemon itself reports a port that it may not use */
        } else if (errno == EADDRINUSE) {
            state = PORT_TAKEN;
        }
        close(fd);
    }
    if (found) {
        freeaddrinfo(found);
    }
    return state;
}

/* Only a listener keeps a socket with SO_REUSEADDR from binding, so no connection is needed. */
bool port_is_listening(const Address *address) {
    return port_state(address) == PORT_TAKEN;
}
