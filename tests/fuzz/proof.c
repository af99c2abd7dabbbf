/* No bytes that were made without a key prove an id, and the frame before them stays as it is. */
#include "daemon/io/certificate.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char nobody[] = "";
    Slice frame = {(const char *)data, size};
    char id[AGENT_ID_SIZE];
    certificate_take_proof(&(TlsIdentity){.authorities = nobody}, "a0", &frame, id);
    assert(id[0] == '\0' && frame.data == (const char *)data && frame.size <= size);
    return 0;
}
