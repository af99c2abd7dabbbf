#include "daemon/io/link/dial.h"

#include "daemon/io/certificate.h"
#include "daemon/io/endpoint.h"
#include "daemon/io/link/operation.h"
#include "proto/base/memory.h"

#include <stdlib.h>

struct GossipDial {
    const Credentials *credentials;
    Member peer;
    Spelling spelling;
    nng_stream_dialer *dialer;
    Operation dialing;
    int refusal; /* of NNG to start at all */
    GossipDialed on_end;
    void *context;
};

static void start(GossipDial *dial) {
    nng_stream_dialer_free(dial->dialer);
    dial->refusal = endpoint_dialer(dial->credentials, &dial->peer, dial->spelling, &dial->dialer);
    if (dial->refusal == 0) {
        nng_stream_dialer_dial(dial->dialer, dial->dialing.aio);
    } else {
        loop_post(dial->dialing.loop, &dial->dialing.ended);
    }
}

static void on_dialed(void *context) {
    GossipDial *dial = context;
    int result = dial->refusal ? dial->refusal : nng_aio_result(dial->dialing.aio);
    if (endpoint_respell(&dial->peer.gossip, result, &dial->spelling)) {
        start(dial);
        return;
    }
    nng_stream *stream = result == 0 ? nng_aio_get_output(dial->dialing.aio, 0) : NULL;
    if (stream && !endpoint_is_trusted(dial->credentials, stream, true)) {
        nng_stream_free(stream);
        stream = NULL;
        result = NNG_EPERM;
    }
    dial->on_end(dial->context, stream, result);
}

GossipDial *gossip_dial_new(Loop *loop, const Credentials *credentials, const Member *peer,
                            GossipDialed on_end, void *context) {
    GossipDial *dial = mem_alloc(1, sizeof *dial);
    *dial = (GossipDial){
        .credentials = credentials, .peer = *peer, .on_end = on_end, .context = context};
    operation_init(&dial->dialing, loop, on_dialed, dial);
    start(dial);
    return dial;
}

void gossip_dial_sign(const GossipDial *dial, const char *id, Buffer *frame) {
    const TlsIdentity *tls = credentials_tls_to(dial->credentials, PORT_GOSSIP, &dial->peer);
    if (tls) {
        certificate_add_proof(tls, id, dial->peer.id, frame);
    }
}

void gossip_dial_free(GossipDial *dial) {
    if (!dial) {
        return;
    }
    if (dial->dialer) {
        nng_stream_dialer_close(dial->dialer);
    }
    if (dial->refusal) {
        operation_free(&dial->dialing);
    } else {
        operation_free_with_stream(&dial->dialing);
    }
    nng_stream_dialer_free(dial->dialer);
    free(dial);
}
