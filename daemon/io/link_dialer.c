/* NNG 1.5 returns a dial's error only to a caller that blocks, and such a call cannot be cancelled
 * safely. A background dial does count its failures by kind, so those counters are watched. For the
 * kind "other", a plain TCP connection tells a bad name from a bad route. */
#include "daemon/io/link_dialer.h"

#include "daemon/io/endpoint.h"
#include "daemon/io/link_port.h"
#include "daemon/io/loop_private.h"
#include "proto/base/memory.h"

#include <stdlib.h>

enum { FIRST_CHECK_MS = 10, LONGEST_CHECK_MS = 160 };

struct LinkDialer {
    Loop *loop;
    const LinksConfig *config;
    const Member *peer;
    nng_socket socket;
    DialFailed on_failure;
    void *context;

    nng_dialer dialer;
    bool as_ipv6;
    int start_result;
    Timer *timer;
    uint64_t check_ms;

    nng_stream_dialer *probe;
    nng_aio *probing;
    LoopEvent probed;
};

static int start(LinkDialer *dialer) {
    const LinksConfig *config = dialer->config;
    const TlsIdentity *identity = credentials_tls(config->credentials, PORT_GOSSIP);
    char url[URL_SIZE];
    endpoint_url(identity ? "tls+tcp" : "tcp", &dialer->peer->gossip, dialer->as_ipv6, url);
    int result = nng_dialer_create(&dialer->dialer, dialer->socket, url);
    if (result != 0) {
        return result;
    }
    nng_dialer_set_size(dialer->dialer, NNG_OPT_RECVMAXSZ,
                        config->max_frame_bytes + LINK_HEADER_BYTES);
    nng_dialer_set_bool(dialer->dialer, NNG_OPT_TCP_NODELAY, true);
    nng_dialer_set_ms(dialer->dialer, NNG_OPT_RECONNMINT, INT32_MAX / 2);
    if (identity) {
        nng_tls_config *tls;
        result = endpoint_tls(identity, dialer->peer->id, &tls);
        if (result == 0) {
            result = nng_dialer_set_ptr(dialer->dialer, NNG_OPT_TLS_CONFIG, tls);
            nng_tls_config_free(tls);
        }
    }
    return result != 0 ? result : nng_dialer_start(dialer->dialer, NNG_FLAG_NONBLOCK);
}

static void start_and_watch(LinkDialer *dialer) {
    dialer->start_result = start(dialer);
    dialer->check_ms = FIRST_CHECK_MS;
    timer_start(dialer->timer, dialer->check_ms, 0);
}

static void fail(LinkDialer *dialer, int result) {
    Error cause;
    endpoint_explain(result, &dialer->peer->gossip, false, &cause);
    dialer->on_failure(dialer->context, &cause);
}

/* On NNG's threads. */
static void post_probed(void *context) {
    LinkDialer *dialer = context;
    if (nng_aio_result(dialer->probing) == 0) {
        nng_stream_free(nng_aio_get_output(dialer->probing, 0));
    }
    loop_post(dialer->loop, &dialer->probed);
}

static void end_probe(LinkDialer *dialer) {
    nng_aio_stop(dialer->probing);
    loop_withdraw(dialer->loop, &dialer->probed);
    nng_stream_dialer_free(dialer->probe);
    nng_aio_free(dialer->probing);
    dialer->probe = NULL;
    dialer->probing = NULL;
}

static void on_probed(void *context) {
    LinkDialer *dialer = context;
    int result = nng_aio_result(dialer->probing);
    end_probe(dialer);
    if (!dialer->as_ipv6 && endpoint_may_be_ipv6(&dialer->peer->gossip, result)) {
        dialer->as_ipv6 = true;
        start_and_watch(dialer);
    } else {
        fail(dialer, result != 0 ? result : NNG_ECONNSHUT);
    }
}

static void start_probe(LinkDialer *dialer) {
    char url[URL_SIZE];
    endpoint_url("tcp", &dialer->peer->gossip, dialer->as_ipv6, url);
    int result = nng_stream_dialer_alloc(&dialer->probe, url);
    if (result == 0) {
        result = nng_aio_alloc(&dialer->probing, post_probed, dialer);
    }
    if (result == 0) {
        nng_stream_dialer_dial(dialer->probe, dialer->probing);
    } else {
        fail(dialer, result);
    }
}

/* The NNG result that a counter stands for, or 0 if nothing has failed. */
static int counted_failure(nng_dialer dialer) {
    static const struct {
        const char *counter;
        int result;
    } KINDS[] = {
        {"auth", NNG_EPEERAUTH},        {"proto", NNG_EPROTO},      {"refused", NNG_ECONNREFUSED},
        {"disconnect", NNG_ECONNRESET}, {"timeout", NNG_ETIMEDOUT}, {"other", NNG_EINTERNAL},
    };
    nng_stat *all;
    if (nng_stats_get(&all) != 0) {
        return 0;
    }
    nng_stat *own = endpoint_statistics(all, "dialer", nng_dialer_id(dialer));
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(KINDS); i++) {
        result = endpoint_count(own, KINDS[i].counter) > 0 ? KINDS[i].result : 0;
    }
    nng_stats_free(all);
    return result;
}

static void check(void *context) {
    LinkDialer *dialer = context;
    int result = dialer->start_result != 0 ? dialer->start_result : counted_failure(dialer->dialer);
    if (result == 0) {
        dialer->check_ms = size_min(2 * dialer->check_ms, LONGEST_CHECK_MS);
        timer_start(dialer->timer, dialer->check_ms, 0);
    } else if (result == NNG_EINTERNAL) {
        nng_dialer_close(dialer->dialer);
        start_probe(dialer);
    } else {
        fail(dialer, result);
    }
}

LinkDialer *link_dialer_new(Loop *loop, const LinksConfig *config, const Member *peer,
                            nng_socket socket, DialFailed on_failure, void *context) {
    LinkDialer *dialer = mem_alloc(1, sizeof *dialer);
    *dialer = (LinkDialer){.loop = loop,
                           .config = config,
                           .peer = peer,
                           .socket = socket,
                           .on_failure = on_failure,
                           .context = context,
                           .timer = timer_new(loop, check, dialer),
                           .probed = {.callback = on_probed, .context = dialer}};
    start_and_watch(dialer);
    return dialer;
}

void link_dialer_free(LinkDialer *dialer) {
    if (dialer) {
        end_probe(dialer);
        timer_free(dialer->timer);
        free(dialer);
    }
}
