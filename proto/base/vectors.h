/* Marks a function whose loops the compiler is to vectorise for whatever processor it runs on. */
#pragma once

#ifdef __x86_64__
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define WIDEST_VECTORS
#endif
