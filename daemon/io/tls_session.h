/* The server's side of TLS, from bytes to bytes: the caller does the I/O. */
#pragma once

#include "proto/base/buffer.h"

#include <gnutls/gnutls.h>

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

enum { TLS_RECORD_BYTES = 16 << 10 };

typedef struct TlsSession TlsSession;
typedef void (*TlsTransmit)(void *context, Slice bytes);

typedef enum {
    TLS_OPEN,
    TLS_ENDED,   /* the peer has closed its half */
    TLS_FOREIGN, /* it does not speak TLS; nothing was transmitted */
    TLS_BROKEN,
} TlsState;

/* Borrows `store`. */
TlsSession *tls_session_new(gnutls_certificate_credentials_t store, TlsTransmit transmit,
                            void *context);
void tls_session_free(TlsSession *session);
/* Appends to `plain` all that these bytes complete: at most one record more than their size. */
TlsState tls_session_receive(TlsSession *session, Slice bytes, Buffer *plain);
/* These two do nothing before the handshake has ended. */
void tls_session_send(TlsSession *session, Slice plain);
void tls_session_end(TlsSession *session);
