#include "proto/fleet/tls_names.h"

#include "proto/base/memory.h"
#include "proto/fleet/member.h"

#include <stdio.h>

char *tls_member_path(const char *tls_dir, const char *id, const char *suffix) {
    Buffer path = {0};
    buffer_printf(&path, "%s/%s", tls_dir, id ? "agent-" : "coordinator");
    if (id) {
        member_id_file_name(id, &path);
    }
    buffer_append_text(&path, suffix);
    return path.data;
}

char *tls_authority_path(const char *tls_dir, const char *suffix) {
    return mem_printf("%s/ca%s", tls_dir, suffix);
}

/* An id is any text and DNS names ignore case, so the id goes in as hexadecimal, in labels short
 * enough for DNS. Nothing resolves under .invalid (RFC 6761). */
const char *tls_member_name(const char *id, char name[TLS_NAME_SIZE]) {
    enum { LABEL_BYTES = 24 };
    size_t length = 0;
    for (size_t i = 0; id && id[i] && i < AGENT_ID_SIZE; i++) {
        bool ends_label = !id[i + 1] || (i + 1) % LABEL_BYTES == 0;
        length += (size_t)snprintf(name + length, TLS_NAME_SIZE - length, "%02x%s",
                                   (unsigned char)id[i], ends_label ? "." : "");
    }
    snprintf(name + length, TLS_NAME_SIZE - length, "%s" TLS_NAME_SUFFIX,
             id ? "agent" : "coordinator");
    return name;
}
