/* NNG 1.5 stops accepting for good when a write in a handshake meets a closed connection: it takes
 * that error for the end of the listener. A peer that gave up waiting is enough to cause it. The
 * only trace is the counter "other", which harmless failures raise too. So when it rises, the port
 * sends itself a few bytes that no handshake accepts. A live listener counts that refusal, and one
 * that does not is replaced. */
#include "daemon/io/link_port.h"

#include "daemon/io/endpoint.h"
#include "daemon/io/log.h"
#include "daemon/io/socket.h"
#include "proto/base/memory.h"

#include <stdlib.h>
#include <unistd.h>

enum { CHECK_MS = 500 };

typedef struct {
    uint64_t suspect;
    uint64_t handled;
} Counts;

struct LinkPort {
    const LinksConfig *config;
    nng_socket socket;
    Address bound;
    nng_listener listener;
    bool is_listening;
    Timer *timer;
    Counts seen;
    int probe; /* the connection to itself, or -1 */
};

static int start(LinkPort *port) {
    const TlsIdentity *identity = credentials_tls(port->config->credentials, PORT_GOSSIP);
    char url[URL_SIZE];
    endpoint_url(identity ? "tls+tcp" : "tcp", &port->bound, false, url);
    int result = nng_listener_create(&port->listener, port->socket, url);
    if (result != 0) {
        return result;
    }
    nng_listener_set_size(port->listener, NNG_OPT_RECVMAXSZ,
                          port->config->max_frame_bytes + LINK_HEADER_BYTES);
    nng_listener_set_bool(port->listener, NNG_OPT_TCP_NODELAY, true);
    /* Reaps, in the end, the connections of peers that vanished without a word. */
    nng_listener_set_bool(port->listener, NNG_OPT_TCP_KEEPALIVE, true);
    if (identity) {
        nng_tls_config *tls;
        result = endpoint_tls(identity, NULL, &tls);
        if (result == 0) {
            result = nng_listener_set_ptr(port->listener, NNG_OPT_TLS_CONFIG, tls);
            nng_tls_config_free(tls);
        }
    }
    result = result != 0 ? result : nng_listener_start(port->listener, 0);
    port->is_listening = result == 0;
    port->seen = (Counts){0};
    if (result != 0) {
        nng_listener_close(port->listener);
    }
    return result;
}

static Counts read_counts(const LinkPort *port) {
    nng_stat *all;
    if (nng_stats_get(&all) != 0) {
        return port->seen;
    }
    nng_stat *own = endpoint_statistics(all, "listener", nng_listener_id(port->listener));
    Counts counts = {endpoint_count(own, "other"), endpoint_count(own, "accept") +
                                                       endpoint_count(own, "proto") +
                                                       endpoint_count(own, "auth")};
    nng_stats_free(all);
    return counts;
}

static void end_probe(LinkPort *port) {
    if (port->probe >= 0) {
        close(port->probe);
    }
    port->probe = -1;
}

static void check(void *context) {
    LinkPort *port = context;
    Counts counts = port->is_listening ? read_counts(port) : port->seen;
    if (port->probe >= 0 && counts.handled == port->seen.handled) {
        log_debug("the gossip listener has stopped accepting; replacing it");
        nng_listener_close(port->listener);
        port->is_listening = false;
    }
    end_probe(port);
    if (!port->is_listening) {
        start(port);
        return;
    }
    if (counts.suspect > port->seen.suspect) {
        port->probe = socket_send_to_self(&port->bound, slice_of("are you listening?\n"));
        counts.suspect = port->probe >= 0 ? counts.suspect : port->seen.suspect;
    }
    port->seen = counts;
}

LinkPort *link_port_new(Loop *loop, const LinksConfig *config, nng_socket socket, Error *error) {
    Address bound;
    if (!socket_plan_listener(config->credentials, PORT_GOSSIP, &config->address, config->listen,
                              &bound, error)) {
        return NULL;
    }
    LinkPort *port = mem_alloc(1, sizeof *port);
    *port = (LinkPort){.config = config, .socket = socket, .bound = bound, .probe = -1};
    int result = start(port);
    if (result != 0) {
        char text[ADDRESS_TEXT_SIZE];
        error_format(error, ERROR_SYSTEM, "cannot listen for gossip on %s: %s",
                     address_text(&bound, text),
                     result == NNG_EADDRINUSE ? "Address already in use" : nng_strerror(result));
        free(port);
        return NULL;
    }
    port->timer = timer_new(loop, check, port);
    timer_start(port->timer, CHECK_MS, CHECK_MS);
    return port;
}

void link_port_free(LinkPort *port) {
    if (port) {
        end_probe(port);
        timer_free(port->timer);
        free(port);
    }
}
