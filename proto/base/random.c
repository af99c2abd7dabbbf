#include "proto/base/random.h"

#include <math.h>
#include <stdlib.h>

static uint64_t rotate_left(uint64_t bits, int places) {
    return bits << places | bits >> (64 - places);
}

static uint64_t split_mix(uint64_t *counter) {
    uint64_t bits = *counter += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

Random random_new(uint64_t seed, uint64_t stream) {
    uint64_t counter = split_mix(&seed) ^ stream;
    counter = split_mix(&counter);
    Random random;
    for (size_t i = 0; i < 4; i++) {
        random.state[i] = split_mix(&counter);
    }
    return random;
}

uint64_t random_bits(Random *random) {
    uint64_t *s = random->state;
    uint64_t result = rotate_left(s[0] + s[3], 23) + s[0];
    uint64_t shifted = s[1] << 17;
    s[2] ^= s[0];
    s[3] ^= s[1];
    s[1] ^= s[2];
    s[0] ^= s[3];
    s[2] ^= shifted;
    s[3] = rotate_left(s[3], 45);
    return result;
}

double random_uniform(Random *random) {
    return ((double)(random_bits(random) >> 12) + 0.5) * 0x1p-52;
}

/* Box and Muller's transform. It has no rejection step, so a last-digit difference between maths
 * libraries cannot shift the draws that follow. */
double random_normal(Random *random) {
    double radius = sqrt(-2 * log(random_uniform(random)));
    return radius * cos(2 * M_PI * random_uniform(random));
}

size_t random_below(Random *random, size_t bound) {
    return (size_t)(random_bits(random) % bound);
}

uint64_t random_unique(void) {
    uint64_t bits;
    arc4random_buf(&bits, sizeof bits);
    return bits;
}
