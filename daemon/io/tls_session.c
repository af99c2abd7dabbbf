#include "daemon/io/tls_session.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <errno.h>
#include <stdlib.h>

enum { HANDSHAKE_RECORD = 22 };

struct TlsSession {
    gnutls_session_t session;
    TlsTransmit transmit;
    void *context;
    Slice incoming; /* during tls_session_receive() */
    bool has_begun;
    bool is_established;
};

static ssize_t push(void *context, const void *data, size_t size) {
    TlsSession *session = context;
    session->transmit(session->context, (Slice){data, size});
    return (ssize_t)size;
}

static ssize_t pull(void *context, void *data, size_t size) {
    TlsSession *session = context;
    size = size_min(size, session->incoming.size);
    if (size == 0) {
        errno = EAGAIN;
        return -1;
    }
    memcpy(data, session->incoming.data, size);
    session->incoming = scan_after(session->incoming, size);
    return (ssize_t)size;
}

TlsSession *tls_session_new(gnutls_certificate_credentials_t store, TlsTransmit transmit,
                            void *context) {
    TlsSession *session = mem_alloc(1, sizeof *session);
    *session = (TlsSession){.transmit = transmit, .context = context};
    /* A sender that never reads would answer a ticket with a reset, and lose its last rows. */
    if (gnutls_init(&session->session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS) < 0) {
        abort(); /* out of memory */
    }
    gnutls_priority_set_direct(session->session, TLS_PRIORITIES, NULL);
    gnutls_credentials_set(session->session, GNUTLS_CRD_CERTIFICATE, store);
    gnutls_handshake_set_timeout(session->session, 0);
    gnutls_transport_set_ptr(session->session, session);
    gnutls_transport_set_push_function(session->session, push);
    gnutls_transport_set_pull_function(session->session, pull);
    return session;
}

void tls_session_free(TlsSession *session) {
    if (session) {
        gnutls_deinit(session->session);
        free(session);
    }
}

/* As gnutls_record_recv(). */
static ssize_t step(TlsSession *session, Buffer *plain) {
    if (!session->is_established) {
        int result = gnutls_handshake(session->session);
        session->is_established = result == 0;
        return result == 0 ? 1 : result;
    }
    size_t size = plain->size;
    ssize_t count = gnutls_record_recv(session->session, buffer_extend(plain, TLS_RECORD_BYTES),
                                       TLS_RECORD_BYTES);
    buffer_truncate(plain, size + (count > 0 ? (size_t)count : 0));
    return count;
}

TlsState tls_session_receive(TlsSession *session, Slice bytes, Buffer *plain) {
    if (!session->has_begun && bytes.size > 0 && bytes.data[0] != HANDSHAKE_RECORD) {
        return TLS_FOREIGN;
    }
    session->has_begun |= bytes.size > 0;
    session->incoming = bytes;
    for (;;) {
        ssize_t result = step(session, plain);
        if (result == 0) {
            return TLS_ENDED;
        }
        if (result < 0 && gnutls_error_is_fatal((int)result)) {
            gnutls_alert_send_appropriate(session->session, (int)result);
            return TLS_BROKEN;
        }
        if (result < 0 && session->incoming.size == 0) {
            return TLS_OPEN;
        }
    }
}

void tls_session_send(TlsSession *session, Slice plain) {
    for (ssize_t count = 1; session->is_established && count > 0 && plain.size > 0;) {
        count = gnutls_record_send(session->session, plain.data, plain.size);
        plain = scan_after(plain, count > 0 ? (size_t)count : 0);
    }
}

void tls_session_end(TlsSession *session) {
    if (session->is_established) {
        gnutls_bye(session->session, GNUTLS_SHUT_WR);
    }
}
