#include "daemon/io/certificate.h"

#include "daemon/io/log.h"
#include "proto/base/scan.h"
#include "proto/base/wire.h"
#include "proto/fleet/tls_names.h"

#include <gnutls/abstract.h>
#include <gnutls/x509.h>
#include <time.h>

enum { DAY_S = 24 * 60 * 60, EXPIRY_WARNING_DAYS = 30, TRAILER_BYTES = 8 };

/* A proof follows its frame, so that any release can read the frame's version. Its size and this
 * mark come last. */
static const uint32_t PROOF_MARK = 0x3150464d; /* "MFP1" */

static gnutls_datum_t datum_of(Slice text) {
    return (gnutls_datum_t){(unsigned char *)text.data, (unsigned)text.size};
}

static void free_chain(gnutls_x509_crt_t *chain, unsigned length) {
    for (unsigned i = 0; i < length; i++) {
        gnutls_x509_crt_deinit(chain[i]);
    }
    gnutls_free(chain);
}

/* Peers only ever see a failed handshake, so this is the one place that can say why. They are
 * warnings because the fault may be a clock that is about to be set. */
static void warn_of_refusal(gnutls_certificate_credentials_t store, const char *id,
                            const char *path) {
    gnutls_x509_crt_t *chain = NULL;
    unsigned length = 0;
    if (gnutls_certificate_get_x509_crt(store, 0, &chain, &length) != 0) {
        return;
    }
    gnutls_x509_trust_list_t authorities;
    gnutls_certificate_get_trust_list(store, &authorities);
    unsigned status = 0;
    gnutls_x509_trust_list_verify_crt(authorities, chain, length, 0, &status, NULL);
    gnutls_datum_t reason = {0};
    char name[TLS_NAME_SIZE];
    long days_left = (long)(gnutls_x509_crt_get_expiration_time(chain[0]) - time(NULL)) / DAY_S;
    if (status != 0 &&
        gnutls_certificate_verification_status_print(status, GNUTLS_CRT_X509, &reason, 0) == 0) {
        log_warning("%s: peers will refuse this certificate: %s", path, (char *)reason.data);
    } else if (!gnutls_x509_crt_check_hostname(chain[0], tls_member_name(id, name))) {
        log_warning("%s: peers will refuse this certificate: it is not made out to %s (%s)", path,
                    id ? id : "the coordinator", name);
    } else if (days_left < EXPIRY_WARNING_DAYS) {
        log_warning(
            "%s: the certificate expires in %ld days; replace it with `meshfit keygen --renew`",
            path, days_left);
    }
    gnutls_free(reason.data);
    free_chain(chain, length);
}

gnutls_certificate_credentials_t certificate_open(const TlsIdentity *tls, Error *error) {
    gnutls_certificate_credentials_t store;
    if (gnutls_certificate_allocate_credentials(&store) != 0) {
        error_format(error, ERROR_SYSTEM, "GnuTLS cannot start");
        return NULL;
    }
    gnutls_datum_t authorities = datum_of(slice_of(tls->authorities));
    gnutls_datum_t certificate = datum_of(slice_of(tls->certificate));
    gnutls_datum_t key = datum_of(slice_of(tls->key));
    int result =
        gnutls_certificate_set_x509_key_mem(store, &certificate, &key, GNUTLS_X509_FMT_PEM);
    if (result < 0) {
        error_format(error, ERROR_INVALID, "the certificate and its key cannot be used: %s",
                     gnutls_strerror(result));
    } else if (gnutls_certificate_set_x509_trust_mem(store, &authorities, GNUTLS_X509_FMT_PEM) <
               1) {
        error_format(error, ERROR_INVALID, "ca.pem holds no certificate");
    } else {
        return store;
    }
    gnutls_certificate_free_credentials(store);
    return NULL;
}

bool certificate_check(const TlsIdentity *tls, const char *id, const char *source, Error *error) {
    gnutls_certificate_credentials_t store = certificate_open(tls, error);
    if (!store) {
        return error_prefix(error, "%s", source);
    }
    warn_of_refusal(store, id, source);
    gnutls_certificate_free_credentials(store);
    return true;
}

static Buffer statement_for(const char *callee) {
    Buffer statement = {0};
    buffer_printf(&statement, "meshfit: I am calling the agent %s", callee);
    return statement;
}

/* An identity that cannot sign gives a proof that proves nothing. */
void certificate_add_proof(const TlsIdentity *tls, const char *id, const char *callee,
                           Buffer *frame) {
    Buffer statement = statement_for(callee);
    gnutls_datum_t signed_text = datum_of(buffer_slice(&statement));
    gnutls_datum_t key_text = datum_of(slice_of(tls->key));
    gnutls_datum_t signature = {0};
    gnutls_privkey_t key = NULL;
    if (gnutls_privkey_init(&key) == 0 &&
        gnutls_privkey_import_x509_raw(key, &key_text, GNUTLS_X509_FMT_PEM, NULL, 0) == 0) {
        gnutls_privkey_sign_data(key, GNUTLS_DIG_SHA256, 0, &signed_text, &signature);
    }
    size_t start = frame->size;
    wire_put_text(frame, id);
    wire_put_text(frame, tls->certificate);
    wire_put_slice(frame, (Slice){(char *)signature.data, signature.size});
    wire_put_u32(frame, (uint32_t)(frame->size - start));
    wire_put_u32(frame, PROOF_MARK);
    gnutls_free(signature.data);
    gnutls_privkey_deinit(key);
    buffer_free(&statement);
}

static bool is_certified(const TlsIdentity *tls, gnutls_x509_crt_t *chain, unsigned length,
                         const char *id) {
    char name[TLS_NAME_SIZE];
    gnutls_datum_t roots = datum_of(slice_of(tls->authorities));
    gnutls_x509_trust_list_t authorities = NULL;
    unsigned status = 0;
    bool ok =
        gnutls_x509_trust_list_init(&authorities, 1) == 0 &&
        gnutls_x509_trust_list_add_trust_mem(authorities, &roots, NULL, GNUTLS_X509_FMT_PEM, 0, 0) >
            0 &&
        gnutls_x509_trust_list_verify_crt(authorities, chain, length, 0, &status, NULL) == 0 &&
        status == 0 && gnutls_x509_crt_check_hostname(chain[0], tls_member_name(id, name));
    gnutls_x509_trust_list_deinit(authorities, 1);
    return ok;
}

static bool is_signed(gnutls_x509_crt_t certificate, const char *callee, Slice signature) {
    Buffer statement = statement_for(callee);
    gnutls_datum_t signed_text = datum_of(buffer_slice(&statement));
    gnutls_datum_t signature_bytes = datum_of(signature);
    gnutls_sign_algorithm_t algorithm = gnutls_pk_to_sign(
        (gnutls_pk_algorithm_t)gnutls_x509_crt_get_pk_algorithm(certificate, NULL),
        GNUTLS_DIG_SHA256);
    bool ok = gnutls_x509_crt_verify_data2(certificate, algorithm, 0, &signed_text,
                                           &signature_bytes) >= 0;
    buffer_free(&statement);
    return ok;
}

static bool read_proof(const TlsIdentity *tls, const char *callee, Slice proof,
                       char id[AGENT_ID_SIZE]) {
    WireReader reader = {.rest = proof};
    wire_get_text(&reader, id, AGENT_ID_SIZE);
    gnutls_datum_t pem = datum_of(wire_get_slice(&reader));
    Slice signature = wire_get_slice(&reader);
    gnutls_x509_crt_t *chain = NULL;
    unsigned length = 0;
    if (!wire_finished(&reader) ||
        gnutls_x509_crt_list_import2(&chain, &length, &pem, GNUTLS_X509_FMT_PEM, 0) < 0) {
        return false;
    }
    bool ok = length > 0 && is_certified(tls, chain, length, id) &&
              is_signed(chain[0], callee, signature);
    free_chain(chain, length);
    return ok;
}

void certificate_take_proof(const TlsIdentity *tls, const char *callee, Slice *frame,
                            char id[AGENT_ID_SIZE]) {
    size_t end = frame->size < TRAILER_BYTES ? 0 : frame->size - TRAILER_BYTES;
    WireReader trailer = {.rest = scan_after(*frame, end)};
    size_t size = wire_get_u32(&trailer);
    bool has_proof = wire_get_u32(&trailer) == PROOF_MARK && size <= end;
    frame->size = has_proof ? end - size : frame->size;
    if (!has_proof || !read_proof(tls, callee, (Slice){frame->data + frame->size, size}, id)) {
        id[0] = '\0';
    }
}
