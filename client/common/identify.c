#include "client/common/identify.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/base/text.h"
#include "proto/fleet/member.h"

#include <gnutls/x509.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool find_member_name(Slice pem, char name[TLS_NAME_SIZE]) {
    gnutls_datum_t text = {(unsigned char *)pem.data, (unsigned)pem.size};
    gnutls_x509_crt_t certificate = NULL;
    bool is_read = gnutls_x509_crt_init(&certificate) == 0 &&
                   gnutls_x509_crt_import(certificate, &text, GNUTLS_X509_FMT_PEM) == 0;
    bool is_found = false;
    for (unsigned i = 0; is_read && !is_found; i++) {
        size_t size = TLS_NAME_SIZE;
        int kind = gnutls_x509_crt_get_subject_alt_name(certificate, i, name, &size, NULL);
        is_read = kind >= 0 || kind == GNUTLS_E_SHORT_MEMORY_BUFFER;
        is_found = kind == GNUTLS_SAN_DNSNAME && strstr(name, TLS_NAME_SUFFIX);
    }
    gnutls_x509_crt_deinit(certificate);
    return is_found;
}

bool identify_daemon(CURL *curl, char name[TLS_NAME_SIZE]) {
    struct curl_certinfo *chain = NULL;
    curl_easy_getinfo(curl, CURLINFO_CERTINFO, &chain);
    const struct curl_slist *field = chain && chain->num_of_certs > 0 ? chain->certinfo[0] : NULL;
    for (; field; field = field->next) {
        Slice text = slice_of(field->data);
        if (scan_take(&text, "Cert:") && find_member_name(text, name)) {
            return true;
        }
    }
    struct curl_header *header = NULL;
    curl_easy_header(curl, HOLDER_HEADER, 0, CURLH_HEADER, -1, &header);
    snprintf(name, TLS_NAME_SIZE, "%s", header ? header->value : "");
    return header != NULL;
}

char *identify_by_token(const char *token, const char *name) {
    char pass[DERIVED_TOKEN_SIZE];
    return mem_printf("Authorization: Bearer %s",
                      token_is_derived(token) ? token
                                              : token_derive(token, DERIVED_PASS, name, pass));
}

char *identify_user(void) {
    char host[HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    const char *user = getenv("USER");
    return user && text_is_printable(slice_of(user))
               ? mem_printf("From: %s@%s", user, host)
               : mem_printf("From: %u@%s", (unsigned)getuid(), host);
}
