#include "proto/base/scan.h"

#include <stdint.h>

enum { RUN = 32 }; /* a fixed length, so that compilers vectorise its loop at -O2 */

static inline size_t count_in_run(const char *run, uint8_t from, char byte) {
    uint8_t found = 0;
    for (uint8_t i = 0; i < (uint8_t)RUN; i++) {
        found = (uint8_t)(found + ((run[i] == byte) & (i >= from)));
    }
    return found;
}

size_t scan_count(Slice text, char byte) {
    size_t count = 0;
    size_t at = 0;
    for (; at + RUN < text.size; at += RUN) {
        count += count_in_run(text.data + at, 0, byte);
    }
    if (text.size >= RUN) {
        size_t last = text.size - RUN;
        return count + count_in_run(text.data + last, (uint8_t)(at - last), byte);
    }
    for (; at < text.size; at++) {
        count += text.data[at] == byte;
    }
    return count;
}
