/* The seeded generator: xoshiro256++ (Blackman and Vigna), seeded through SplitMix64.
 * Stored models depend on its sequence, so golden tests pin it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t state[4];
} Random;

/* Different streams of one seed are independent. */
Random random_new(uint64_t seed, uint64_t stream);
uint64_t random_bits(Random *random);
/* In (0, 1), from one draw. */
double random_uniform(Random *random);
/* Standard normal, from two draws. */
double random_normal(Random *random);
/* In [0, bound), from one draw. */
size_t random_below(Random *random, size_t bound);

/* From the operating system, for values that must not repeat. */
uint64_t random_unique(void);
