#include "proto/features/network/cosine.h"

#include "proto/base/vectors.h"

#include <math.h>

/* Fixed lengths, so that compilers vectorise at -O2. */
enum { RUN = 16, DOUBLE_RUN = 8 };

/* Adding this and taking it away rounds to a whole number. */
static const double ROUNDER = 0x1.8p52;

/* sin(2 pi u) for |u| <= 1/4, within 2e-16: u times the polynomial in u^2 that interpolates at
 * eight Chebyshev points. */
static inline double sine_of_turns(double u) {
    double z = u * u;
    double sum = -0.6925067010720717;
    sum = sum * z + 3.817365633469135;
    sum = sum * z - 15.09450614073429;
    sum = sum * z + 42.05868995395094;
    sum = sum * z - 76.70585968962867;
    sum = sum * z + 81.60524927557977;
    sum = sum * z - 41.341702240398284;
    sum = sum * z + 6.283185307179585;
    return sum * u;
}

/* The u whose sine_of_turns() is the cosine of the angle. */
static inline double turns_of(double angle) {
    double turns = angle * (M_1_PI / 2);
    double part = fabs(turns - (turns + ROUNDER - ROUNDER));
    return 0.25 - (part > 0.5 ? 0.5 : part); /* the rounding fails past 2^51 turns */
}

/* In two loops, as the processor overlaps more of their shorter steps. */
WIDEST_VECTORS void cosine_apply(double gain, const double *restrict phases,
                                 double *restrict values, size_t count) {
    size_t whole = count / DOUBLE_RUN * DOUBLE_RUN;
    for (size_t i = 0; i < whole; i++) {
        values[i] = turns_of(values[i] + phases[i]);
    }
    for (size_t i = whole; i < count; i++) {
        values[i] = gain * sine_of_turns(turns_of(values[i] + phases[i]));
    }
    for (size_t i = 0; i < whole; i++) {
        values[i] = gain * sine_of_turns(values[i]);
    }
}

/* sin(2 pi u) for |u| <= 1/4, to a float's precision. */
static inline float single_sine_of_turns(float u) {
    float z = u * u;
    float sum = 39.7598271F;
    sum = sum * z - 76.5811726F;
    sum = sum * z + 81.6024764F;
    sum = sum * z - 41.3416806F;
    sum = sum * z + 6.28318528F;
    return sum * u;
}

static inline float single_cosine(float gain, float turns) {
    float part = fabsf(turns - (turns + 0x1.8p23F - 0x1.8p23F));
    return gain * single_sine_of_turns(0.25F - (part > 0.5F ? 0.5F : part));
}

WIDEST_VECTORS void cosine_apply_single(float gain, const float *restrict phases,
                                        float *restrict values, size_t count) {
    for (; count >= RUN; count -= RUN, values += RUN, phases += RUN) {
        for (size_t i = 0; i < RUN; i++) {
            values[i] = single_cosine(gain, values[i] + phases[i]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = single_cosine(gain, values[i] + phases[i]);
    }
}
