/* Marks a function whose loops the compiler is to vectorise for whatever processor it runs on. */
#pragma once

/* Clang 14 gives such a function another name than its callers in other files look for. */
#if defined(__x86_64__) && !defined(__clang__)
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define WIDEST_VECTORS
#endif
