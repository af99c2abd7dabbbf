#include "proto/base/text.h"

#include <stdint.h>
#include <string.h>

size_t text_character_size(Slice text) {
    static const uint32_t LOWEST[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (text.size == 0 || bytes[0] < 0x80) {
        return text.size > 0;
    }
    size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || size > text.size) {
        return 0;
    }
    uint32_t code = bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < LOWEST[size] || code > 0x10ffff || is_surrogate ? 0 : size;
}

static size_t printable_size(Slice text, size_t offset) {
    const unsigned char *bytes = (const unsigned char *)text.data + offset;
    size_t size = text_character_size((Slice){text.data + offset, text.size - offset});
    bool is_control = (size == 1 && (bytes[0] < 0x20 || bytes[0] == 0x7f)) ||
                      (size == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0);
    return is_control ? 0 : size;
}

bool text_is_printable(Slice text) {
    for (size_t offset = 0, size = 0; offset < text.size; offset += size) {
        size = printable_size(text, offset);
        if (size == 0) {
            return false;
        }
    }
    return true;
}

void text_append_printable(Buffer *out, Slice text) {
    for (size_t offset = 0; offset < text.size;) {
        size_t size = printable_size(text, offset);
        buffer_append(out, size ? text.data + offset : "?", size ? size : 1);
        offset += size ? size : 1;
    }
}

size_t text_character_count(Slice text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) {
        count += (text.data[i] & 0xc0) != 0x80;
    }
    return count;
}

unsigned text_find(const char *const *names, const char *text) {
    unsigned index = 0;
    while (names[index] && strcmp(names[index], text) != 0) {
        index++;
    }
    return index;
}

void text_append_choices(Buffer *out, const char *const *names) {
    for (size_t i = 0; names[i]; i++) {
        buffer_printf(out, "%s%s", i == 0 ? "" : names[i + 1] ? ", " : " or ", names[i]);
    }
}
