/* Compiles a file into the program, as a function that returns its bytes. A NUL follows them.
 * Keep such files in a folder named assets, which the Makefile watches. */
#pragma once

#include "proto/base/buffer.h"

#define EMBED_FILE(name, path)                                                    \
    __asm__(".pushsection .rodata\n" #name "_start: .incbin \"" path "\"\n" #name \
            "_end: .byte 0\n.popsection");                                        \
    extern const char name##_start[] __attribute__((visibility("hidden")));       \
    extern const char name##_end[] __attribute__((visibility("hidden")));         \
    static Slice name(void) {                                                     \
        return (Slice){name##_start, (size_t)(name##_end - name##_start)};        \
    }
