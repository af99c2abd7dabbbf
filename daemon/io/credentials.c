#include "daemon/io/credentials.h"

#include "daemon/io/log.h"
#include "daemon/io/socket.h"
#include "daemon/io/tokens.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/fleet/tls_names.h"

#include <gnutls/x509.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PEM_MAX_BYTES = 1 << 20, DAY_S = 24 * 60 * 60, EXPIRY_WARNING_DAYS = 30 };

struct Credentials {
    Tokens write;
    Tokens read;
    Tokens feed;
    TlsIdentity tls;
    bool https;
    bool insecure;
};

/* Frees `path`. */
static bool read_pem(char *path, char **text, Error *error) {
    Buffer contents = {0};
    bool ok = file_read(path, PEM_MAX_BYTES, &contents, error);
    *text = slice_strdup(buffer_slice(&contents));
    buffer_free(&contents);
    free(path);
    return ok;
}

static gnutls_datum_t datum_of(char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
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
        log_warning("%s expires in %ld days; replace it with `meshfit keygen --renew`", path,
                    days_left);
    }
    gnutls_free(reason.data);
    for (unsigned i = 0; i < length; i++) {
        gnutls_x509_crt_deinit(chain[i]);
    }
    gnutls_free(chain);
}

static bool check_identity(const TlsIdentity *tls, const char *tls_dir, const char *id,
                           Error *error) {
    gnutls_certificate_credentials_t store;
    if (gnutls_certificate_allocate_credentials(&store) != 0) {
        return error_set(error, ERROR_SYSTEM, "GnuTLS cannot start");
    }
    char *path = tls_member_path(tls_dir, id, ".pem");
    gnutls_datum_t authorities = datum_of(tls->authorities);
    gnutls_datum_t certificate = datum_of(tls->certificate);
    gnutls_datum_t key = datum_of(tls->key);
    int result =
        gnutls_certificate_set_x509_key_mem(store, &certificate, &key, GNUTLS_X509_FMT_PEM);
    bool ok = true;
    if (result < 0) {
        ok = error_set(error, ERROR_INVALID, "%s and its key cannot be used: %s", path,
                       gnutls_strerror(result));
    } else if (gnutls_certificate_set_x509_trust_mem(store, &authorities, GNUTLS_X509_FMT_PEM) <
               1) {
        ok = error_set(error, ERROR_INVALID, "%s/ca.pem: holds no certificate", tls_dir);
    } else {
        warn_of_refusal(store, id, path);
    }
    free(path);
    gnutls_certificate_free_credentials(store);
    return ok;
}

static bool load_identity(const char *tls_dir, const char *id, TlsIdentity *tls, Error *error) {
    return read_pem(tls_authority_path(tls_dir, ".pem"), &tls->authorities, error) &&
           read_pem(tls_member_path(tls_dir, id, ".pem"), &tls->certificate, error) &&
           read_pem(tls_member_path(tls_dir, id, ".key"), &tls->key, error) &&
           check_identity(tls, tls_dir, id, error);
}

Credentials *credentials_load(const Fleet *fleet, const char *id, Error *error) {
    const SecurityConfig *security = &fleet->security;
    Credentials *credentials = mem_alloc(1, sizeof *credentials);
    credentials->https = security->https == TLS_ALWAYS;
    credentials->insecure = security->insecure;
    bool uses_tls = security->tls_dir && (id || credentials->https);
    if (tokens_load(security->token_file, &credentials->write, error) &&
        tokens_load(security->read_token_file, &credentials->read, error) &&
        tokens_load(!id                         ? NULL
                    : security->feed_token_file ? security->feed_token_file
                                                : security->token_file,
                    &credentials->feed, error) &&
        (!uses_tls || load_identity(security->tls_dir, id, &credentials->tls, error))) {
        return credentials;
    }
    if (error->kind == ERROR_NOT_FOUND) {
        Error cause = *error;
        error_format(error, cause.kind, "%s; `meshfit keygen` makes the missing credentials",
                     cause.message);
    }
    credentials_free(credentials);
    return NULL;
}

void credentials_free(Credentials *credentials) {
    if (!credentials) {
        return;
    }
    tokens_free(&credentials->write);
    tokens_free(&credentials->read);
    tokens_free(&credentials->feed);
    free(credentials->tls.authorities);
    free(credentials->tls.certificate);
    free(credentials->tls.key);
    free(credentials);
}

bool credentials_allow_listening(const Credentials *credentials, PortKind kind,
                                 const Address *address, const char *listen, Error *error) {
    bool is_guarded = kind == PORT_GOSSIP ? credentials->tls.key != NULL
                      : kind == PORT_FEED ? credentials->feed.count > 0
                                          : credentials->write.count > 0;
    Address bound = socket_bound_address(address, listen);
    if (is_guarded || credentials->insecure || host_is_loopback(bound.host)) {
        return true;
    }
    char text[ADDRESS_TEXT_SIZE];
    return error_set(error, ERROR_INVALID,
                     "refusing to listen for %s on %s, beyond loopback, without security.%s; run "
                     "`meshfit keygen`, or set security.insecure to let anyone in",
                     socket_port_name(kind), address_text(&bound, text),
                     kind == PORT_GOSSIP ? "tls_dir" : "token_file");
}

Access credentials_access(const Credentials *credentials, Slice token) {
    if (credentials->write.count == 0 && credentials->read.count == 0) {
        return ACCESS_WRITE;
    }
    bool may_write = tokens_contain(&credentials->write, token);
    bool may_read = tokens_contain(&credentials->read, token);
    return may_write ? ACCESS_WRITE : may_read ? ACCESS_READ : ACCESS_OPEN;
}

bool credentials_guard_feed(const Credentials *credentials) {
    return credentials->feed.count > 0;
}

bool credentials_allow_feed(const Credentials *credentials, Slice token) {
    return credentials->feed.count == 0 || tokens_contain(&credentials->feed, token) ||
           tokens_contain(&credentials->write, token);
}

const char *credentials_token(const Credentials *credentials) {
    return credentials->write.first ? credentials->write.first : credentials->read.first;
}

const TlsIdentity *credentials_tls(const Credentials *credentials, PortKind kind) {
    bool is_wanted = kind == PORT_GOSSIP || (kind == PORT_HTTP && credentials->https);
    return is_wanted && credentials->tls.key ? &credentials->tls : NULL;
}
